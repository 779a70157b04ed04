"""Readings at moments, which may be uneven: running totals, and powers that hold until the next.

A total's passing zeros, lone outliers and slight falls are left out. The change to a new meter is a
gap.
"""

from __future__ import annotations

import numpy as np

from rlyard.readers.meters.channels import Channel
from rlyard.readers.meters.clocks import in_utc, is_skipped
from rlyard.readers.meters.config import ReadingConfig
from rlyard.readers.meters.timeline import FEWEST_ROWS, PlacedChannel, commonest, on_local_clock
from rlyard.system.durations import DAY, HOUR
from rlyard.system.errors import UserError

_STEPS = np.array([5, 10, 15, 20, 30, 60]) * 60
_LONG = 2 * HOUR  # Readings that are further apart say little of the hours between them.


def _instants(channel: Channel) -> np.ndarray:
    times, offsets = channel.times, channel.times.times.offsets
    if offsets is not None:
        return times.clock - offsets
    if not times.zone:
        return times.clock
    steps = np.sign(np.diff(times.clock))
    return in_utc(
        times.clock, times.zone, is_in_order=abs(steps.mean()) > 0.9 if len(steps) else False
    )


def _in_order(channel: Channel, with_blanks: bool = False) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows in the order of their times, and each row's time."""
    instants = _instants(channel)
    rows = np.arange(len(instants))[:: -1 if instants[0] > instants[-1] else 1]
    rows = rows[np.argsort(instants[rows], kind="stable")]
    if channel.times.zone and channel.times.times.offsets is None:
        rows = rows[~is_skipped(channel.times.clock, channel.times.zone)[rows]]
    return rows if with_blanks else rows[~np.isnan(channel.values[rows])], instants


def is_running_total(channel: Channel, key: str) -> bool | None:
    """Return whether the values are a running total, or None if they change too seldom to say."""
    values = channel.values[_in_order(channel)[0]]
    changes = np.diff(values)
    falls, count = np.flatnonzero(changes < 0), np.count_nonzero(changes)
    if len(falls) >= max(count / 4, 2) or (values < 0).any():
        return False
    if count <= FEWEST_ROWS:
        return None
    if len(falls) < count / 8:
        return True
    if (values[falls + 1] > values[falls] / 2).any():
        return False
    raise UserError(
        f"{channel.source} mostly rises, so it may be a running total that is often reset. "
        f"Set {key}.cumulative to true or false."
    )


def is_uneven(channel: Channel) -> bool:
    """Return whether the rows are uneven samples, and not intervals with a few gaps or faults."""
    if channel.times.is_log_of_changes or channel.times.lengths is not None:
        return channel.times.is_log_of_changes
    exact = np.unique(channel.times.clock)
    minutes = np.unique(np.round(exact / 60))
    if len(minutes) < 0.9 * len(exact):
        return True
    apart = np.diff(minutes)
    usual = max(commonest(apart), 1)
    is_odd = (apart[1:] != apart[:-1]) & ((apart[1:] % usual > 0) | (usual == 1) & (apart[1:] > 1))
    return bool(is_odd.sum() >= 12 and is_odd.mean() > (0.2 if usual == 1 else 0.01))


