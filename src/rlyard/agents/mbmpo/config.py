"""MB-MPO's settings. Imports nothing heavy, so that params are quick to check."""

from __future__ import annotations

from typing import Self

from pydantic import Field, model_validator

from rlyard.system.settings import Settings


class EnsembleConfig(Settings):
    members: int = Field(default=5, ge=1, le=256)
    width: int = Field(default=64, ge=1)
    layers: int = Field(default=2, ge=1)
    learning_rate: float = Field(default=0.003, gt=0)
    batch_size: int = Field(default=128, ge=1)
    validation_share: float = Field(default=0.1, gt=0, le=0.5)
    online_share: float = Field(default=0.5, ge=0, lt=1)  # Minimum share in a resample.
    check_every: int = Field(default=50, ge=1)  # Updates between validation checks.
    patience: int = Field(default=5, ge=1)  # Checks without a new best before a member stops.
    max_updates: int = Field(default=1000, ge=1)  # In one iteration.


class MBMPOConfig(Settings):
    iterations: int = Field(default=8, ge=1)
    steps: int = Field(default=1000, ge=0)  # Real ones, for each iteration.
    observations: tuple[str, ...] | None = Field(default=None, min_length=1)  # None: all.
    predicted: tuple[str, ...] | None = Field(default=None, min_length=1)  # The rest are replayed.
    ensemble: EnsembleConfig = EnsembleConfig()

    width: int = Field(default=32, ge=1)  # Of the policy, and of its baseline.
    layers: int = Field(default=2, ge=1)
    initial_deviation: float = Field(default=0.6, gt=0)  # In half-widths of the action space.

    meta_steps: int = Field(default=20, ge=1)  # For each iteration.
    starts: int = Field(default=16, ge=1)  # Real states that each member rolls out from.
    repeats: int = Field(default=2, ge=1)  # Roll-outs from each start.
    horizon: int = Field(default=48, ge=1)  # Steps in a roll-out.
    discount: float = Field(default=0.99, ge=0, lt=1)
    gae_lambda: float = Field(default=0.95, ge=0, le=1)
    warm_up: int = Field(default=20, ge=1)  # Roll-outs that teach the baseline alone, at first.
    inner_learning_rate: float = Field(default=0.01, ge=0)  # The paper's alpha.
    first_order: bool = False
    meta_learning_rate: float = Field(default=0.002, gt=0)
    final_learning_rate_share: float = Field(default=1.0, ge=0, le=1)  # At the last meta-step.
    meta_epochs: int = Field(default=5, ge=1)
    clip: float = Field(default=0.2, gt=0)

    @model_validator(mode="after")
    def _predicts_what_it_sees(self) -> Self:
        if self.observations and (unseen := set(self.predicted or ()) - set(self.observations)):
            raise ValueError(f"predicted names {min(unseen)}, which is not in observations")
        return self
