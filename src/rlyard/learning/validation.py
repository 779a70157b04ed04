"""Scoring a policy on validation, to choose among a learner's checkpoints."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from rlyard.tasks.interface import Policy

SCORE, PREVIEW = "validation/score", "preview/score"
_MOST_KEPT_EPISODES = 100
START = "start/score"  # Among a run's validations, that of the policy that it starts from.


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


def with_validation(noise: Mapping[str, Any], scores: np.ndarray) -> dict[str, Any]:
    """Return a summary of the validations' noise, after one more with these episodes' scores.

    It has the standard error of the last score, the largest such error so far, and that of the
    change since the two validations before. All play the same episodes, so a change is paired.
    """
    kept, earlier = scores[:_MOST_KEPT_EPISODES], noise.get("recent", [])

    def error_of(values: np.ndarray) -> float:
        return float(values.std(ddof=1) / np.sqrt(len(scores))) if np.ptp(values) else 0.0

    changes = [error_of(kept - each) for each in earlier if len(each) == len(kept)]
    return {
        "error": error_of(scores),
        "largest_error": max(error_of(scores), noise.get("largest_error", 0.0)),
        "change_error": max(changes, default=0.0),
        "recent": [*earlier[-1:], kept.tolist()],
    }
