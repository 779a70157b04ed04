"""Putting a table's rows on a grid of times, through clock changes, duplicate rows and gaps."""

from __future__ import annotations

import math
from collections import Counter
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import groupby
from zoneinfo import ZoneInfo

import numpy as np

from rlyard.system.errors import UserError
from rlyard.system.tables import Table
from rlyard.system.timestamps import DAY, EPOCH, HOUR, Stamps, as_text, read_stamps
from rlyard.tasks.meters.config import ReadingConfig
from rlyard.tasks.meters.time_columns import time_columns

FEWEST_ROWS = 24


@dataclass(frozen=True)
class TimeSeries:
    """A series of consecutive steps. Each array has one value for each step."""

    starts: np.ndarray  # Seconds since 1970: in UTC if `anchored`, and else on the file's clock.
    clock: np.ndarray  # The same on the local clock.
    values: np.ndarray
    anchored: bool
    source: str
    step: int = HOUR  # Seconds.

    def at_step(self, step: int) -> TimeSeries:
        """The means over whole steps of the local clock. A longer step's value is repeated."""
        if step == self.step:
            return self
        part = math.gcd(step, self.step)
        within = np.arange(0, self.step, part)
        starts, clock = ((times[:, None] + within).ravel() for times in (self.starts, self.clock))
        values, parts = np.repeat(self.values, len(within)), step // part
        first = int(np.argmax(clock % step == 0))
        whole = slice(first, first + (len(values) - first) // parts * parts)
        means = values[whole].reshape(-1, parts).mean(axis=1)
        starts, clock = starts[whole][::parts], clock[whole][::parts]
        return TimeSeries(starts, clock, means, self.anchored, self.source, step)

    def during(self, starts: np.ndarray) -> np.ndarray:
        first, apart = divmod(int(starts[0] - self.starts[0]), self.step)
        if apart or first < 0 or first + len(starts) > len(self.starts):
            raise UserError(
                f"{self.source} covers {as_text(self.starts[0])} to {as_text(self.starts[-1])}, "
                f"but the meters {as_text(starts[0])} to {as_text(starts[-1])}"
                f"{' (UTC)' if self.anchored else ''}. Extend it, or cut the meters' rows to match."
            )
        return self.values[first : first + len(starts)]


class Timeline:
    """Maps each row of a table to its place on a regular time grid."""

    def __init__(self, table: Table, config: ReadingConfig, notes: list[str]) -> None:
        self.table, self._config, self._notes = table, config, notes
        if len(table.rows) < FEWEST_ROWS:
            raise UserError(f"{table.path} has only {len(table.rows)} rows of readings.")
        found = time_columns(table, config.time_column, config.key)
        self.columns = found.columns
        stamps = read_stamps(
            table, found.columns, config.date_order, f"{self._config.key}.date_order"
        )
        if found.offset is not None and stamps.offsets is None:
            stamps = stamps._replace(offsets=np.full_like(stamps.clock, found.offset))
        self._anchored = stamps.offsets is not None or config.zone is not None
        self.only_utc = not config.zone and stamps.offsets is not None and not stamps.offsets.any()
        self.step = self._find_step(stamps.clock)
        self.stamps = found.stamps or (
            "end" if stamps.has_hour_24 else config.stamps or self._guess_stamps(stamps)
        )
        starts = self._starts(stamps)
        self._first = int(starts.min())
        self._rows = self._place(starts)
        self._grid = self._first + self.step * np.arange(len(self._rows))
        if config.zone:
            self._offsets = _offsets_at(self._grid, config.zone)
        elif stamps.offsets is not None:
            self._offsets = stamps.offsets[self._rows[_latest(self._rows >= 0)]]
        else:
            self._offsets = np.zeros_like(self._grid)
        self._check_gaps()

    def __str__(self) -> str:
        return f"rows of {self.step // 60} minutes, stamped at their {self.stamps}"

    def in_order(self, readings: np.ndarray) -> np.ndarray:
        """A value for each point of the grid: NaN where it has no row."""
        return np.where(self._rows >= 0, readings[self._rows], np.nan)

    def _where(self, row: int) -> str:
        return self.table.where(self.columns[-1], row)

    def _advice(self, setting: str) -> str:
        key = self._config.key
        if self._anchored:
            return f"Set {key}.{setting}"
        return f"If the clocks changed, set {key}.timezone. Otherwise set {key}.{setting}"

    def _find_step(self, clock: np.ndarray) -> int:
        times, rows = np.unique(clock, return_index=True)
        steps = Counter(apart := np.diff(times).tolist())
        step = steps.most_common(1)[0][0] if steps else 0
        if not step or HOUR % step:
            raise UserError(
                f"{self._where(1)}: the rows are {step / 60:g} minutes apart, but should be an "
                "hour, or an even part of one such as 15 or 30 minutes."
            )
        place = 0
        for other, run in groupby(apart):
            if (length := len(list(run))) >= 12 and other != step:
                raise UserError(
                    f"{self._where(rows[place])}: from here the rows are {other / 60:g} minutes "
                    f"apart, and elsewhere {step // 60}. Keep one part, or give both the same step."
                )
            place += length
        return step

    def _guess_stamps(self, stamps: Stamps) -> str:
        first, last = stamps.clock.argmin(), stamps.clock.argmax()
        if stamps.clock[first] % DAY == self.step and stamps.clock[last] % DAY == 0:
            raise UserError(
                f"{self._where(int(first))}: the rows start just after midnight and end on it, so "
                f"a time may mark the end of its interval. "
                f"Set {self._config.key}.stamps to end or start."
            )
        return "start"

    def _starts(self, stamps: Stamps) -> np.ndarray:
        back, zone = self.step * (self.stamps == "end"), self._config.zone
        if stamps.offsets is not None:
            return stamps.clock - stamps.offsets - back
        if not zone:
            return stamps.clock - back
        # An interval that ends as the clocks change is stamped by the new clock, or by the old.
        readings = (_in_utc(stamps.clock, zone) - back, _in_utc(stamps.clock - back, zone))
        return max(readings, key=lambda starts: len(np.unique(starts)))

    def _place(self, starts: np.ndarray) -> np.ndarray:
        """The row at each point of the grid, or -1."""
        usual = Counter((starts % self.step).tolist()).most_common(1)[0][0]
        if (off_grid := starts % self.step != usual).any():
            row = int(off_grid.argmax())
            raise UserError(
                f"{self._where(row)}: this time is off the others' steps of {self.step // 60} "
                "minutes. Correct the row, or remove it."
            )
        places = (starts - self._first) // self.step
        if places.max() > 2 * len(places):
            order = np.argsort(places)
            row = int(order[np.diff(places[order]).argmax() + 1])
            raise UserError(
                f"{self._where(row)}: the longest of the gaps ends here, and over half of the "
                "period is missing. Correct the date, or keep one unbroken period."
            )
        order = np.arange(len(places))[:: -1 if self._config.doubles == "last" else 1]
        taken, kept = np.unique(places[order], return_index=True)
        rows = np.full(places.max() + 1, -1)
        rows[taken] = order[kept]
        if doubled := len(places) - len(taken):
            row = int(np.setdiff1d(order, rows)[0])
            if doubled > len(taken) / 2:
                raise UserError(
                    f"{self._where(row)}: most times have several rows. If those are different "
                    f"buildings, set {self._config.key}.building_column."
                )
            if self._config.doubles == "refuse":
                fixed = " If this meter ignores clock changes, give a timezone such as Etc/GMT-1."
                raise UserError(
                    f"{self._where(row)}: row {self.table.lines[rows[places[row]]]} has this time "
                    f"too. {self._advice('doubles')} to first or "
                    f"last.{fixed if self._config.zone else ''}"
                )
            self._notes.append(f"{self.table.path}: left out {doubled} duplicate rows.")
        return rows

    def _check_gaps(self) -> None:
        if self._config.gaps == "refuse" and (self._rows < 0).any():
            place = int((self._rows < 0).argmax())
            missing = int(np.argmax(self._rows[place:] >= 0))
            since = as_text(self._grid[place] + self._offsets[place])
            raise UserError(
                f"{self._where(self._rows[place + missing])}: {missing * self.step // 60} minutes "
                f"are missing before this, from {since}. "
                f"{self._advice('gaps')} to day_before or zero."
            )

    def readings(self, column: int) -> np.ndarray:
        """A value for each row. A blank is NaN, if gaps are to be filled."""
        values = self.table.numbers(column, allow_blank=True)
        blank, refuses_gaps = np.isnan(values), self._config.gaps == "refuse"
        if blank.any() and (refuses_gaps or blank.mean() > 0.9):
            where = self.table.where(column, int(blank.argmax()))
            option = (
                f", or set {self._config.key}.gaps to day_before or zero" if refuses_gaps else ""
            )
            raise UserError(f"{where}: no value. Fill it in{option}.")
        return values

    def series(self, column: int, readings: np.ndarray, is_energy: bool = False) -> TimeSeries:
        """Means over steps of the local clock. Only gaps in energy may be filled with zeros."""
        values = self.in_order(readings)
        source = f"{self.table.path}, column '{self.table.header[column]}'"
        if gaps := np.flatnonzero(np.isnan(values)).tolist():
            zero, day = is_energy and self._config.gaps == "zero", DAY // self.step
            if not (is_energy or gaps[0]):
                where = self.table.where(column, self._rows[0])
                raise UserError(f"{where}: no value, and none before it. Fill it in.")
            latest = np.nan_to_num(values[_latest(~np.isnan(values))])
            for place in gaps:  # Never from later rows, which a controller must not see.
                values[place] = (
                    0 if zero else values[place - day] if place >= day else latest[place]
                )
            way = "with zeros" if zero else "from the day before"
            self._notes.append(f"{source}: filled {len(gaps)} gaps {way}.")
        multiples = range(self.step, HOUR + 1, self.step)
        step = next(s for s in multiples if s >= self._config.shortest_step and HOUR % s == 0)
        clock, rows = self._grid + self._offsets, step // self.step
        first = int(np.argmax(clock % step < self.step))
        whole = slice(first, first + (len(values) - first) // rows * rows)
        # Some hourly series are stamped at half past, which a task of whole hours ignores.
        late = clock[first] % step
        if late and (is_energy or self._config.shortest_step < HOUR):
            raise UserError(f"{self._where(0)}: the intervals must start on the hour.")
        means = values[whole].reshape(-1, rows).mean(axis=1)
        if len(means) * step < 2 * HOUR:
            raise UserError(f"{self.table.path} covers less than two whole hours.")
        starts, clock = (times[whole][::rows] - late for times in (self._grid, clock))
        return TimeSeries(starts, clock, means, self._anchored, source, step)

    hourly = series  # Its name in release 0.1.


def _latest(present: np.ndarray) -> np.ndarray:
    """For each index, the last index up to it where `present` is true, or 0 if there is none."""
    return np.maximum.accumulate(np.where(present, np.arange(len(present)), 0))


def _in_utc(clock: np.ndarray, zone: ZoneInfo) -> np.ndarray:
    """Convert local times to UTC.

    In the hour that repeats in autumn, a time's second row is taken as the later instant.
    """
    times, seen = clock.tolist(), set()
    newest_first = times[0] > times[-1]
    instants = []
    for seconds in reversed(times) if newest_first else times:
        local = (EPOCH + timedelta(seconds=seconds)).replace(tzinfo=zone, fold=seconds in seen)
        instants.append(int(local.timestamp()))
        seen.add(seconds)
    return np.array(instants[::-1] if newest_first else instants)


def _offsets_at(instants: np.ndarray, zone: ZoneInfo) -> np.ndarray:
    local = (datetime.fromtimestamp(each, UTC).astimezone(zone) for each in instants.tolist())
    return np.array([int((each.utcoffset() or timedelta()).total_seconds()) for each in local])
