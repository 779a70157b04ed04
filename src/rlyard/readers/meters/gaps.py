"""Refusing or filling a series' gaps, and putting it on the steps that a task takes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from rlyard.readers.meters.config import ReadingConfig
from rlyard.readers.meters.series import TimeSeries, latest
from rlyard.readers.meters.timeline import PlacedChannel, settling_advice
from rlyard.system.durations import DAY, HOUR, as_text
from rlyard.system.errors import UserError


def without_gaps(
    series: TimeSeries,
    parts: Sequence[PlacedChannel],
    config: ReadingConfig,
    notes: list[str],
    is_energy: bool = True,
) -> TimeSeries:
    """Return the series with its gaps filled as params say, or refuse the gaps.

    `parts` are the channels that it is made of. Only gaps in energy may be filled with zeros.
    """
    is_gap = np.isnan(series.values)
    if not is_gap.any():
        return series
    if config.gaps == "refuse":
        raise UserError(_describe(series, parts, config, is_energy))
    with_zeros, day = is_energy and config.gaps == "zero", DAY // series.step
    if is_gap.mean() > 0.5 and not with_zeros:
        raise UserError(
            f"{series.source}: over half of the period is missing. If it is zero there, set "
            f"{config.key}.gaps to zero. Otherwise keep one unbroken period."
        )
    if is_energy and not with_zeros and _lacks_a_day_before(series):
        raise UserError(
            f"{series.source}: the gaps of the first day have no day before. {_first_day(series)} "
            f"If no energy flowed in any of the gaps, set {config.key}.gaps to zero."
        )
    if is_gap[0] and not is_energy:
        raise UserError(f"{series.source} has no first value, and none before it. Fill it in.")
    # Never from later rows, which a controller must not see.
    values = np.nan_to_num(series.values if with_zeros else series.values[latest(~is_gap)])
    for place in () if with_zeros else np.flatnonzero(is_gap[day:]).tolist():
        values[place + day] = values[place]
    way = "with zeros" if with_zeros else "from the day before"
    hours = is_gap.sum() * series.step / HOUR
    notes.append(f"{series.source}: filled {is_gap.sum()} gaps {way}, {hours:,.4g} hours in all.")
    return series.with_values(values)


def _lacks_a_day_before(series: TimeSeries) -> bool:
    """Return whether the first day lacks over two hours, which is too long to hold a reading."""
    return bool(np.isnan(series.values[: DAY // series.step]).sum() * series.step > 2 * HOUR)


def _first_day(series: TimeSeries) -> str:
    """Return the advice to start where a whole day follows, if there is such a day."""
    day, gaps_so_far = DAY // series.step, np.r_[0, np.cumsum(np.isnan(series.values))]
    whole = np.flatnonzero(gaps_so_far[day:] == gaps_so_far[:-day])
    if not len(whole):
        return "No day is whole, so fill them in."
    return f"Fill them in, or delete the rows before {as_text(series.clock[whole[0]])}."


def _describe(
    series: TimeSeries, parts: Sequence[PlacedChannel], config: ReadingConfig, is_energy: bool
) -> str:
    is_gap = np.isnan(series.values)
    place = int(is_gap.argmax())
    count = int(np.append(is_gap[place:], False).argmin())
    start, end = series.starts[place], series.starts[place] + count * series.step
    ways = "day_before"
    if is_energy:
        ways = "day_before for an estimate, or to zero if no energy flowed then"
    if is_energy and _lacks_a_day_before(series):
        ways = f"zero if no energy flowed then. If any did: {_first_day(series).rstrip('.')}"
    in_all = ""
    if count < is_gap.sum():
        in_all = f" In all, {is_gap.sum() * series.step / HOUR:,.4g} hours are missing."
    if is_energy and end - start > DAY:
        in_all += " Only the missing readings themselves give true totals: download them again."
    for part in parts:
        is_blank = np.isnan(part.channel.values) & (part.instants >= start) & (part.instants < end)
        if is_blank.any():
            where = part.channel.where(int(is_blank.argmax()))
            return f"{where}: no value. Fill it in, or set {config.key}.gaps to {ways}.{in_all}"
    distances = [np.abs(part.instants - end) for part in parts]
    nearest = min(range(len(parts)), key=lambda index: distances[index].min())
    channel, side = parts[nearest].channel, "after" if end == series.end else "before"
    is_long = end - start > 2 * HOUR  # No change of the clocks explains it.
    of_one = f" of '{channel.name}'" if channel.is_register or is_long else ""
    return (
        f"{channel.when(int(distances[nearest].argmin()))}: {count * series.step // 60} minutes"
        f"{of_one} are missing {side} this, from {as_text(series.clock[place])}. "
        f"{settling_advice(series.anchored or is_long, config.key, 'gaps')} to {ways}.{in_all}"
    )


def at_task_step(series: TimeSeries, own_step: int, shortest: int, is_energy: bool) -> TimeSeries:
    """Return the series' means over steps of the local clock that suit the task.

    The step is the first multiple of `own_step` that is at least `shortest` and divides an hour.
    """
    multiples = range(own_step, HOUR + 1, own_step)
    step = next(each for each in multiples if each >= shortest and HOUR % each == 0)
    if late := int(series.clock[0] % series.step):
        # Some hourly series are stamped at half past, which a task of whole hours ignores.
        if is_energy or shortest < HOUR:
            raise UserError(f"{series.source}: the intervals must start on the hour.")
        series = replace(series, starts=series.starts - late, clock=series.clock - late)
    series = series.at_step(step)
    if len(series.values) * step < 2 * HOUR:
        raise UserError(f"{series.source} covers less than two whole hours.")
    return series
