"""The checks of MAPPO and IPPO, which say what went wrong in a run."""

from __future__ import annotations

import math

import numpy as np

from rlyard.learning.diagnosis.advice import SHORTER_SIGHT, Longer, times, within
from rlyard.learning.diagnosis.checks import (
    CriticWorseThanConstant,
    EntropyCollapsed,
    NoReward,
    StillRising,
)
from rlyard.learning.diagnosis.run import Curve, Run

_OF_A_UNIT_NORMAL = 0.5 * math.log(2 * math.pi * math.e)  # Its entropy.


def _of_role(run: Run, curve: Curve, measure: str) -> float:
    return run.measures.get(f"{curve.name.partition('/')[0]}/{measure}", 0)


class _EntropyCollapsed(EntropyCollapsed):
    """Each role logs its entropy, whether its actions are discrete or not."""

    def entropies(self, run: Run) -> list[Curve]:
        return [each for each in run.curves("entropy") if _of_role(run, each, "choices") > 1]

    def deviations(self, run: Run) -> list[Curve]:
        return [
            each._replace(values=np.exp(each.values / size - _OF_A_UNIT_NORMAL))
            for each in run.curves("entropy")
            if (size := _of_role(run, each, "action_size")) and not _of_role(run, each, "choices")
        ]


_LONGER = Longer("iterations")
CHECKS = (
    NoReward(advice=(_LONGER,)),
    _EntropyCollapsed(
        advice=(times("entropy_bonus", 4, at_least=0.02), times("learning_rate", 0.3, at_most=2e-3))
    ),
    StillRising(advice=(_LONGER,)),
    CriticWorseThanConstant(advice=(within("learning_rate", 3e-4, 5e-3), _LONGER, SHORTER_SIGHT)),
)
