"""The settings of multi-agent PPO. This module imports quickly, so params are quick to check."""

from __future__ import annotations

from typing import Literal

from pydantic import Field

from rlyard.system.settings import Settings

NAMES = ("mappo", "ippo")


class TeamConfig(Settings):
    """Both back ends share these settings."""

    # In mappo, agents with the same spaces share a policy, and critics see all agents. In ippo,
    # each agent learns alone.
    algorithm: Literal["mappo", "ippo"] = "mappo"
    iterations: int = Field(default=60, ge=1)
    environments: int = Field(default=8, ge=1)  # How many are played side by side.
    steps: int = Field(default=128, ge=1)  # The steps of each environment in an iteration.
    time_limit: int = Field(default=10_000, ge=1)  # Steps, for a ParallelEnv that never ends.

    width: int = Field(default=64, ge=1)
    layers: int = Field(default=2, ge=1)
    initial_deviation: float = Field(default=0.5, gt=0)  # In half-widths of the action space.

    epochs: int = Field(default=4, ge=1)
    minibatches: int = Field(default=4, ge=1)  # In an epoch.
    learning_rate: float = Field(default=0.002, gt=0)  # Decays linearly to a tenth.
    clip: float = Field(default=0.2, gt=0)
    entropy_bonus: float = Field(default=0.01, ge=0)
    discount: float = Field(default=0.99, ge=0, le=1)
    gae_lambda: float = Field(default=0.9, ge=0, le=1)
    checkpoint_every: int = Field(default=10, ge=1)  # Iterations; also between validations.

    @property
    def shared(self) -> bool:
        return self.algorithm == "mappo"

    @property
    def remembered(self) -> int:
        """Return how many numbers a network remembers for an agent."""
        return 0

    def learning_rate_after(self, iterations: int) -> float:
        return self.learning_rate * (1 - 0.9 * iterations / self.iterations)


class RLlibConfig(TeamConfig):
    observations: tuple[str, ...] | None = Field(default=None, min_length=1)  # None: all.
    # How many processes share the environments. With 0, the training process plays them.
    env_runners: int = Field(default=0, ge=0)
    # How many processes share each minibatch. With 0, the training process learns.
    learners: int = Field(default=0, ge=0)
    gpus_per_learner: float | None = Field(default=None, ge=0)  # None: 1 on CUDA, or else 0.

    recurrent: bool = False  # True gives each actor and each critic a GRU.
    memory_size: int = Field(default=64, ge=1)
    sequence_length: int = Field(default=32, ge=1)  # The steps that a gradient goes back.

    @property
    def remembered(self) -> int:
        return self.memory_size if self.recurrent else 0


class TaskTeamConfig(RLlibConfig):
    """This block configures the training on a task that provides a "team"."""

    # How many copies of the task each environment holds. They share random events.
    copies: int = Field(default=1, ge=1)
