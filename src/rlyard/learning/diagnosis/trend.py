"""Telling a curve that still rises at its end from one that is flat but noisy."""

from __future__ import annotations

import math

import numpy as np

_MOST_POINTS = 16  # Neighbouring points of a longer curve share their noise, so they are averaged.
_LEAST_SHARE = 0.1  # Of the whole gain, which the last third must have brought.
# Student's t that flat noise exceeds once in 500 times, by the number of points in the fit.
_LEAST_T = {5: 8.05, 6: 5.95, 7: 5.03, 8: 4.52}


def in_blocks(values: np.ndarray) -> np.ndarray:
    """Return a curve with few enough points for `last_rise`."""
    blocks = np.array_split(values, min(len(values), _MOST_POINTS))
    return np.array([block.mean() for block in blocks])


def last_rise(values: np.ndarray, error: float = 0.0, floor: float = math.inf) -> int:
    """Return over how many of its last steps a curve was still rising, or 0 if it was not.

    `error` is the standard error of a change, if known. `floor` is the score of an untrained
    controller, from which the whole gain is counted.
    """
    count = len(values)
    if count < 3:
        return 0
    # A first value that is far below the floor would dwarf all later gains.
    start = min(values[1:].min() if count >= 5 else values.min(), floor)
    gain, steps = values[-1] - start, max(round(count / 3), 2)
    if not gain > 1e-6 * np.abs(values).max():
        return 0
    if count < 5:  # So few points show nothing, unless each of the last two steps is large.
        least = max(2 * _LEAST_SHARE * gain, 3 * error)
        is_rising = error and np.diff(values[-3:]).min() > least and values.argmax() == count - 1
        return 2 if is_rising else 0
    rise = steps * np.polyfit(np.arange(steps + 1), values[-steps - 1 :], 1)[0]
    keeps_its_pace = rise > 0.25 * np.ptp(values)
    least = max(_LEAST_SHARE * gain / (2 if keeps_its_pace else 1), 3 * error)
    if min(rise, values[-1] - values[-steps - 1]) < least:
        return 0
    latest = math.ceil(steps / 2)  # It has levelled if its pace there is down to a third.
    has_levelled = np.ptp(values[-latest - 1 :]) / latest < rise / steps / 3
    half = values[-max(count // 2, 5) :]
    is_straight = keeps_its_pace and _t_of_slope(values) > 6 and _t_of_slope(half) > 2.5
    is_beyond_noise = (
        is_straight
        or _sets_records(values)
        or _jumps(half)
        or _t_of_slope(half) > _LEAST_T[len(half)]
    )
    return steps if is_beyond_noise and not has_levelled else 0


def _sets_records(values: np.ndarray) -> bool:
    """Return whether each of the last three values is higher than all before it."""
    return bool((values[-3:] > np.maximum.accumulate(values)[-4:-1]).all())


def _jumps(values: np.ndarray) -> bool:
    """Return whether the last one or two values leave those before them far behind."""
    return any(
        len(before := values[:-last]) >= 4
        and values[-last:].min() - before.max() > 3 * np.ptp(before)
        for last in (1, 2)
    )


def _t_of_slope(values: np.ndarray) -> float:
    """Return the slope of a straight line through the values, in its own standard errors."""
    if not np.ptp(values):
        return 0.0
    correlation = np.corrcoef(np.arange(len(values)), values)[0, 1]
    return float(correlation * math.sqrt((len(values) - 2) / max(1 - correlation**2, 1e-12)))
