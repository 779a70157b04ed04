"""Reading one file of meter readings into each building's load and PV, in kW."""

from __future__ import annotations

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from rlyard.system.cells import visible_text
from rlyard.system.errors import UserError
from rlyard.system.tables import Table, plain_name
from rlyard.tasks.meters import headers
from rlyard.tasks.meters.config import ReadingConfig
from rlyard.tasks.meters.meter_tables import open_export
from rlyard.tasks.meters.timeline import FEWEST_ROWS, Timeline, TimeSeries

# With no unit given, a mean above this may be a home's Wh, so kWh is not assumed.
_MOST_ASSUMED_KWH = 50
_MOST_KW = 1e9
Column = tuple[str, str, int]  # A building's name, `load` or `pv`, and the column's index.


@dataclass
class Readings:
    """All that has been read so far."""

    names: dict[str, str] = field(default_factory=dict)  # Of buildings, by their plain names.
    # By (plain name, load or pv).
    energy: dict[tuple[str, str], TimeSeries] = field(default_factory=dict)
    # Keys of `energy` whose column was named in params.
    named: set[tuple[str, str]] = field(default_factory=set)
    notes: list[str] = field(default_factory=list)  # What was assumed, filled in or left out.
    only_utc: Path | None = None  # A file whose times are in UTC, with no local time zone known.


def read_meters(path: Path, config: ReadingConfig, into: Readings) -> None:
    """Read one export into `into`. It may hold one building, or several by column or by row."""
    table = open_export(path, config)
    given = (header for b in config.buildings.values() for header in (b.load, b.pv) if header)
    owners = headers.column_named(table, config.building_column) if config.building_column else None
    if owners is None:
        owners = headers.owner_column(table, {headers.column_named(table, h) for h in given})
    rows = {"": list(range(len(table.rows)))} if owners is None else _by_building(table, owners)
    used = {owners}
    for owner, own in (rows or {"": []}).items():
        timeline = Timeline(table.only(own), config, into.notes)
        into.only_utc = path if timeline.only_utc else into.only_utc
        default, taken = owner or path.stem, {owners, *timeline.columns}
        named = _named_columns(table, config, default, bool(owner))
        into.named |= {(plain_name(name), quantity) for name, quantity, _ in named}
        for name, quantity, column in named + _found_columns(table, default, named, taken, config):
            _add_energy(timeline, column, name, quantity, config, into)
            used |= {column, *taken}
    if others := [h for i, h in enumerate(table.header) if h and i not in used]:
        into.notes.append(f"{path}: not read as load or PV: {', '.join(others)}.")


def _by_building(table: Table, column: int) -> dict[str, list[int]]:
    """Each building's rows, under its commonest spelling. Case and white space don't count."""
    cells, groups = list(table.cells(column)), defaultdict(list)
    for row, cell in enumerate(cells):
        groups[visible_text(cell).casefold()].append(row)
    found = {}
    for key, rows in groups.items():
        name = Counter(cells[row].strip() for row in rows).most_common(1)[0][0] if key else ""
        if len(rows) < FEWEST_ROWS and len(groups) > 1:
            raise UserError(
                f"{table.where(column, rows[0])}: the building {name[:40]!r} has too few rows "
                f"({len(rows)}). Correct its name, or delete them."
            )
        found[name] = rows
    return found


def _named_columns(
    table: Table, config: ReadingConfig, default: str, is_owned: bool
) -> list[Column]:
    own = {n: each for n, each in config.buildings.items() if plain_name(n) == plain_name(default)}
    return [
        (name, quantity, column)
        for name, each in (own if own or is_owned else config.buildings).items()
        for quantity, header in (("load", each.load), ("pv", each.pv))
        if header and (column := headers.column_named(table, header)) is not None
    ]


