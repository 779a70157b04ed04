"""The settings of the district's APG."""

from __future__ import annotations

from typing import Annotated

from pydantic import Field

from rlyard.system.settings import Settings

Size = Annotated[int, Field(ge=1)]


class APGConfig(Settings):
    width: int = Field(default=96, ge=1)  # Of the encoder, which reads the history.
    head_width: int = Field(default=48, ge=1)  # Of the head, which also sees the charge.

    updates: int = Field(default=1000, ge=1)
    batch_size: int = Field(default=256, ge=1)  # Buildings in an update.
    days: int = Field(default=2, ge=1)  # Simulated in an update.
    learning_rate: float = Field(default=0.01, gt=0, le=1)
    weight_decay: float = Field(default=0.1, ge=0)
    forecast_weight: float = Field(default=0.03, ge=0)  # Of the auxiliary load forecast.
    refusal_weight: float = Field(default=0.01, ge=0)  # Of the infeasible-action penalty.
    # The weight of the load factor's surrogate. It is below 1, since the surrogate overstates it.
    peak_weight: float = Field(default=0.6, ge=0)

    augment: bool = True
    district_sizes: tuple[Size, ...] = Field(default=(3, 5, 6, 8, 12), min_length=1)
    evaluate_every: int = Field(default=500, ge=1)
    log_every: int = Field(default=50, ge=1)
