"""The settings of APG for whole buildings."""

from __future__ import annotations

from pydantic import Field

from rlyard.system.settings import Settings


class HeatAPGConfig(Settings):
    width: int = Field(default=96, ge=1)
    memory: int = Field(default=32, ge=1)  # The size of the GRU.
    updates: int = Field(default=500, ge=1)
    batch_size: int = Field(default=192, ge=1)  # Buildings in an update.
    learning_rate: float = Field(default=0.008, gt=0, le=1)
    weight_decay: float = Field(default=0.05, ge=0)
    evaluate_every: int = Field(default=250, ge=1)
    log_every: int = Field(default=25, ge=1)
