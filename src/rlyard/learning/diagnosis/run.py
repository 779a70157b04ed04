"""What a check is given: one finished run's numbers, and the scores that it can be held against."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

CLEARLY = 3.0  # A difference of this many standard errors is not put down to chance.
_FEWEST_VALIDATIONS = 3  # With fewer, the training episodes say more about the run's course.


def figure(value: float) -> str:
    """Return a number of any size with about three digits, for a sentence."""
    return f"{value:z,.0f}" if 100 <= abs(value) < 1e9 else f"{value:z.3g}"


class Rival(NamedTuple):
    """Another controller's score on validation."""

    name: str
    score: float


class Curve(NamedTuple):
    """How a number moved during training."""

    name: str
    first: float  # The first value that was logged, before any averaging.
    shares: np.ndarray  # How much of training had passed at each value, from 0 to 1.
    values: np.ndarray
    lower_is_better: bool = False

    @property
    def gains(self) -> np.ndarray:
        """Return the values, with a sign that makes higher better."""
        return -self.values if self.lower_is_better else self.values

    def after(self, share: float) -> np.ndarray:
        """Return the values that came after this share of training, or else the last one."""
        return self.values[
            min(np.searchsorted(self.shares, share, "right"), len(self.values) - 1) :
        ]


@dataclass(frozen=True)
class Run:
    """One finished training run."""

    stored: Mapping[str, Any]  # Its training.json. That of an earlier release lacks most keys.
    lower_is_better: bool = False
    ranked_score: float | None = None  # Its validation score on the leaderboard.
    rivals: Sequence[Rival] = ()
    # Returns the task's plainest controller, such as `random`. It may have to play it first.
    find_baseline: Callable[[], Rival | None] = lambda: None

    @property
    def settings(self) -> Mapping[str, float]:
        """Return the numbers among its settings, by dotted key."""
        return self.stored.get("settings", {})

    @property
    def measures(self) -> Mapping[str, float]:
        """Return what `Trainer.measure` gave, and the standard errors of its validations."""
        return self.stored.get("measures", {})

    @property
    def error(self) -> float:
        """Return the standard error of its last validation score, or 0 if that is unknown."""
        return self.measures.get("validation/error", 0.0)

    @property
    def has_reached_ceiling(self) -> bool:
        """Return whether its validation episodes used to differ, and now all have one score."""
        if self.error or not self.measures.get("validation/largest_error") or not self.validations:
            return False
        return bool(self.validations.gains[-1] == self.validations.gains.max())

    @cached_property
    def baseline(self) -> Rival | None:
        return self.find_baseline()

    @property
    def sign(self) -> int:
        """Return the factor that makes a higher validation score the better one."""
        return -1 if self.lower_is_better else 1

    @property
    def score(self) -> float | None:
        """Return the validation score of the policy that it kept, if that was scored."""
        if self.ranked_score is not None or self.validations is None:
            return self.ranked_score
        return float(self.validations.values[self.validations.gains.argmax()])

    @cached_property
    def validations(self) -> Curve | None:
        scores = [v["score"] for v in self.stored.get("validations", ()) if v["split"] != "preview"]
        if not (scores := [each for each in scores if math.isfinite(each)]):
            return None
        shares = np.arange(1, len(scores) + 1) / len(scores)
        return Curve("validation score", scores[0], shares, np.array(scores), self.lower_is_better)

    def curves(self, metric: str) -> list[Curve]:
        """Return the curve of a logged metric. A team has `policy_N/metric` for each role."""
        found = []
        for name, own in self.stored.get("history", {}).items():
            if re.fullmatch(rf"(policy_\d+/)?{re.escape(metric)}", name):
                shares = np.array(own["steps"]) / max(own["steps"][-1], 1)
                found.append(Curve(name, own["first"], shares, np.array(own["means"])))
        return found

    def returns(self, metric: str) -> Curve | None:
        """Return the curve of the training episodes' returns. A team's is its roles' mean."""
        if not (curves := self.curves(metric)):
            return None
        shares = curves[0].shares
        values = np.mean([np.interp(shares, each.shares, each.values) for each in curves], axis=0)
        return Curve(
            "return in training", np.mean([c.first for c in curves]).item(), shares, values
        )

    def course(self, return_metric: str) -> Curve | None:
        """Return the curve that best shows how good the policy was along the way."""
        if self.validations and len(self.validations.values) >= _FEWEST_VALIDATIONS:
            return self.validations
        return self.returns(return_metric)

    def shortfall(self, share: float, tie_counts: bool, return_metric: str) -> str | None:
        """Return a clause that shows that the run has failed, or None if nothing shows that.

        It has failed if it is hardly better than the baseline, if a rival is ahead by `share` of
        the way from the baseline, or if it has lost most of what it had gained. An exact tie with
        the baseline may mean that no action matters, and is a failure only if `tie_counts`.
        """
        if self.score is None or self.baseline is None:
            return self._stagnation(return_metric)
        scores = f"On validation it scores {figure(self.score)}"
        lead, margin = self.sign * self.lead_over(self.baseline), CLEARLY * self.error
        # Validation has few episodes, so the many of training may still show that it has learned.
        is_no_better = lead <= margin and not _has_gained(self.returns(return_metric))
        if (lead or tie_counts) and (lead < -margin or is_no_better):
            return f"{scores}, where {self.baseline.name} scores {figure(self.baseline.score)}"
        if best := max(self.rivals, key=lambda rival: self.sign * rival.score, default=None):
            gap = -self.sign * self.lead_over(best)
            if gap > max(share * (gap + lead), margin):
                return f"{scores}, where {best.name} scores {figure(best.score)}"
        if (
            lead > margin
            and self.validations
            and len(self.validations.values) >= _FEWEST_VALIDATIONS
        ):
            lost = self.sign * self.score - self.validations.gains[-2:].max()
            if lost > max(0.75 * lead, CLEARLY * self.measures.get("validation/largest_error", 0)):
                last = figure(self.validations.values[-1])
                return f"Its validation score went from {figure(self.score)} back to {last}"
        return None

    def lead_over(self, rival: Rival) -> float:
        """Return its score less the rival's. Scores that differ only by rounding are a tie."""
        assert self.score is not None
        is_tie = math.isclose(self.score, rival.score, rel_tol=1e-6)
        return 0.0 if is_tie else self.score - rival.score

    def _stagnation(self, return_metric: str) -> str | None:
        """Judge a run with no validation by its training episodes, of which the first is random."""
        if (returns := self.returns(return_metric)) is None or len(late := returns.after(0.5)) < 3:
            return None
        if _has_gained(returns) or "start" in self.stored:  # It may have started from the best.
            return None
        if self.baseline and not self.lower_is_better and late.min() > self.baseline.score:
            return None  # It had learned before it first logged a return.
        first, last = figure(returns.first), figure(late.mean())
        return f"Its return in training was {first} at first, and {last} in the second half"


def _has_gained(returns: Curve | None) -> bool:
    """Return whether the second half of training earned clearly more than its start."""
    if returns is None or len(late := returns.after(0.5)) < 3:
        return False
    # From successive differences, so that a rise is not taken for noise.
    noise = np.diff(late).std(ddof=1) / np.sqrt(2)
    return bool(late.mean() - returns.values[0] > CLEARLY * noise)
