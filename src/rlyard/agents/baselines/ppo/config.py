"""The settings of PPO."""

from __future__ import annotations

from pydantic import Field

from rlyard.agents.baselines.config import OnlineConfig


class PPOConfig(OnlineConfig):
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
