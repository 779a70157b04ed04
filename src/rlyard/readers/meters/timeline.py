"""Putting a channel's intervals on a grid of times, through clock changes and duplicate rows."""

from __future__ import annotations

import math
from dataclasses import dataclass, field

import numpy as np

from rlyard.readers.meters.channels import Channel
from rlyard.readers.meters.clocks import in_utc, offsets_at, with_counted_hours
from rlyard.readers.meters.config import ReadingConfig
from rlyard.readers.meters.even_days import EvenDays
from rlyard.readers.meters.series import TimeSeries, latest
from rlyard.readers.meters.time_columns import RowTimes
from rlyard.readers.timestamps import Stamps, to_stamps
from rlyard.system.durations import DAY, HOUR
from rlyard.system.errors import UserError

FEWEST_ROWS = 24
_SHORTEST_RUN = 12  # So many equal distances between rows are intervals, and not gaps.


@dataclass(frozen=True)
class PlacedChannel:
    """A channel on a grid of times. Its gaps are NaN."""

    channel: Channel
    series: TimeSeries  # On the shortest of its intervals.
    usual_step: int  # The length of the intervals that cover the most time.
    how: str  # How its rows were taken, for a note.
    instants: np.ndarray  # Each row's start, on the series' scale.
    notes: list[str] = field(default_factory=list)

    @property
    def only_utc(self) -> bool:
        """Return whether the file's times are in UTC, and the file names no local clock."""
        times = self.channel.times
        return times.times.offsets is not None and not (times.zone or times.times.offsets.any())


def commonest(values: np.ndarray) -> int:
    found, counts = np.unique(values, return_counts=True)
    return int(found[counts.argmax()]) if len(found) else 0


def on_local_clock(
    channel: Channel,
    starts: np.ndarray,
    values: np.ndarray,
    rows: np.ndarray,
    config: ReadingConfig,
) -> TimeSeries:
    """Return the values as a series that also has each step's time on the local clock.

    `rows` has each step's row in the channel, whose offset from UTC is used if no zone is known.
    """
    offsets, zone = channel.times.times.offsets, config.zone or channel.times.zone
    if zone and (offsets is not None or channel.times.zone):
        clock = starts + offsets_at(starts, zone)
    else:
        clock = starts if offsets is None else starts + offsets[rows]
    is_anchored, step = offsets is not None or zone is not None, int(starts[1] - starts[0])
    return TimeSeries(starts, clock, values, is_anchored, channel.source, step)


def settling_advice(is_anchored: bool, key: str, setting: str) -> str:
    if is_anchored:
        return f"Set {key}.{setting}"
    return f"If the clocks changed, set {key}.timezone. Otherwise set {key}.{setting}"


