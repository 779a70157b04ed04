"""Joining the rows of one series' files, so that what overlaps counts once."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pyarrow as pa

from rlyard.readers.meters.channels import Channel
from rlyard.readers.meters.clocks import in_utc, offsets_at
from rlyard.readers.meters.config import ReadingConfig
from rlyard.readers.meters.headers import ENERGY_UNITS
from rlyard.readers.meters.samples import is_uneven
from rlyard.readers.meters.several_files.clocks import on_one_clock
from rlyard.readers.meters.several_files.pieces import step_of
from rlyard.readers.meters.several_files.readings import in_one_unit
from rlyard.readers.meters.time_columns import RowTimes
from rlyard.readers.tables import Rows, Table
from rlyard.readers.timestamps import Times, to_stamps
from rlyard.system.durations import DAY, HOUR
from rlyard.system.errors import UserError


@dataclass(frozen=True, eq=False)
class JoinedChannel(Channel):
    """A series whose rows come from several files."""

    files: Sequence[Path] = ()  # One for each row.
    fault: UserError | None = None  # Raised once the values are needed, as a single file's is.
    repeated: int = 0  # The rows that were left out, since another file has them too,
    overruled: int = 0  # and how many of those `doubles` decided.

    @cached_property
    def values(self) -> np.ndarray:
        if self.fault:
            raise self.fault
        return np.asarray(self.table.columns[self.column])

    def file_of(self, row: int) -> Path:
        return self.files[row]


@dataclass
class FileRows:
    """One file's rows of the series, oldest first."""

    channel: Channel
    times: RowTimes
    values: np.ndarray
    rows: np.ndarray  # Their places in the channel.

    def keep(self, rows: np.ndarray) -> None:
        self.times, self.values = self.times.only(rows), self.values[rows]
        self.rows = self.rows[rows]

    @property
    def instants(self) -> np.ndarray:
        clock, offsets = self.times.clock, self.times.times.offsets
        # Some files end a day with 00:00 under that day's own date.
        clock = clock + DAY * (to_stamps(self.times.times).clock - clock > DAY / 2)
        return clock if offsets is None else clock - offsets


def join(channels: Sequence[Channel], path: Path, config: ReadingConfig) -> JoinedChannel:
    """Join one series' channels, which are in the order of their periods, under `path`."""
    # The header that says the most, and that most files have, stands for all.
    counts = Counter(channel.name for channel in channels)
    model = max(channels, key=lambda each: (bool(each.role), bool(each.unit), counts[each.name]))
    unit = model.unit or next((each.unit for each in channels if each.unit), None)
    fault = None
    try:
        values = in_one_unit(channels, unit, config)
    except UserError as error:
        fault, values = error, [np.full(len(each.times.clock), np.nan) for each in channels]
    stretches = []
    for channel, times, own in zip(channels, on_one_clock(channels, config), values, strict=True):
        stretches.append(stretch := FileRows(channel, times, own, np.arange(len(own))))
        if times.clock[0] > times.clock[-1]:
            stretch.keep(stretch.rows[::-1])
    overlaps = Overlaps(config, is_power=bool(unit and ENERGY_UNITS[unit][1]))
    overlaps.trim_other_steps(stretches)
    stretches = [each for each in stretches if len(each.rows)]
    kept = overlaps.rows_to_keep(stretches)

    def column(parts: Sequence[np.ndarray | None]) -> np.ndarray | None:
        known = [each for each in parts if each is not None]
        return np.concatenate(known)[kept] if len(known) == len(parts) else None

    days, seconds = (np.concatenate([e.times.times[i] for e in stretches])[kept] for i in (0, 1))
    times = replace(
        stretches[0].times,
        times=Times(days, seconds, column([each.times.times.offsets for each in stretches])),
        lengths=column([each.times.lengths for each in stretches]),
    )
    lines = column([np.asarray(each.channel.table.lines)[each.rows] for each in stretches])
    numbers = Rows([pa.array(column([each.values for each in stretches]))])
    paths = np.array([each.channel.path for each in stretches], dtype=object)
    spellings = dict.fromkeys(text for each in channels for text in (each.name, *each.aliases))
    return replace(
        JoinedChannel(**{each.name: getattr(model, each.name) for each in fields(Channel)}),
        table=Table(path, [model.table.header[model.column]], numbers, lines, ","),
        column=0,
        times=times,
        unit=unit,
        aliases=tuple(spellings),
        files=np.repeat(paths, [len(each.rows) for each in stretches])[kept].tolist(),
        fault=fault or overlaps.conflict,
        repeated=sum(map(len, values)) - len(kept),
        overruled=overlaps.overruled,
    )


