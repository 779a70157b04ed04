"""The settings of model-predictive control."""

from __future__ import annotations

from pydantic import Field

from rlyard.system.settings import Settings


class MPCConfig(Settings):
    horizon: int = Field(default=24, ge=2, le=24)  # Hours in a plan.
    scenarios: int = Field(default=32, ge=1, le=365)  # One for each of the last days.
    spread: float = Field(default=0.6, ge=0)  # A factor on the scenarios' errors.
    iterations: int = Field(default=20, ge=1)  # Of the solver, at each step.
    peak_weight: float = Field(default=0.15, ge=0)  # A factor on the cost of a near-peak.
