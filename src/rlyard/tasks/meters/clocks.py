"""Local times and UTC, through the changes of the clocks."""

from __future__ import annotations

from datetime import datetime
from functools import lru_cache
from zoneinfo import ZoneInfo

import numpy as np

from rlyard.system.durations import DAY

_QUARTER = 900  # Clocks change only on a quarter of an hour.


@lru_cache(maxsize=1 << 17)
def _offset(instant: int, zone: ZoneInfo) -> int:
    offset = datetime.fromtimestamp(instant, zone).utcoffset()
    return int(offset.total_seconds()) if offset else 0


def offsets_at(instants: np.ndarray, zone: ZoneInfo) -> np.ndarray:
    """The zone's seconds ahead of UTC at each instant."""
    first, last = (int(each // DAY * DAY) for each in (instants.min(), instants.max()))
    changes, offsets = [], [_offset(first, zone)]
    for day in range(first, last + 1, DAY):
        if _offset(day + DAY, zone) != offsets[-1]:
            quarters = range(day, day + DAY + 1, _QUARTER)
            changes.append(next(each for each in quarters if _offset(each, zone) != offsets[-1]))
            offsets.append(_offset(changes[-1], zone))
    return np.array(offsets)[np.searchsorted(changes, instants, side="right")]


def in_utc(clock: np.ndarray, zone: ZoneInfo, is_in_order: bool = False) -> np.ndarray:
    """Convert local times to UTC.

    In the hour that repeats in autumn, a time's second row is taken as the later instant. If the
    rows are in order, so is any time after the clock went back.
    """
    direction = -1 if clock[0] > clock[-1] else 1
    clock = clock[::direction]
    is_repeat = np.ones(len(clock), dtype=bool)
    is_repeat[np.unique(clock, return_index=True)[1]] = False
    if is_in_order:
        is_repeat |= clock < np.maximum.accumulate(clock)
    before, after = (offsets_at(clock + shift, zone) for shift in (-DAY, DAY))
    fits_before, fits_after = (offsets_at(clock - each, zone) == each for each in (before, after))
    is_after = fits_after & (is_repeat | ~fits_before)
    return (clock - np.where(is_after, after, before))[::direction]


def is_skipped(clock: np.ndarray, zone: ZoneInfo) -> np.ndarray:
    """True for the local times that the clocks skip in spring."""
    instants = in_utc(clock, zone)
    return instants + offsets_at(instants, zone) != clock


def with_counted_hours(
    starts: np.ndarray, days: np.ndarray, seconds: np.ndarray, step: int, zone: ZoneInfo
) -> np.ndarray:
    """Correct `starts` on the days that number their 23 or 25 hours straight through."""
    dates = np.unique(days)
    midnights, ends = (in_utc(each * DAY, zone) for each in (dates, dates + 1))
    starts = starts.copy()
    for place in np.flatnonzero(ends - midnights != DAY):
        own, counted = days == dates[place], np.arange(0, ends[place] - midnights[place], step)
        if np.array_equal(np.sort(seconds[own]), counted):
            starts[own] = midnights[place] + seconds[own]
    return starts
