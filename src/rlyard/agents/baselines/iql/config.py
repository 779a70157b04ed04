"""The settings of IQL."""

from __future__ import annotations

from pydantic import Field

from rlyard.agents.baselines.config import OfflineConfig


class IQLConfig(OfflineConfig):
    """IQL's settings. The defaults are the paper's for its locomotion tasks."""

    updates: int = Field(1_000_000, ge=1)
    learning_rate: float = Field(3e-4, gt=0, le=1)
    discount: float = Field(0.99, ge=0, lt=1)
    expectile: float = Field(0.7, gt=0, lt=1)  # The paper's tau.
    inverse_temperature: float = Field(3.0, ge=0)  # The paper's beta.
    most_weight: float = Field(100.0, gt=0)
    target_rate: float = Field(0.005, gt=0, le=1)
    reward_scale: float | None = Field(None, gt=0)  # None: 1000 over the range of the returns.
