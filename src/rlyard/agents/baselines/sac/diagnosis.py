"""SAC's checks. None looks at its entropy, which SAC itself holds at a target."""

from __future__ import annotations

from rlyard.learning.diagnosis.advice import SHORTER_SIGHT, Longer, within
from rlyard.learning.diagnosis.checks import CriticStillMoving, NoReward, StillRising

_LONGER = Longer("steps")
CHECKS = (
    NoReward(advice=(_LONGER,)),
    StillRising(advice=(_LONGER,)),
    CriticStillMoving(advice=(within("learning_rate", 1e-4, 3e-3), _LONGER, SHORTER_SIGHT)),
)
