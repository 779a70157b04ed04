"""Confidence intervals for a controller's score, and for the difference between two controllers.

Luck comes from the episodes that were played, from the training seeds and, on an estimated task,
from the learned models. Each source gives Student's margin with its own degrees of freedom, and the
margins add in squares, as in Banerjee's solution of the Behrens-Fisher problem. Pooling the degrees
of freedom instead would let a hundred episodes hide that there were only two seeds.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy.special import stdtrit

from rlyard.evaluation.episodes import Runs
from rlyard.evaluation.noise import FEWEST_DAYS, variance_of_series
from rlyard.tasks.reporting import Interval

RISK = 0.05  # The chance that an interval misses, on either side.
FEWEST_PARTS = 3
# Fewer parts than this can all be equal by chance, as wins often are.
FEWEST_EQUAL_PARTS = 6
# Two learners need this many seeds between them. Suppose that each succeeds on half of its seeds.
# With four seeds in all, one would always succeed and the other always fail in an eighth of trials.
FEWEST_SEEDS = 6
_ROUNDING = 1e-12


def score_interval(runs: Runs) -> Interval | None:
    """Return the 95% interval of a controller's mean score, or None if no luck can be measured.

    A period's days differ by their seasons, which are not luck, so they count only in a difference.
    """
    has_own_luck = runs.unit not in ("days", "months")
    return _interval([runs if has_own_luck else runs._replace(parts=None)], RISK, RISK)


def difference_interval(
    first: Runs, second: Runs, risk: float = RISK, risk_of_seeds: float | None = None
) -> Interval | None:
    """Return the interval of the first controller's mean score minus the second's.

    Episodes and models are paired. Seeds are not, since two learners use one seed differently.
    If the seeds are too few to tell two learners apart, the interval is stretched to reach zero.
    """
    negated = second._replace(
        scores=-second.scores, parts=None if second.parts is None else -second.parts
    )
    interval = _interval([first, negated], risk, risk_of_seeds or risk)
    seeds = len(first.scores), len(second.scores)
    if interval and min(seeds) > 1 and sum(seeds) < FEWEST_SEEDS:
        return interval._replace(low=min(interval.low, 0.0), high=max(interval.high, 0.0))
    return interval


def student(freedom: float, risk: float = RISK) -> float:
    """Return the standard errors that a two-sided interval reaches to either side."""
    return float(stdtrit(freedom, 1 - risk / 2))


def margin_of_sum(variances: np.ndarray, freedoms: np.ndarray, risk: float = RISK) -> float:
    """Return Welch's margin for a sum of independent estimates with these variances."""
    if not (total := variances.sum()):
        return 0.0
    return student(1 / np.sum((variances / total) ** 2 / freedoms), risk) * float(np.sqrt(total))


def _interval(terms: Sequence[Runs], risk: float, risk_of_seeds: float) -> Interval | None:
    """Return the interval of the sum of these controllers' mean scores."""
    if any(each.doubt for each in terms):
        return None
    seeded = [each.scores for each in terms if len(each.scores) > 1]
    variances = np.array([each.var(ddof=1) / len(each) for each in seeded])
    of_seeds = margin_of_sum(variances, np.array([len(each) - 1 for each in seeded]), risk_of_seeds)
    margins, covers = np.full(2, of_seeds), []  # (below, above)

    parts = [each.parts for each in terms if each.parts is not None]
    if len(parts) == len(terms) and len({each.shape[1:] for each in parts}) == 1:
        by_run, unit = [each.mean(axis=1) for each in parts], terms[0].unit
        values = np.sum([each.mean(axis=0) for each in by_run], axis=0)
        if _are_enough(values, unit):
            of_parts = _margins_of_parts(values, unit, risk)
            unshared = of_parts * np.sqrt(1 - _share_in_seeds(by_run, values, unit))
            margins = np.maximum(np.hypot(of_seeds, unshared), of_parts)
            covers.append(unit)
        by_model = np.sum([each.mean(axis=(0, 2)) for each in parts], axis=0)
        if len(by_model) > 1:
            variance, freedom = _variance_of_mean(by_model, "models")
            margins = np.hypot(margins, student(freedom, risk) * np.sqrt(variance))
            covers.append("models")

    covers += ["seeds"] if seeded else []
    centre = float(sum(each.scores.mean() for each in terms))
    below, above = margins.tolist()
    return Interval(centre - below, centre + above, tuple(covers)) if covers else None


def _has_spread(values: np.ndarray) -> bool:
    return bool(np.ptp(values) > _ROUNDING * np.abs(values).max())


def _are_enough(values: np.ndarray, unit: str) -> bool:
    """Return whether these parts are enough to measure their luck."""
    if unit == "days":
        return len(values) >= FEWEST_DAYS
    return len(values) >= (FEWEST_PARTS if _has_spread(values) else FEWEST_EQUAL_PARTS)


def _variance_of_mean(values: np.ndarray, unit: str) -> tuple[np.ndarray, int]:
    """Return the variance of the mean over the last axis, and its degrees of freedom."""
    if unit == "days":
        return variance_of_series(values)
    count = values.shape[-1]
    return values.var(axis=-1, ddof=1) / count, count - 1


def _margins_of_parts(values: np.ndarray, unit: str, risk: float) -> np.ndarray:
    """Return the margins below and above the parts' mean.

    Student's interval misses too often on the side of a long tail. That side is lengthened by the
    first term of the Cornish-Fisher expansion of the t statistic, and the other is left as it is.
    """
    if not _has_spread(values):
        return np.zeros(2)
    variance, freedom = _variance_of_mean(values, unit)
    errors = student(freedom, risk)
    skewness = np.mean(((values - values.mean()) / values.std()) ** 3)
    shift = skewness * (2 * errors**2 + 1) / (6 * np.sqrt(len(values)))
    return np.asarray((errors + np.maximum([-shift, shift], 0)) * np.sqrt(variance))


def _share_in_seeds(by_run: Sequence[np.ndarray], values: np.ndarray, unit: str) -> float:
    """Return the share of the parts' variance that the spread between seeds has counted already.

    That is the luck of one run in one episode. Each of `by_run` is (runs, parts).
    """
    twice = sum(
        _variance_of_mean(each - each.mean(axis=0), unit)[0].sum() / (len(each) * (len(each) - 1))
        for each in by_run
        if len(each) > 1
    )
    variance = _variance_of_mean(values, unit)[0]
    return float(twice / variance) if twice < variance else 1.0
