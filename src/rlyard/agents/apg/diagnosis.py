"""APG's checks, for every task. It has no critic and no entropy, and its gradient is exact."""

from __future__ import annotations

from rlyard.learning.diagnosis.advice import Longer
from rlyard.learning.diagnosis.checks import StillRising
from rlyard.learning.diagnosis.run import Curve, Run


class _StillRising(StillRising):
    def curve(self, run: Run) -> Curve | None:
        """Return the validation scores, or with too few of them, the cost that it descends."""
        descended = run.curves("score") or run.curves("loss")
        own = (c._replace(name=f"{c.name} in training", lower_is_better=True) for c in descended)
        return super().curve(run) or next(own, None)


CHECKS = (_StillRising(advice=(Longer("updates"),), rate_fades=True),)
