"""Scoring a policy on validation, to choose among a learner's checkpoints."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass

from rlyard.tasks.interface import Policy

SCORE, PREVIEW = "validation/score", "preview/score"


@dataclass(frozen=True)
class Judge:
    """Scores a policy on validation. The one that scores best is the result of training."""

    score: Callable[[Policy], float]
    lower_is_better: bool

    def prefers(self, score: float, best: float | None) -> bool:
        """Return whether `score` is the new best. A tie goes to the newer policy."""
        if math.isnan(score):
            raise FloatingPointError("The score on validation is NaN.")
        return best is None or (score <= best if self.lower_is_better else score >= best)
