"""Local times and UTC, through the changes of the clocks."""

from __future__ import annotations

from datetime import datetime
from functools import lru_cache
from zoneinfo import ZoneInfo

import numpy as np

from rlyard.system.durations import DAY, HOUR

_QUARTER = 900  # Clocks change only on a quarter of an hour.
# One well-known zone for each common pair of a standard time and its rules for daylight saving.
CHANGING_ZONES = (
    *("America/New_York", "America/Chicago", "America/Denver", "America/Los_Angeles"),
    *("America/Anchorage", "America/Halifax", "America/St_Johns", "America/Santiago"),
    *("Europe/London", "Europe/Brussels", "Europe/Athens"),
    *("Australia/Sydney", "Australia/Adelaide", "Pacific/Auckland"),
)


@lru_cache(maxsize=1 << 17)
def _offset(instant: int, zone: ZoneInfo) -> int:
    offset = datetime.fromtimestamp(instant, zone).utcoffset()
    return int(offset.total_seconds()) if offset else 0


def offsets_at(instants: np.ndarray, zone: ZoneInfo) -> np.ndarray:
    """Return the zone's seconds ahead of UTC at each instant."""
    first = int(instants.min() // DAY * DAY)
    changes = [instant for instant, _ in changes_between(first, int(instants.max()), zone)]
    offsets = [_offset(instant, zone) for instant in (first, *changes)]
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
    """Return, for each local time, whether the clocks skip it in spring."""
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


def changes_between(first: int, last: int, zone: ZoneInfo) -> list[tuple[int, int]]:
    """Return each instant at which the clocks change, and the seconds by which they go forward."""
    changes = []
    for day in range(first // DAY * DAY, last + 1, DAY):
        if shift := _offset(day + DAY, zone) - (before := _offset(day, zone)):
            quarters = range(day, day + DAY + 1, _QUARTER)
            changes.append((next(q for q in quarters if _offset(q, zone) != before), shift))
    return [(instant, shift) for instant, shift in changes if first < instant <= last]


def offset_name(offset: int) -> str:
    """Return a name such as `UTC` or `UTC+09:30` for a clock that is so many seconds ahead."""
    hours, minutes = divmod(abs(int(offset)) // 60, 60)
    return f"UTC{'+' if offset > 0 else '-'}{hours:02}:{minutes:02}" if offset else "UTC"


def fixed_zone(offset: int) -> ZoneInfo | None:
    """Return the zone that stays at this offset all year. Only whole hours have one."""
    hours, rest = divmod(int(offset), HOUR)
    if rest or not -12 <= hours <= 14:
        return None
    return ZoneInfo(f"Etc/GMT{-hours:+}" if hours else "UTC")  # These names invert the sign.


def misses_a_change(offset: int, first: int, last: int) -> bool:
    """Return whether a zone that has this offset in winter changed its clocks in the period."""
    for zone in map(ZoneInfo, CHANGING_ZONES):
        for instant, shift in changes_between(first, last, zone):
            if _offset(instant, zone) - max(shift, 0) == offset:
                return True
    return False
