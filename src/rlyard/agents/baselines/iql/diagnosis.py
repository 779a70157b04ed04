"""IQL's checks, which say what went wrong in a run."""

from __future__ import annotations

import math

from rlyard.learning.diagnosis.advice import SHORTER_SIGHT, Longer, within
from rlyard.learning.diagnosis.checks import NO_REWARD_IN_DATA, CriticStillMoving, StillRising
from rlyard.learning.diagnosis.run import Run


class _CriticStillMoving(CriticStillMoving):
    def problem(self, run: Run) -> str | None:
        """Leave the critic out of it if the data itself is no better than the baseline."""
        if not (problem := super().problem(run)) or run.lower_is_better or not run.baseline:
            return problem
        return (
            problem if run.measures.get("data/mean_return", math.inf) > run.baseline.score else None
        )


_LONGER = Longer("updates")
CHECKS = (
    NO_REWARD_IN_DATA,
    StillRising(advice=(_LONGER,), rate_fades=True),
    _CriticStillMoving(advice=(within("learning_rate", 1e-4, 3e-3), _LONGER, SHORTER_SIGHT)),
)
