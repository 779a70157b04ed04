"""Which days are for training, for validation and for the test."""

from __future__ import annotations

import numpy as np

from rlyard.system.errors import UserError
from rlyard.tasks.contract import SPLITS
from rlyard.tasks.site.calendar import date_of, day_number, month_of
from rlyard.tasks.site.config import Split

YEAR, FEWEST_DAYS, FEWEST_DAYS_BY_MONTH = 365, 4, 120
# Blocks take turns in this order, counted back from the last day.
_TURNS = ("test", "train", "validation", "train")
_TURNS_OF_MONTHS = ("test", "train", "validation")
_TURNS_BEFORE_A_TEST_YEAR = ("validation", "train", "train", "train")


def split_days(
    days: np.ndarray, split: Split | None, by_month: bool = False
) -> dict[str, np.ndarray]:
    """Return the days of each split, from `days` that follow each other.

    With no `split` dates, the test covers every season that the days have. `by_month` makes the
    blocks whole months, since a part of a month would understate a monthly peak charge.
    """
    if len(days) < FEWEST_DAYS:
        raise UserError(f"site.data has {len(days)} whole days, but needs at least {FEWEST_DAYS}.")
    if split:
        return _by_dates(days, split)
    by_month = by_month and len(days) >= FEWEST_DAYS_BY_MONTH
    if len(days) >= 2 * YEAR:
        earlier = _in_blocks(days[:-YEAR], _TURNS_BEFORE_A_TEST_YEAR, by_month)
        return earlier | {"test": days[-YEAR:]}
    return _in_blocks(days, _TURNS_OF_MONTHS if by_month else _TURNS, by_month)


def _in_blocks(days: np.ndarray, turns: tuple[str, ...], by_month: bool) -> dict[str, np.ndarray]:
    """Deal the days out to the splits in blocks, counted back from the end.

    A block is a month or a week. It is shorter where weeks would give a split fewer than two.
    """
    length = min(max(len(days) // (2 * len(turns)), 1), 7)
    blocks = month_of(days)[-1] - month_of(days) if by_month else (days[-1] - days) // length
    names = np.array(turns)[blocks % len(turns)]
    return {name: days[names == name] for name in SPLITS}


def _by_dates(days: np.ndarray, split: Split) -> dict[str, np.ndarray]:
    first, end = int(days[0]), int(days[-1]) + 1
    last_day = day_number(split.end) if split.end else end
    edges = [first, day_number(split.validation), day_number(split.test), last_day]
    if not (first < edges[1] and edges[2] < edges[3] <= end):
        raise UserError(
            f"site.split: the data's whole days are {date_of(first)} to {date_of(end - 1)}. "
            f"So validation should be after {date_of(first)}, test before {date_of(end)}, and end "
            f"at most {date_of(end)}."
        )
    return {name: np.arange(edges[i], edges[i + 1]) for i, name in enumerate(SPLITS)}
