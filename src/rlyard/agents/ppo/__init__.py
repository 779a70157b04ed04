"""Proximal policy optimisation (Schulman et al. 2017), as Stable-Baselines3 implements it."""

from __future__ import annotations

from types import MappingProxyType
from typing import TYPE_CHECKING

from pydantic import Field

from rlyard.learning.feedforward_algorithm import FeedForwardAlgorithm, OnlineConfig

if TYPE_CHECKING:
    from rlyard.learning.job import Job
    from rlyard.learning.trainer import Trainer


class PPOConfig(OnlineConfig):
    """The defaults are Stable-Baselines3's."""

    width: int = Field(64, ge=1, le=16_384)
    rollout_steps: int = Field(2048, ge=2)  # In each stream, between updates.
    batch_size: int = Field(64, ge=2)
    epochs: int = Field(10, ge=1)
    learning_rate: float = Field(3e-4, gt=0, le=1)
    final_learning_rate_share: float = Field(1.0, ge=0, le=1)  # It falls linearly to this.
    gae_lambda: float = Field(0.95, ge=0, le=1)
    clip: float = Field(0.2, gt=0)
    entropy_bonus: float = Field(0.0, ge=0)
    initial_deviation: float = Field(1.0, gt=0)  # In half-widths of the action space.


class ProximalPolicyOptimisation(FeedForwardAlgorithm):
    name, title, Config = "ppo", "PPO", PPOConfig
    # For minutes on one core. Chosen on LunarLander, Hopper and Pendulum.
    defaults = MappingProxyType(
        {
            "steps": 300_000,
            "environments": 16,
            "rollout_steps": 256,
            "batch_size": 256,
            "learning_rate": 1e-3,
            "final_learning_rate_share": 0.1,
            "discount": 0.995,
            "entropy_bonus": 0.005,
            "validations": 15,
        }
    )
    needs = frozenset({"simulator"})
    search_space = ("learning_rate=1e-4..3e-3:log", "entropy_bonus=1e-4..3e-2:log")
    headlines = ("score", "episode_return")
    curve_unit = "environment steps"

    def trainer(self, config: PPOConfig, job: Job) -> Trainer:
        from rlyard.agents.ppo.training import PPOTrainer

        return PPOTrainer(config, job)


ALGORITHMS = (ProximalPolicyOptimisation(),)
