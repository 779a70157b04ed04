"""MB-MPO's checks, which say what went wrong in a run."""

from __future__ import annotations

from rlyard.learning.diagnosis.advice import Change, Longer, times
from rlyard.learning.diagnosis.checks import (
    EntropyCollapsed,
    ImaginedAboveReal,
    NoReward,
    StillRising,
)

_LONGER, _RETURN = Longer("iterations"), "real/return"
_PLAY = Change("steps", lambda now: now or 2500)  # Only real steps correct a model of old data.
CHECKS = (
    NoReward(
        advice=(Change("novelty_share", lambda now: now or 0.4), _LONGER), return_metric=_RETURN
    ),
    ImaginedAboveReal(
        advice=(_PLAY, times("ensemble.max_updates", 3, at_least=160), times("horizon", 0.5))
    ),
    EntropyCollapsed(
        entropy_metric="policy/entropy",
        deviation_metric="policy/deviation",
        advice=(
            times("entropy_bonus", 4, at_least=0.02),
            times("meta_learning_rate", 0.3, at_most=2e-3),
        ),
        return_metric=_RETURN,
    ),
    StillRising(advice=(_LONGER,), return_metric=_RETURN),
)