def place_intervals(
    channel: Channel, config: ReadingConfig, per_hour: bool, values: np.ndarray | None = None
) -> PlacedChannel:
    """Put the channel's rows on a grid. `values` are its energies or powers, if it is a meter's.

    With `per_hour`, each value is an amount in its interval, and becomes a rate.
    """
    even_days = EvenDays(channel, config, is_meter=values is not None)
    values = channel.values if values is None else values
    filled = np.flatnonzero(~np.isnan(values))
    if len(filled) < FEWEST_ROWS:
        raise UserError(f"{channel.source} has only {len(filled)} rows of readings.")
    stamps = to_stamps(channel.times.times)
    marks = channel.times.stamps or ("end" if stamps.has_hour_24 else config.stamps)
    lengths = _lengths(channel, stamps, filled, marks == "end")
    usual = int(np.bincount(lengths[filled], lengths[filled]).argmax())
    marks = marks or _guess_stamps(channel, stamps.clock, usual, config.key)
    starts = _starts(channel.times, stamps, filled, lengths * (marks == "end"), usual)
    step = math.gcd(*np.unique(lengths[filled]).tolist())
    # Blank rows at either end are gaps to fill if params say how, and are otherwise left out.
    spanned = filled if config.gaps == "refuse" else np.arange(len(values))
    first = starts[filled].min()
    first -= (first - starts[spanned].min()) // step * step
    end = (starts + np.where(np.isnan(values), step, lengths))[spanned].max()
    _check_grid(channel, starts, lengths, filled, int(end - first), usual)
    unreal, notes = even_days.skipped_rows(starts, stamps.clock, lengths * (marks == "end"))
    real = np.setdiff1d(filled, unreal, assume_unique=True)
    rows, on_doubles = _rows_by_step(channel, starts - first, lengths, real, step, config)
    rows = np.pad(rows, (0, max((end - first) // step - len(rows), 0)), constant_values=-1)
    rows, on_repeats = even_days.with_repeated_hours(rows, starts, int(first), step)
    rates = values * (HOUR // lengths) if per_hour else values
    grid, known = first + step * np.arange(len(rows)), np.where(rows >= 0, rates[rows], np.nan)
    series = on_local_clock(channel, grid, known, np.maximum(rows[latest(rows >= 0)], 0), config)
    minutes = " and ".join(str(each // 60) for each in np.unique(lengths[filled]))
    how = f"rows of {minutes} minutes, stamped at their {marks}"
    return PlacedChannel(channel, series, usual, how, starts, [*notes, *on_repeats, *on_doubles])


def _lengths(channel: Channel, stamps: Stamps, filled: np.ndarray, are_ends: bool) -> np.ndarray:
    """Return each row's length in seconds, as the file says or else from the rows' distances."""
    instants = stamps.clock if stamps.offsets is None else stamps.clock - stamps.offsets
    if (given := _given_lengths(channel.times.lengths, instants)) is not None:
        return given
    sign = -1 if are_ends else 1  # An interval that ends at its time is one that starts, mirrored.
    times, rows = np.unique(sign * instants[filled], return_index=True)
    apart, usual = np.diff(times), commonest(np.diff(times))
    if not usual or HOUR % usual:
        raise UserError(
            f"{channel.when(1)}: the rows are {usual / 60:g} minutes apart, but should be an "
            "hour, or an even part of one such as 15 or 30 minutes."
        )
    run = np.cumsum(np.diff(apart, prepend=0) != 0)
    is_interval = (np.bincount(run)[run] >= _SHORTEST_RUN) | (apart == usual)
    # Some rows of a finer part may lie the usual distance apart, and then have gaps between them.
    if (long_runs := np.bincount(run)[run] >= _SHORTEST_RUN).any():
        regime = apart[np.maximum(latest(long_runs), long_runs.argmax())]
        is_interval &= long_runs | (regime >= apart)
    if (is_odd := is_interval & (HOUR % apart > 0)).any():
        place = int(is_odd.argmax())
        raise UserError(
            f"{channel.when(filled[rows[place]])}: from here the rows are {apart[place] / 60:g} "
            f"minutes apart, and elsewhere {usual // 60}. Delete that part."
        )
    own = apart[np.maximum(latest(is_interval), is_interval.argmax())]
    return own[np.minimum(np.searchsorted(times, sign * instants), len(own) - 1)]


def _given_lengths(lengths: np.ndarray | None, instants: np.ndarray) -> np.ndarray | None:
    """Return the intervals' lengths as the file gives them, or None if its times disagree."""
    if lengths is None or np.isnan(lengths).any():
        return None
    lengths = (np.round(lengths % DAY / 60) * 60).astype(np.int64)
    apart = commonest(np.diff(np.unique(instants)))
    if commonest(lengths) + 60 == apart:  # As in 00:00 to 00:14.
        lengths += 60
    # A range across a change of the clocks is an hour too long or too short.
    is_across = (lengths == 0) | (lengths > HOUR)
    lengths = (lengths - 1) % HOUR + 1
    is_usual = commonest(lengths) == apart and is_across.sum() <= 2 + len(lengths) / 1000
    return lengths if is_usual and not (HOUR % lengths).any() else None


def _guess_stamps(channel: Channel, clock: np.ndarray, step: int, key: str) -> str:
    if clock.min() % DAY == step and clock.max() % DAY == 0:
        raise UserError(
            f"{channel.when(int(clock.argmin()))}: the rows start just after midnight and end on "
            f"it, so a time may mark the end of its interval. Set {key}.stamps to end or start."
        )
    return "start"


def _starts(
    times: RowTimes, stamps: Stamps, filled: np.ndarray, back: np.ndarray, step: int
) -> np.ndarray:
    if stamps.offsets is not None:
        return stamps.clock - stamps.offsets - back
    if not times.zone:
        return stamps.clock - back
    starts = in_utc(stamps.clock - back, times.zone)
    clock, back, days = stamps.clock[filled], back[filled], times.times.days[filled]
    # An interval that ends as the clocks change is stamped by the new clock, or by the old.
    readings = (in_utc(clock, times.zone) - back, in_utc(clock - back, times.zone))
    best = max(readings, key=lambda each: len(np.unique(each)))
    starts[filled] = with_counted_hours(best, days, clock - back - days * DAY, step, times.zone)
    return starts


def _check_grid(
    channel: Channel,
    starts: np.ndarray,
    lengths: np.ndarray,
    filled: np.ndarray,
    span: int,
    step: int,
) -> None:
    own, own_lengths = starts[filled], lengths[filled]
    phase = commonest((own % step)[own_lengths == step])
    if (is_off := (own - phase) % own_lengths != 0).any():
        row = int(filled[is_off.argmax()])
        raise UserError(
            f"{channel.when(row)}: this time is off the others' steps of {lengths[row] // 60} "
            "minutes. Correct the row, or remove it."
        )
    # A register may have rows only in its own hours.
    if span > (20 if channel.is_register else 2) * int(lengths.sum()) + step:
        order = np.argsort(starts)
        row = int(order[np.diff(starts[order]).argmax() + 1])
        raise UserError(
            f"{channel.when(row)}: the longest of the gaps ends here, and over half of the "
            "period is missing. Correct the date, or keep one unbroken period."
        )


def _rows_by_step(
    channel: Channel,
    starts: np.ndarray,
    lengths: np.ndarray,
    filled: np.ndarray,
    step: int,
    config: ReadingConfig,
) -> tuple[np.ndarray, list[str]]:
    """Return each step's row, or -1 if it has none, and a note on duplicates that are left out."""
    times, order = channel.times, filled[:: -1 if config.doubles == "last" else 1]
    counts = lengths[order] // step
    row_of = np.repeat(order, counts)
    within = np.arange(len(row_of)) - np.repeat(np.cumsum(counts) - counts, counts)
    places = starts[row_of] // step + within
    taken, kept = np.unique(places, return_index=True)
    rows = np.full(places.max() + 1, -1)
    rows[taken] = row_of[kept]
    is_double = rows[places] != row_of
    if not (doubled := len(np.unique(row_of[is_double]))):
        return rows, []
    place = np.flatnonzero(is_double)[row_of[is_double].argmin()]
    if doubled > len(filled) / 3:
        raise UserError(
            f"{channel.when(row_of[place])}: most times have several rows. If a column tells "
            f"buildings apart, set {config.key}.building_column to it. If it tells registers "
            f"apart, such as import and export, set {config.key}.register_column."
        )
    if config.doubles == "refuse":
        is_anchored = bool(times.zone) or times.times.offsets is not None
        raise UserError(
            f"{channel.when(row_of[place])}: row {channel.table.lines[rows[places[place]]]} has "
            f"this time too. {settling_advice(is_anchored, config.key, 'doubles')} to first or "
            "last."
        )
    return rows, [f"{channel.path}: left out {doubled} duplicate rows."]
