"""The checks of a user's own learner. Each is silent unless the learner logs its metric."""

from __future__ import annotations

from rlyard.learning.diagnosis.advice import Longer, times
from rlyard.learning.diagnosis.checks import (
    CriticWorseThanConstant,
    EntropyCollapsed,
    NoReward,
    StillRising,
)

# Advice names only a setting that the user has given the learner.
_LONGER = Longer("steps", "updates", "iterations", "generations")
CHECKS = (
    NoReward(advice=(_LONGER,)),
    EntropyCollapsed(
        entropy_metric="policy/entropy",
        deviation_metric="policy/deviation",
        advice=(times("entropy_bonus", 4, at_least=0.02), times("learning_rate", 0.3)),
    ),
    StillRising(advice=(_LONGER,)),
    CriticWorseThanConstant(advice=(_LONGER,)),
)
