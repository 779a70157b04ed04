"""Which controllers can't be told apart from the one that validation chose.

They are compared on the test split, which had no part in that choice, so the choice's own luck
flatters nobody.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from rlyard.evaluation.claims import stored
from rlyard.evaluation.episodes import Runs, RunsByRow
from rlyard.evaluation.intervals import RISK, difference_interval, score_interval
from rlyard.tasks.reporting import Interval, Row

# A difference is a tie, however steady it is, if it is within both of these shares: of the score,
# and of the score's distance from the worst controller that has no training seed.
SHARE_OF_SCORE, SHARE_OF_GAIN = 0.002, 0.05
_ROUNDING = 1e-9


def add_intervals(rows: Sequence[Row], runs: RunsByRow) -> None:
    """Add their intervals to rows in the ranking's order, and to test rows their comparison."""
    for row in rows:
        row["interval"] = stored(score_interval(runs[row["agent"], row["split"]]))
    tests = {row["agent"]: row for row in rows if row["split"] == "test" and row["legal"]}
    if not tests:
        return
    chosen, *rivals = tests.values()
    chosen["among_best"], margin = True, negligible_difference(chosen, list(tests.values()))
    intervals = _against(
        runs[chosen["agent"], "test"],
        {row["agent"]: runs[row["agent"], "test"] for row in rivals},
        chosen["lower_is_better"],
        margin,
    )
    for row in rivals:
        difference, interval = row["score"] - chosen["score"], intervals[row["agent"]]
        outcome = outcome_of(difference, interval, row["lower_is_better"], margin)
        row |= {"difference": difference, "difference_interval": stored(interval)}
        row |= {"against_chosen": outcome, "among_best": outcome != "behind"}


def negligible_difference(row: Row, tests: Sequence[Row]) -> float:
    """Return the largest difference from this row's score that is always a tie."""
    size = abs(row["score"])
    gains = [abs(each["score"] - row["score"]) for each in tests if not each["seeds"]]
    margin = min(SHARE_OF_SCORE * size, SHARE_OF_GAIN * (max(gains, default=0) or size))
    return float(max(margin, _ROUNDING * size))


def outcome_of(
    difference: float, interval: Interval | None, lower_is_better: bool, negligible: float
) -> str:
    """Return whether a difference in score puts a controller `ahead`, `behind` or `tied`."""
    if interval is None or interval.low <= 0 <= interval.high or abs(difference) <= negligible:
        return "tied"
    return "ahead" if (difference < 0) == lower_is_better else "behind"


def _against(
    chosen: Runs, rivals: Mapping[str, Runs], lower_is_better: bool, negligible: float
) -> dict[str, Interval | None]:
    """Return the interval of each rival's difference from the chosen controller.

    Among many equal rivals, one would fall behind by chance. So the risk is divided among those
    that are still in the running, until no more drop out, which is Holm's method. The rivals with
    one run all meet the same luck of the chosen one's seeds, so that risk needs no dividing.
    """
    running = set(rivals)
    while True:
        risk = RISK / max(len(running), 1)
        of_seeds = RISK / max(sum(len(rivals[name].scores) > 1 for name in running), 1)
        intervals = {
            name: difference_interval(own, chosen, risk, of_seeds if own.scores[1:].size else RISK)
            for name, own in rivals.items()
        }
        behind = set()
        for name in running:
            difference = rivals[name].scores.mean() - chosen.scores.mean()
            if outcome_of(difference, intervals[name], lower_is_better, negligible) == "behind":
                behind.add(name)
        if not behind:
            return intervals
        running -= behind
