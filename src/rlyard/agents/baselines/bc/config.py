"""The settings of behaviour cloning."""

from __future__ import annotations

from pydantic import Field

from rlyard.agents.baselines.config import OfflineConfig


class BCConfig(OfflineConfig):
    learning_rate: float = Field(1e-3, gt=0, le=1)
