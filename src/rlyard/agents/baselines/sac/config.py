"""The settings of SAC."""

from __future__ import annotations

from pydantic import Field

from rlyard.agents.baselines.config import OnlineConfig


class SACConfig(OnlineConfig):
    """SAC's settings.

    The defaults are Stable-Baselines3's. It makes one update each time that all streams take a
    step.
    """

    batch_size: int = Field(256, ge=1)
    learning_rate: float = Field(3e-4, gt=0, le=1)
    target_rate: float = Field(0.005, gt=0, le=1)
    random_steps: int = Field(100, ge=0)  # Before it starts to learn.
    capacity: int = Field(1_000_000, ge=1)  # Of the replay buffer.
    initial_temperature: float = Field(1.0, gt=0)  # Of the entropy term, which then adapts.
