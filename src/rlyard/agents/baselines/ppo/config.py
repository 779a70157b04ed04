"""The settings of PPO."""

from __future__ import annotations

from typing import Literal

from pydantic import Field

from rlyard.agents.baselines.config import OnlineConfig
from rlyard.system.settings import Settings

# Chosen on LunarLander, Hopper and Pendulum, for minutes on one core.
_USUAL_SIZES = {"steps": 300_000, "environments": 16, "batch_size": 256, "epochs": 10}
# Where steps cost almost nothing, it pays to take more of them, and to reuse each one less.
_BATCHED_SIZES = {"steps": 2_000_000, "environments": 128, "batch_size": 512, "epochs": 4}
_ROLLOUT_STEPS, _BULK_ROLLOUT, _LEAST_ROLLOUT_STEPS, _LEAST_ROLLOUTS = 256, 4096, 32, 60


class Extensions(Settings):
    """The settings that Stable-Baselines3's own networks and roll-outs don't offer."""

    recurrent: bool = False
    critic_sees_state: bool = False
    log_barrier: float = Field(0.0, ge=0)
    final_bonus_share: float = Field(1.0, ge=0, le=1)
    least_observation_scale: float = Field(0.0, ge=0)
    activation: Literal["tanh", "relu"] = "tanh"


class PPOConfig(Extensions, OnlineConfig):
    """The settings of one run of PPO. The defaults are Stable-Baselines3's."""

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
    sequence_length: int = Field(32, ge=1)

    @property
    def is_extended(self) -> bool:
        return any(getattr(self, key) != usual for key, usual in Extensions())


class PPOSettings(PPOConfig):
    """PPO's settings as a user gives them. A size that is None is chosen to suit the task."""

    steps: int | None = Field(None, ge=1)  # type: ignore[assignment]
    environments: int | None = Field(None, ge=1, le=4096)  # type: ignore[assignment]
    rollout_steps: int | None = Field(None, ge=2)  # type: ignore[assignment]
    batch_size: int | None = Field(None, ge=2)  # type: ignore[assignment]
    epochs: int | None = Field(None, ge=1)  # type: ignore[assignment]

    def sized(self, is_batched: bool, bulk_streams: int | None = None) -> PPOConfig:
        """Return the settings with every size chosen.

        `bulk_streams` is the size of the task's bulk environment, which may have a fixed one.
        """
        sizes = dict(_BATCHED_SIZES if is_batched else _USUAL_SIZES, rollout_steps=_ROLLOUT_STEPS)
        if bulk_streams:
            sizes["rollout_steps"] = max(_BULK_ROLLOUT // bulk_streams, _LEAST_ROLLOUT_STEPS)
            rollout = bulk_streams * (self.rollout_steps or sizes["rollout_steps"])
            sizes["steps"] = max(sizes["steps"], _LEAST_ROLLOUTS * rollout)
        return PPOConfig(**dict(self) | {k: v for k, v in sizes.items() if not getattr(self, k)})
