"""The settings of PPO."""

from __future__ import annotations

from typing import Literal

from pydantic import Field, field_validator

from rlyard.agents.baselines.config import OnlineConfig
from rlyard.system.settings import Settings

# The pipeline's defaults that a task with a bulk environment may replace.
USUAL = {
    "steps": 300_000,
    "environments": 16,
    "rollout_steps": 256,
    "batch_size": 256,
    "epochs": 10,
    "learning_rate": 1e-3,
}
# Where steps cost almost nothing, it pays to take more of them, and to reuse each one less.
_BATCHED = {
    "steps": 2_000_000,
    "environments": 256,
    "batch_size": 1024,
    "epochs": 2,
    "learning_rate": 3e-3,
}
_STEPS_IN_A_ROLLOUT, _LEAST_ROLLOUT_STEPS, _LEAST_ROLLOUTS = 4096, 32, 60


class Extensions(Settings):
    """The settings that Stable-Baselines3's own networks and roll-outs don't offer."""

    recurrent: bool = False
    critic_sees_state: bool = False
    log_barrier: float = Field(default=0.0, ge=0)
    final_bonus_share: float = Field(default=1.0, ge=0, le=1)
    least_observation_scale: float = Field(default=0.0, ge=0)
    activation: Literal["tanh", "relu"] = "tanh"


class PPOConfig(Extensions, OnlineConfig):
    """PPO's settings. The defaults are Stable-Baselines3's."""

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
    left_to_task: tuple[str, ...] = ()

    @field_validator("left_to_task")
    @classmethod
    def _check_keys(cls, keys: tuple[str, ...]) -> tuple[str, ...]:
        if set(keys) - USUAL.keys():
            raise ValueError(f"may only list {', '.join(USUAL)}")
        return keys

    @property
    def is_extended(self) -> bool:
        return any(getattr(self, key) != usual for key, usual in Extensions())

    def for_bulk(self, is_batched: bool, streams: int) -> PPOConfig:
        """Return the settings for a bulk environment of this size, which may not be our choice."""
        free = [key for key in self.left_to_task if getattr(self, key) == USUAL[key]]
        own = USUAL | (_BATCHED if is_batched else {})
        own["rollout_steps"] = max(_STEPS_IN_A_ROLLOUT // streams, _LEAST_ROLLOUT_STEPS)
        length = own["rollout_steps"] if "rollout_steps" in free else self.rollout_steps
        own["steps"] = max(own["steps"], _LEAST_ROLLOUTS * streams * length)
        return self.model_copy(update={key: own[key] for key in free})
