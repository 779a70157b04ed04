"""PPO's checks, which say what went wrong in a run."""

from __future__ import annotations

from rlyard.learning.diagnosis.advice import SHORTER_SIGHT, Longer, times, within
from rlyard.learning.diagnosis.checks import (
    CriticWorseThanConstant,
    EntropyCollapsed,
    NoReward,
    StillRising,
)
from rlyard.learning.diagnosis.run import Curve, Run, figure


class _EntropyCollapsed(EntropyCollapsed):
    def entropies(self, run: Run) -> list[Curve]:
        """Return the entropy of discrete actions. Stable-Baselines3 logs its negative."""
        losses = [] if self.deviations(run) else run.curves("entropy_loss")
        return [each._replace(first=-each.first, values=-each.values) for each in losses]

    def problem(self, run: Run) -> str | None:
        """Also find a collapse that came from far too large updates, and not from learning."""
        if (problem := super().problem(run)) or not (collapse := self.collapse(run)):
            return problem
        jump = max((max(c.first, c.values.max()) for c in run.curves("approx_kl")), default=0)
        # If all episodes have one score, and that beats the baseline, it may have landed well.
        if jump < 0.5 or (
            not run.error and run.baseline and run.sign * run.lead_over(run.baseline) > 0
        ):
            return None
        return (
            f"{collapse[0]}. Its updates moved the policy by a KL divergence of up to "
            f"{figure(jump)}, where about 0.02 is usual."
        )


_LONGER = Longer("steps")
CHECKS = (
    NoReward(advice=(_LONGER,)),
    _EntropyCollapsed(
        deviation_metric="std",
        advice=(
            times("learning_rate", 0.3, at_most=1e-3),
            times("entropy_bonus", 4, at_least=0.02),
        ),
    ),
    StillRising(advice=(_LONGER,)),
    CriticWorseThanConstant(advice=(within("learning_rate", 3e-4, 3e-3), _LONGER, SHORTER_SIGHT)),
)