def _found_columns(
    table: Table, default: str, named: list[Column], taken: set[int | None], config: ReadingConfig
) -> list[Column]:
    """Find load and PV columns by their headers.

    Once params name a load in a file, they must name all of its loads.
    """
    taken = taken | {column for *_, column in named}
    free = {
        c: h for c, h in enumerate(table.header) if h and c not in taken and not headers.is_time(h)
    }
    settled = {quantity for _, quantity, _ in named}
    found = [
        (headers.owner_of(header), quantity, column)
        for column, header in free.items()
        if (quantity := headers.quantity_of(header)) in {"load", "pv"} - settled and quantity
    ]
    if not (named or found or headers.is_not_a_building(default)):  # A lone column such as `kWh`.
        bare = [c for c, h in free.items() if headers.unit_of(h) and not headers.owner_of(h)]
        found = [(default, "load", column) for column in bare if len(bare) == 1]
    advice = f"Give the right one in {config.key}.buildings.{default}.load."
    if not (named or found):
        listed = ", ".join(free.values()) or "these"
        raise UserError(
            f"{table.path}: no header among {listed} says load or consumption. {advice}"
        )
    loads = [each for each in (*named, *found) if each[1] == "load"]
    if len(loads) <= 1:  # One building, whatever its headers say.
        return [(named[0][0] if named else default, *each[1:]) for each in found]
    unnamed = [column for name, _, column in found if not name]
    if unnamed:
        raise UserError(
            f"{table.path}: '{table.header[unnamed[0]]}' names no building, but the file has "
            f"{len(loads)} loads. {advice}"
        )
    return found


def _unit(timeline: Timeline, column: int, values: np.ndarray, config: ReadingConfig) -> str:
    """A column's unit: from its header, or else a column of units, or else params."""
    table = timeline.table
    listed = (headers.column_named(table, name) for name in ("unit", "units", "uom"))
    cells = {headers.unit_of(row[c]) for c in listed if c is not None for row in table.rows}
    if len(cells) > 1:
        raise UserError(f"{table.path}: its rows have different units. Keep those of one.")
    if unit := headers.unit_of(table.header[column]) or next(iter(cells), None) or config.unit:
        return unit.lower()
    if timeline.step < 3600:
        doubt = f"kW or kWh, which differ in rows of {timeline.step // 60} minutes"
    elif np.nanmean(np.abs(values)) > _MOST_ASSUMED_KWH:
        doubt = "kWh or Wh"
    else:
        return "kwh"
    raise UserError(
        f"{table.where(column, 0)}: the header doesn't say if this is {doubt}. "
        f"Set {config.key}.unit."
    )


def _add_energy(
    timeline: Timeline, column: int, name: str, quantity: str, config: ReadingConfig, into: Readings
) -> None:
    table, values = timeline.table, timeline.readings(column)
    if (too_large := np.abs(values) > _MOST_KW).any():
        row = int(too_large.argmax())
        raise UserError(f"{table.where(column, row)}: {values[row]:g} is too large for a reading.")
    in_order = timeline.in_order(values)
    changes = np.sign(np.diff(in_order[~np.isnan(in_order)]))
    if np.count_nonzero(changes) > 24 and abs(changes.sum()) > 0.75 * np.count_nonzero(changes):
        raise UserError(
            f"{table.where(column, 0)}: this looks like a meter's running total. Give the "
            "difference between each reading and the next."
        )
    unit = _unit(timeline, column, values, config)
    if quantity == "pv" and np.nansum(values) < 0:
        values = -values
        into.notes.append(f"{table.path}: '{table.header[column]}' counts generation as negative.")
    if config.negatives == "refuse" and (values < 0).any():
        row = int((values < 0).argmax())
        raise UserError(
            f"{table.where(column, row)}: this is a negative {quantity} of {-values[row]:g}. If "
            f"that is right (an export, or an inverter's own use), set {config.key}.negatives "
            "to keep."
        )
    size, is_power = headers.ENERGY_UNITS[unit]
    kilowatts = values * size * (1 if is_power else 3600 // timeline.step)
    series, key = timeline.series(column, kilowatts, is_energy=True), (plain_name(name), quantity)
    if key in into.energy:
        raise UserError(
            f"{series.source} and {into.energy[key].source} both give the {quantity} of {name}. "
            f"Join them, or name one header in {config.key}.buildings.{name}.{quantity}."
        )
    into.names.setdefault(key[0], name)
    into.energy[key] = series
    into.notes.append(
        f"{name}, {quantity}: {series.values.mean() * 24:.1f} kWh a day, from "
        f"'{table.header[column]}' as {unit.replace('w', 'W').replace('m', 'M')} in {timeline}."
    )