@dataclass
class Overlaps:
    """Decides which file's row counts, where several files cover one time."""

    config: ReadingConfig
    is_power: bool
    conflict: UserError | None = None  # The first that `doubles` would have to settle.
    overruled: int = 0

    def _disagree(self, count: int, where: str, other: str) -> None:
        self.overruled += count
        if self.config.doubles == "refuse" and not self.conflict:
            self.conflict = UserError(
                f"{where} and {other} give different readings for one time ({count:,} in all). If "
                f"one file corrects the other, set {self.config.key}.doubles to first or last, "
                "for the file that starts first or last. If they are of two meters, put each "
                "meter's files in a folder of its own."
            )

    def trim_other_steps(self, stretches: Sequence[FileRows]) -> None:
        """Keep only one file's rows where files of different steps overlap.

        If their amounts agree, the rows with the shorter step are kept.
        """
        furthest = stretches[0]
        for later in stretches[1:]:
            if later.instants[0] <= furthest.instants[-1] + HOUR:
                self._trim(furthest, later)
            if len(later.rows) and (
                not len(furthest.rows) or later.instants[-1] >= furthest.instants[-1]
            ):
                furthest = later

    def _trim(self, earlier: FileRows, later: FileRows) -> None:
        fine, coarse = pair = sorted((earlier, later), key=lambda each: step_of(each.instants))
        short, long = steps = [step_of(each.instants) for each in pair]
        if short == long or any(_are_moments(each) for each in pair):
            return
        stamps = earlier.times.stamps or self.config.stamps
        are_ends = stamps == "end" if stamps else fine.times.clock[0] % DAY == short
        fine_starts, starts = (e.instants - s * are_ends for e, s in zip(pair, steps, strict=True))
        within = starts[np.maximum(np.searchsorted(starts, fine_starts, side="right") - 1, 0)]
        is_shared = (fine_starts >= within) & (fine_starts < within + long)
        is_known = is_shared & ~np.isnan(fine.values)
        found, counts = np.unique(within[is_known], return_counts=True)
        is_covered = np.isin(starts, found[counts * short >= long])
        is_compared = np.isin(within, starts[is_covered]) & is_known
        amounts = fine.values[is_compared].sum() * (short / long if self.is_power else 1)
        if not np.isclose(amounts, np.nansum(coarse.values[is_covered]), rtol=0.01):
            where = coarse.channel.where(coarse.rows[is_covered.argmax()])
            self._disagree(int(is_covered.sum()), where, str(fine.channel.path))
            if (coarse is earlier) == (self.config.doubles == "first"):
                is_covered[:] = False
        fine.keep(np.flatnonzero(~is_shared | np.isin(within, starts[is_covered])))
        coarse.keep(np.flatnonzero(~is_covered))

    def rows_to_keep(self, stretches: Sequence[FileRows]) -> np.ndarray:
        """Return the rows that count, as places among all stretches' rows, in the order of time."""
        own_instants = [each.instants for each in stretches]
        instants, values = np.concatenate(own_instants), np.hstack([e.values for e in stretches])
        file = np.repeat(np.arange(len(stretches)), list(map(len, own_instants)))
        # A file has an hour twice when the clocks go back. Those rows are not each other's doubles.
        turn = np.concatenate(list(map(_turns, stretches)))
        turn = _with_split_hour(instants, turn, stretches[0].times)
        is_unfinished = np.concatenate([_is_unfinished(each.values) for each in stretches])
        rank = -file if self.config.doubles == "last" else file
        order = np.lexsort((turn, instants))
        is_new = np.r_[True, (np.diff(instants[order]) != 0) | (np.diff(turn[order]) != 0)]
        slot = np.empty(len(order), dtype=int)
        slot[order] = np.cumsum(is_new) - 1
        sizes, most = np.abs(np.nan_to_num(values)), np.zeros(is_new.sum())
        np.maximum.at(most, slot, sizes)
        is_superseded = is_unfinished & (sizes < most[slot])
        if self.is_power or (values < 0).any():  # The mean or net of a part may be the larger.
            is_superseded = is_unfinished & (np.bincount(slot, ~is_unfinished)[slot] > 0)
        rounding = np.array([_rounding(each.values) for each in stretches])[file]
        for _ in range(2):
            kept = np.lexsort((rank, is_superseded, np.isnan(values), slot))[is_new]
            winner = kept[slot]
            tolerance = np.minimum(np.maximum(rounding, rounding[winner]), 0.02 * sizes.mean())
            differs = (np.abs(values - values[winner]) > tolerance + 1e-9 * sizes) & ~is_superseded
            # A file that differs in other rows too is no mere early download.
            is_superseded &= ~np.isin(file, np.r_[file[differs], file[winner[differs]]])
        if differs.any():
            rows, place = np.concatenate([each.rows for each in stretches]), int(differs.argmax())
            one, other = (stretches[file[i]].channel.where(rows[i]) for i in (winner[place], place))
            self._disagree(int(differs.sum()), one, other)
        # Each file's rows stay in their own order, which tells the two turns of an hour apart.
        reached = np.concatenate([np.maximum.accumulate(each) for each in own_instants])
        return kept[np.lexsort((kept, reached[kept]))]


