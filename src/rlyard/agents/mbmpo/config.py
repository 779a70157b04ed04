"""MB-MPO's settings. Imports nothing heavy, so that params are quick to check."""

from __future__ import annotations

import math
from typing import Self

from pydantic import Field, model_validator

from rlyard.system.settings import Settings

_WIDE_STATE = 50  # Columns.


class EnsembleConfig(Settings):
    members: int = Field(default=5, ge=1, le=256)
    probabilistic: bool = False
    width: int = Field(default=64, ge=1)
    layers: int = Field(default=2, ge=1)
    learning_rate: float = Field(default=0.003, gt=0)
    batch_size: int = Field(default=128, ge=1)
    validation_share: float = Field(default=0.1, gt=0, le=0.5)
    online_share: float = Field(default=0.5, ge=0, lt=1)  # Minimum share in a resample.
    check_every: int = Field(default=50, ge=1)  # Updates between validation checks.
    patience: int = Field(default=5, ge=1)  # Checks without a new best before a member stops.
    max_updates: int = Field(default=1000, ge=1)  # In one round.


class MBMPOConfig(Settings):
    iterations: int = Field(default=8, ge=1)
    steps: int = Field(default=1000, ge=0)  # Real ones, for each iteration.
    round_steps: int | None = Field(default=None, ge=10)  # None: an iteration is one round.
    observations: tuple[str, ...] | None = Field(default=None, min_length=1)  # None: all.
    predicted: tuple[str, ...] | None = Field(default=None, min_length=1)  # The rest are replayed.
    ensemble: EnsembleConfig = EnsembleConfig()

    width: int = Field(default=32, ge=1)  # Of the policy, and of its baseline.
    layers: int = Field(default=2, ge=1)
    initial_deviation: float = Field(default=0.6, gt=0)  # In half-widths of the action space.
    rescale: bool = False
    entropy_bonus: float = Field(default=0.0, ge=0)
    novelty_share: float = Field(default=0.0, ge=0, le=1)

    meta_steps: int = Field(default=20, ge=1)  # For each round.
    starts: int = Field(default=16, ge=1)  # Real states that each member rolls out from.
    focused_starts: bool = False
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
    minibatches: int = Field(default=1, ge=1)  # In an epoch.
    clip: float = Field(default=0.2, gt=0)

    def rounds(self, columns: int) -> int:
        """Return the rounds in an iteration. A wide state makes each dearer, so it gets fewer."""
        longest = (self.round_steps or math.inf) * math.sqrt(max(columns / _WIDE_STATE, 1))
        return math.ceil(self.steps / longest) or 1

    @model_validator(mode="after")
    def _predicts_what_it_sees(self) -> Self:
        if self.observations and (unseen := set(self.predicted or ()) - set(self.observations)):
            raise ValueError(f"predicted names {min(unseen)}, which is not in observations")
        return self