def place_totals(
    channel: Channel, config: ReadingConfig, span: tuple[float, float], is_signed: bool
) -> PlacedChannel:
    """Put a running total on a grid of times, as its rise in an hour.

    `span` is the first and the last time of the channel's file.
    """
    rows, instants = _in_order(channel)
    if not len(rows):
        raise UserError(f"{channel.source} has no readings.")
    if not is_signed:
        rows = rows[_are_sound(channel.values[rows])]
    times, totals = instants[rows], channel.values[rows]
    _check_doubles(channel, config)
    if channel.times.is_log_of_changes:  # A total that has no more rows has not changed.
        before, after = channel.times.clock.min() - span[0], span[1] - channel.times.clock.max()
        ends_blank = np.isnan(channel.values[_in_order(channel, with_blanks=True)[0][-1]])
        first = instants.min() - before * (before <= DAY)
        last = instants.max() + (0 if ends_blank and after > HOUR else after)
        times = np.r_[first if times[0] - first <= DAY else times[0], times, last]
        rows, totals = (np.r_[each[0], each, each[-1]] for each in (rows, totals))
        if ends_blank and last - times[-2] > HOUR:
            times[-1] = times[-2]
    amounts, lengths, notes = np.diff(totals), np.diff(times), []
    if not is_signed and (is_reset := amounts < 0).any():
        # After a reset it counts from zero. A new meter starts anywhere, which leaves a gap.
        fastest = np.max(amounts / np.maximum(lengths, 60), initial=0)
        counted = np.where(totals[1:] <= 2 * fastest * np.maximum(lengths, 60), totals[1:], np.nan)
        amounts = np.where(is_reset, counted, amounts)
        notes.append(f"{channel.source}: the total is reset {is_reset.sum():,} times.")
    step = _step_for(channel, lengths, amounts)
    is_long = lengths > max(_LONG, 2 * step)
    usual_amount = np.quantile(np.r_[np.abs(np.nan_to_num(amounts[~is_long])), 0], 0.99)
    is_small = np.abs(amounts) <= usual_amount * channel.times.is_log_of_changes
    is_idle = is_small & (lengths > 1.9 * step)
    amounts[(lengths > DAY) & ~is_idle] = np.nan
    if (is_spread := is_long & ~is_idle & ~np.isnan(amounts)).any():
        notes.append(
            f"{channel.source}: {lengths[is_spread].sum() / HOUR:,.0f} hours lie between readings "
            f"up to {lengths[is_spread].max() / HOUR:.0f} hours apart. Their energy is "
            "spread evenly."
        )
    # A total that was idle began to rise only in the last step before its reading.
    idle = np.flatnonzero(is_idle)
    times, rows = (
        np.insert(times, idle + 1, times[idle + 1] - step),
        np.insert(rows, idle + 1, rows[idle]),
    )
    amounts = np.insert(amounts, idle, 0)
    return _on_grid(channel, config, rows, times, amounts, step, "running totals", instants, notes)


def _are_sound(totals: np.ndarray) -> np.ndarray:
    """Return a mask that leaves out glitches: a passing zero, a lone outlier, or a slight fall."""
    places = np.arange(len(totals))
    before = totals[np.maximum.accumulate(np.where(totals > 0, places, 0))]
    after = totals[np.minimum.accumulate(np.where(totals > 0, places, places[-1])[::-1])[::-1]]
    kept = np.flatnonzero((totals > 0) | (before == 0) | (after < before))
    own = totals[kept]
    low, middle, high = own[:-2], own[1:-1], own[2:]
    is_outlier = (low <= high) & (low > 0) & ((middle < low) | (middle > high))
    kept = np.delete(kept, np.flatnonzero(is_outlier) + 1)
    own = totals[kept]
    for part in np.split(np.arange(len(own)), np.flatnonzero(own[1:] < 0.9 * own[:-1]) + 1):
        kept[part[own[part] < np.maximum.accumulate(own[part])]] = -1
    return np.isin(places, kept)


def _check_doubles(channel: Channel, config: ReadingConfig) -> None:
    """Refuse a clock that goes back with no zone to explain it, since two hours would mix."""
    if channel.times.zone or channel.times.times.offsets is not None or config.doubles != "refuse":
        return
    clock = channel.times.clock
    steps = np.diff(clock) * (1 if clock[0] <= clock[-1] else -1)
    is_back = (steps < 0) | ((steps == 0) & (np.diff(channel.values) != 0) & (clock[1:] % 60 == 0))
    if is_back.any() and is_back.mean() < 0.1:
        raise UserError(
            f"{channel.when(int(is_back.argmax()) + 1)}: the time goes back here. If the clocks "
            f"changed, set {config.key}.timezone. Otherwise set {config.key}.doubles to first."
        )