def _are_moments(stretch: FileRows) -> bool:
    """Return whether the rows are running totals or samples, which mix at any distance apart."""
    changes = np.diff(stretch.values[~np.isnan(stretch.values)])
    return bool((changes >= 0).all() and changes.any()) or is_uneven(stretch.channel)


def _turns(stretch: FileRows) -> np.ndarray:
    """Return, for each row, the number of earlier rows with its time.

    A day's 25th hour gets a negative number, since it is not the next day's first.
    """
    instants, seconds = stretch.instants, stretch.times.times.seconds
    is_extra = seconds >= DAY if stretch.times.stamps == "start" else seconds > DAY + 60
    order = np.argsort(instants, kind="stable")
    turns = np.empty(len(order), dtype=int)
    turns[order] = np.arange(len(order)) - np.searchsorted(instants[order], instants[order])
    return np.where(is_extra, -1 - turns, turns)


def _with_split_hour(instants: np.ndarray, turns: np.ndarray, times: RowTimes) -> np.ndarray:
    """Return the turns, corrected where one file ends within the hour that the clocks repeat."""
    if not times.zone or times.times.offsets is not None:
        return turns
    first_turn = in_utc(np.unique(instants), times.zone)
    goes_back = offsets_at(first_turn + HOUR, times.zone) < offsets_at(first_turn, times.zone)
    turns = turns.copy()
    for time in np.unique(instants)[goes_back]:
        rows = np.flatnonzero(instants == time)
        if len(rows) == 2 and not turns[rows].any():
            turns[rows[1]] = 1
    return turns


def _is_unfinished(values: np.ndarray) -> np.ndarray:
    """Return a mask of the rows that another file may hold in a more complete form.

    Those are the rows from the last reading on, since a download may end within an interval and pad
    with zeros, and the first row of a running total that each file counts from zero.
    """
    running = np.flatnonzero(np.nan_to_num(values))
    is_unfinished = np.arange(len(values)) >= (running[-1] if len(running) else 0)
    is_unfinished[0] |= values[0] == 0 and bool((np.diff(values) >= 0).all())
    return is_unfinished


def _rounding(values: np.ndarray) -> float:
    """Return how far a value may be out, given the decimals that its file has."""
    known = values[~np.isnan(values)]
    exact = (d for d in range(7) if np.abs(np.round(known, d) - known).max(initial=0) < 1e-9)
    return 0.5 * 10.0 ** -next(exact, 7)
