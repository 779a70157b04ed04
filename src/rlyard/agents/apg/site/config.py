"""The settings of the site's APG."""

from __future__ import annotations

from pydantic import Field

from rlyard.system.settings import Settings


class SiteAPGConfig(Settings):
    width: int = Field(default=64, ge=1)
    updates: int = Field(default=500, ge=1)
    batch_size: int = Field(default=96, ge=1)  # Days in an update.
    learning_rate: float = Field(default=0.005, gt=0, le=1)
    weight_decay: float = Field(default=0.1, ge=0)
    augment: bool = True
    evaluate_every: int = Field(default=100, ge=1)
    log_every: int = Field(default=50, ge=1)
