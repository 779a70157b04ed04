"""Release 0.1's functions for meter exports, on today's reader."""

from __future__ import annotations

import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from rlyard.system.cells import visible_text
from rlyard.system.tables import Table
from rlyard.tasks.meters.channels import Channel
from rlyard.tasks.meters.config import ReadingConfig
from rlyard.tasks.meters.exports import Readings, read_exports
from rlyard.tasks.meters.gaps import at_task_step, without_gaps
from rlyard.tasks.meters.headers import words
from rlyard.tasks.meters.layouts.blocks import open_tables
from rlyard.tasks.meters.series import TimeSeries
from rlyard.tasks.meters.time_columns import row_times, time_columns
from rlyard.tasks.meters.timeline import Placed, place_intervals
from rlyard.tasks.meters.vocabulary import building_in, role_of

Hourly, owner_of = TimeSeries, building_in
_OWNERS = {"building", "home", "house", "household", "site", "meter", "customer", "id", "name"}


def open_export(path: Path, config: ReadingConfig) -> Table:
    return open_tables(path, config)[0].within_header()


def read_meters(path: Path, config: ReadingConfig, into: Readings) -> None:
    read = read_exports([path], config)
    into.names |= read.names
    into.energy |= {key: s for key, s in read.energy.items() if key[1] == "load" or s.values.any()}
    into.named |= read.named
    into.notes += read.notes
    into.only_utc = read.only_utc or into.only_utc


def is_not_a_building(name: str) -> bool:
    return all(word == "in" or role_of(word) in ("pv", "export") for word in words(name))


def owner_column(table: Table, others: set[int | None]) -> int | None:
    counts = {}
    for column, header in enumerate(table.header):
        if header and column not in others and {*words(header)} - {"number"} <= _OWNERS:
            cells = {visible_text(cell).casefold() for cell in table.cells(column)}
            has_fraction = any(re.fullmatch(r"\d*[.,]\d+(e[+-]\d+)?", cell) for cell in cells)
            if len(cells) * 24 <= len(table.rows) and not has_fraction:
                counts[column] = len(cells)
    return max(counts, key=counts.__getitem__, default=None)


class Timeline:
    """Maps each row of a table to its place on a regular time grid."""

    def __init__(self, table: Table, config: ReadingConfig, notes: list[str]) -> None:
        found = time_columns(table, config.time_column, config.key)
        self.table, self.columns, self._config, self._notes = table, found.columns, config, notes
        self._times = row_times(table, found, config)
        placed = self._place(found.columns[-1], np.ones(len(table.rows)))
        self.step, self.only_utc, self._how = placed.series.step, placed.only_utc, placed.how
        self.stamps = placed.how.rpartition(" ")[2]
        notes += placed.notes

    def __str__(self) -> str:
        return self._how

    def _place(self, column: int, readings: np.ndarray) -> Placed:
        header, cells = self.table.header[column], [[repr(each)] for each in readings.tolist()]
        own = replace(self.table, header=[header], rows=cells, delimiter=",")
        channel = Channel(header, header, own, 0, self._times)
        return place_intervals(channel, self._config, False, channel.values)

    def in_order(self, readings: np.ndarray) -> np.ndarray:
        return self._place(self.columns[-1], readings).series.values

    def readings(self, column: int) -> np.ndarray:
        return self.table.numbers(column, allow_blank=self._config.gaps != "refuse")

    def hourly(self, column: int, readings: np.ndarray, is_energy: bool = False) -> TimeSeries:
        placed = self._place(column, readings)
        series = without_gaps(placed.series, [placed], self._config, self._notes, is_energy)
        return at_task_step(series, series.step, self._config.shortest_step, is_energy)