def place_held(
    channel: Channel, config: ReadingConfig, span: tuple[float, float], longest: int = _LONG
) -> PlacedChannel:
    """Put samples on a grid of times, as the means of values that hold until the next row.

    A value other than 0 that would hold for over `longest` seconds is a gap.
    """
    rows, instants = _in_order(channel, with_blanks=True)
    if len(rows) < FEWEST_ROWS:
        raise UserError(f"{channel.source} has only {len(rows)} rows of readings.")
    times, values = instants[rows], channel.values[rows]
    _check_doubles(channel, config)
    last = times[-1] + span[1] - channel.times.clock.max()
    if np.ptp(apart := np.round(np.diff(times[-6:]) / 60)) == 0:  # The last row is a whole one too.
        last = max(last, times[-1] + min(60 * apart[0], HOUR))
    times, rows = np.append(times, last), np.append(rows, rows[-1])
    lengths = np.diff(times)
    amounts = np.where((lengths > longest) & (values != 0), np.nan, values * lengths / HOUR)
    step = _step_for(channel, np.minimum(lengths, HOUR), amounts)
    return _on_grid(channel, config, rows, times, amounts, step, "samples", instants, [])


def _step_for(channel: Channel, lengths: np.ndarray, amounts: np.ndarray) -> int:
    """Return the shortest step that the readings support.

    That is about their median distance apart, weighted by energy.
    """
    weights = np.abs(np.nan_to_num(amounts))
    if not weights.any():
        return int(_STEPS[0])
    usual = np.quantile(lengths, 0.5, weights=weights, method="inverted_cdf")
    if usual > _LONG and np.count_nonzero(weights) >= FEWEST_ROWS:
        raise UserError(
            f"{channel.source}: the readings are {usual / HOUR:.3g} hours apart, but should be "
            "an hour apart or less."
        )
    if usual > _LONG:  # A total that hardly ever changes says nothing of the step.
        return int(_STEPS[0])
    return int(_STEPS[min(np.searchsorted(_STEPS, 0.9 * usual), len(_STEPS) - 1)])


def _on_grid(
    channel: Channel,
    config: ReadingConfig,
    rows: np.ndarray,
    times: np.ndarray,
    amounts: np.ndarray,
    step: int,
    kind: str,
    instants: np.ndarray,
    notes: list[str],
) -> PlacedChannel:
    """Spread the `amounts` that lie between `times` over even steps, as rates for an hour.

    A step is a gap if half of it or more is unknown.
    """
    shown = on_local_clock(
        channel, times[0] + np.array([0, step]), np.zeros(2), rows[[0, 0]], config
    )
    offset = shown.clock[0] - shown.starts[0]
    first, end = (round((each + offset) / step) * step - round(offset) for each in times[[0, -1]])
    if end - first < 2 * HOUR:
        raise UserError(f"{channel.source} covers less than two whole hours.")
    if (end - first) / step > max(20 * len(times), 400_000):
        raise UserError(
            f"{channel.when(rows[np.diff(times).argmax() + 1])}: the longest of the gaps ends "
            "here, and over half of the period is missing. Correct the date, or delete the row."
        )
    edges = np.arange(first, end + 1, step)

    def by_step(parts: np.ndarray) -> np.ndarray:
        sums = np.r_[0, np.cumsum(parts)]
        # The first and the last step take what lies just outside them, so that nothing is lost.
        return np.diff(np.r_[0, np.interp(edges[1:-1], times, sums), sums[-1]])

    unknown = by_step(np.diff(times) * np.isnan(amounts)) / step
    rates = np.round(by_step(np.nan_to_num(amounts)) * HOUR / step, 9) / np.maximum(
        1 - unknown, 0.5
    )
    own_rows = rows[np.clip(np.searchsorted(times, edges[:-1], side="right") - 1, 0, None)]
    series = on_local_clock(
        channel, edges[:-1], np.where(unknown < 0.5, rates, np.nan), own_rows, config
    )
    return PlacedChannel(
        channel, series, step, f"{kind}, put on steps of {step // 60} minutes", instants, notes
    )
