"""Recognising a battery behind a meter, from the steps in which it holds the net at about zero.

Without a battery, the net only passes through zero, so a narrow band around zero holds no more
steps than the bands beside it do. A battery piles steps up in that band: in the morning while it
charges, and in the evening while it discharges. Outages and low base loads pile steps up too, so
the steps that they would explain are left out.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from rlyard.readers.meters.series import TimeSeries, latest
from rlyard.readers.meters.shapes import DARK_HOURS, hours_after_noon, resolution
from rlyard.system.durations import DAY, HOUR

_BANDS_KW = (0.002, 0.012, 0.03, 0.06)  # An inverter misses zero by up to about 50 W.
_LEAST_BASE_LOAD_KW = 0.015
_WINDOWS_DAYS = (7, 14, 28, 56, 112, 365)  # A battery may be new, or idle in winter.
_MOST_WINDOWS = 15  # For each length. Among more windows, some would pile up by chance.
_LEAST_RATIO = 3  # The band must hold this many times the hours that its neighbours predict.
_LEAST_DEVIATIONS = 5  # Two more for a short window, which is the best of many.


class ZeroSteps(NamedTuple):
    """A run of days in which the net rests at zero."""

    deviations: float  # Standard deviations above what a home with no battery would show.
    first: int  # On the local clock.
    days: int
    share: float  # The share of those days' steps that are at zero.


def find_zero_steps(net: TimeSeries, needs_dark: bool = False) -> ZeroSteps | None:
    """Return the days in which the net most clearly rests at zero, or None. Gaps are NaN.

    With `needs_dark`, zeros by daylight alone are not enough, as for a net that has no exports.
    """
    rounding = resolution(net.values)
    # Each band ends halfway between two readings that the meter can show.
    bands = {(band // rounding + 0.5) * rounding if rounding else band for band in _BANDS_KW}
    found = (
        each
        for step in {math.lcm(net.step, 15 * 60), HOUR}
        for band in bands
        for each in _pile_ups(net.at_step(step), band, needs_dark)
    )
    return max(found, default=None)


def _pile_ups(net: TimeSeries, band: float, needs_dark: bool) -> Iterator[ZeroSteps]:
    """Yield the clearest pile-up in this band for each length of window that has one."""
    day, hours = (net.clock - net.clock.min()) // DAY, hours_after_noon(net)
    sizes = np.abs(net.values)
    is_zero, is_beside = sizes <= band, (sizes > band) & (sizes <= 3 * band)
    # An outage is one long run of zeros, so each run counts for a day at most.
    is_zero &= (np.arange(len(day)) - latest(~is_zero)) * net.step <= DAY
    is_dark = np.abs(hours) >= DARK_HOURS
    is_morning = (hours >= -5.5) & (hours < 1.5)
    is_evening = is_dark if needs_dark else is_dark | (hours >= 3.5)
    is_before_dawn = (hours >= -11) & (hours < -8)
    has_base_load = np.bincount(day, is_before_dawn & ~(net.values > 2 * band))[day] == 0
    # Around noon the sun keeps a net moving, however low the base load is.
    is_sunny = (hours >= -3.5) & (hours < 2.5)
    is_sunny &= (net.values < -band / 2).any() or band < _LEAST_BASE_LOAD_KW
    is_evidence = has_base_load | is_sunny

    def daily_hours(steps: np.ndarray) -> np.ndarray:
        """Return each day's hours in the band and beside it, as (2, days)."""
        counts = [np.bincount(day, own & steps) for own in (is_zero, is_beside)]
        return np.stack(counts) * net.step / HOUR

    evidence, evenings = daily_hours(is_evidence), daily_hours(is_evening)
    mornings = daily_hours(is_morning & is_evidence)
    # A battery on a schedule may hold zero at one time of day only, but does so every day.
    schedules = [daily_hours(is_evening & has_base_load), *([] if needs_dark else [mornings])]
    count = int(day.max()) + 1
    lengths = (days for days in _WINDOWS_DAYS if days * _MOST_WINDOWS >= min(count, 365))
    for days in {min(days, count) for days in lengths}:
        is_battery = _share_of_days([mornings, evenings], days) >= max(0.25, min(3 / days, 0.6))
        for own in schedules if days >= max(min(14, count), min(count, 336) / 3) else ():
            is_battery |= _share_of_days([own], days) >= 0.9
        inside, beside = (_in_windows(own, days) for own in evidence)
        # The bands beside it are twice as wide, so a third of all these hours is expected inside.
        deviations = is_battery * (2 * inside - beside) / np.sqrt(2 * (inside + beside) + 1e-9)
        best = int(deviations.argmax())
        if deviations[best] >= _LEAST_DEVIATIONS + 2 * (count > 4 * days):
            share = is_zero[(day >= best) & (day < best + days)].mean()
            yield ZeroSteps(deviations[best], int(net.clock.min()) + best * DAY, days, share)


def _share_of_days(times_of_day: list[np.ndarray], days: int) -> np.ndarray:
    """Return each window's share of days with zeros at all these times, or 0 with no pile-up."""
    has_zeros = np.all([inside >= 0.5 for inside, _ in times_of_day], axis=0)
    are_piled = [
        _in_windows(inside, days) >= _LEAST_RATIO * _in_windows(beside, days) / 2
        for inside, beside in times_of_day
    ]
    return np.asarray(np.all(are_piled, axis=0) * _in_windows(has_zeros, days) / days)


def _in_windows(daily: np.ndarray, days: int) -> np.ndarray:
    return np.convolve(daily, np.ones(days), "valid")
