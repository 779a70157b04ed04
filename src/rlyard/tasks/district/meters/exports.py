"""Reading one file of meter readings, prices, carbon intensities or weather into hours."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from rlyard.system.errors import UserError
from rlyard.system.tables import Table, plain_name, read_table
from rlyard.tasks.district.meters import headers
from rlyard.tasks.district.meters.config import KEY, MetersConfig
from rlyard.tasks.district.meters.timeline import Hourly, Timeline

_TOTALS = {"total", "totals", "sum", "summe", "gesamt", "grand_total"}
_MOST_CARBON = 3.0  # kg for a kWh. Lignite is near 1.2.


@dataclass
class Readings:
    """All that has been read so far."""

    names: dict[str, str] = field(default_factory=dict)  # Of buildings, by their plain names.
    energy: dict[tuple[str, str], Hourly] = field(default_factory=dict)  # By that and load or pv.
    shared: dict[str, Hourly] = field(default_factory=dict)  # The tariff, carbon and weather.
    notes: list[str] = field(default_factory=list)  # What was assumed, filled in or left out.
    only_utc: Path | None = None  # A file of meters that says nothing of the local clock.


def _open(path: Path, config: MetersConfig) -> Table:
    named = [config.time_column, *(h for b in config.buildings.values() for h in (b.load, b.pv))]
    plain = {plain_name(name) for name in named if name}
    table = read_table(
        path,
        lambda cell: plain_name(cell) in plain or (len(cell) < 80 and headers.is_known(cell)),
        f"a time, such as 'timestamp', and a quantity, such as 'load (kWh)' ({KEY}.time_column "
        "names another)",
        sheet=(config.sheet, f"{KEY}.sheet"),
    )
    rows = range(len(table.rows))
    if rows and not any(map(str.isdigit, "".join(table.rows[0]))):  # Units, under the header.
        pairs = zip(table.header, table.rows[0], strict=True)
        joined = [f"{name} {unit}" if headers.unit_of(unit) else name for name, unit in pairs]
        table, rows = replace(table, header=joined), rows[1:]
    if rows and _TOTALS & set(map(plain_name, table.rows[-1])):
        rows = rows[:-1]
    return table.only(rows)


def read_meters(path: Path, config: MetersConfig, into: Readings) -> None:
    """A file has one building, or columns for each, or rows for each."""
    table = _open(path, config)
    owners = headers.owner_column(table)
    rows = defaultdict(list)
    for index, row in enumerate(table.rows):
        rows["" if owners is None else row[owners].strip()].append(index)
    used = {owners}
    for owner, own in (rows or {"": []}).items():
        timeline = Timeline(table.only(own), config, into.notes)
        into.only_utc = path if timeline.only_utc else into.only_utc
        used |= {*timeline.columns}
        columns = list(_energy_columns(table, config, owner or path.stem, bool(owner), used))
        for name, quantity, column in columns:
            _add_energy(timeline, column, name, quantity, config, into)
        used |= _add_shared(timeline, config, into, taken=used | {c for *_, c in columns})
    used |= {column for *_, column in columns}
    if others := [h for i, h in enumerate(table.header) if h and i not in used]:
        into.notes.append(f"{path}: left out the columns {', '.join(others)}.")


def _energy_columns(
    table: Table, config: MetersConfig, default: str, is_owned: bool, used: set[int | None]
) -> Iterator[tuple[str, str, int]]:
    """Each building's name, with `load` or `pv` and its column."""
    entries = {
        name: each
        for name, each in config.buildings.items()
        if plain_name(name) == plain_name(default)
    }
    named = [
        (name, quantity, column)
        for name, each in (entries if entries or is_owned else config.buildings).items()
        for quantity, header in (("load", each.load), ("pv", each.pv))
        if header and (column := headers.column_named(table, header)) is not None
    ]
    free = {
        column: header
        for column, header in enumerate(table.header)
        if header and column not in used | {c for *_, c in named} and not headers.is_time(header)
    }
    found = [
        (headers.owner_of(header), quantity, column)
        for column, header in free.items()
        if (quantity := headers.quantity_of(header)) in ("load", "pv")
    ]
    loads = [each for each in (*named, *found) if each[1] == "load"]
    if len(loads) <= 1 and len(found) - len(loads) <= 1:  # One building, whatever its headers say.
        found = [(named[0][0] if named else default, *each[1:]) for each in found]
    if not (named or found):  # A lone column such as `kWh` can only be the load.
        bare = [c for c, h in free.items() if headers.unit_of(h) and not headers.owner_of(h)]
        found = [(default, "load", column) for column in bare if len(bare) == 1]
    if not (named or found):
        raise UserError(
            f"{table.path}: no header among {', '.join(free.values()) or 'these'} says load or "
            f"consumption. Give the right one in {KEY}.buildings.{default}.load."
        )
    settled = {(plain_name(name), quantity) for name, quantity, _ in named}
    yield from named
    for name, quantity, column in found:
        if (plain_name(name or default), quantity) not in settled:
            yield name or default, quantity, column


def _add_energy(
    timeline: Timeline, column: int, name: str, quantity: str, config: MetersConfig, into: Readings
) -> None:
    table, values = timeline.table, timeline.readings(column)
    said = headers.unit_of(table.header[column])
    if not (said or config.unit or timeline.step == 3600):
        raise UserError(
            f"{table.where(column, 0)}: the header doesn't say if this is kW or kWh, which differ "
            f"in rows of {timeline.step // 60} minutes. Set {KEY}.unit."
        )
    unit = said or (config.unit or "kWh").lower()
    size, is_power = headers.ENERGY_UNITS[unit]
    rises = np.diff(values[~np.isnan(values)])
    if np.count_nonzero(rises) > 24 and (rises.min() >= 0 or rises.max() <= 0):
        raise UserError(
            f"{table.where(column, 0)}: this is a meter's running total. Give the difference "
            "between each reading and the next."
        )
    if quantity == "pv" and np.nanmax(values) <= 0 > np.nanmin(values):
        values = -values
        into.notes.append(f"{table.path}: '{table.header[column]}' counts generation as negative.")
    for row in np.flatnonzero(values < 0)[:1] if config.negatives == "refuse" else ():
        raise UserError(
            f"{table.where(column, row)}: {values[row]:g} is negative. If that is right (an "
            f"export, or an inverter's own use), set {KEY}.negatives to keep."
        )
    kilowatts = values * size * (1 if is_power else 3600 // timeline.step)
    hourly, key = timeline.hourly(column, kilowatts, is_energy=True), (plain_name(name), quantity)
    if key in into.energy:
        raise UserError(
            f"{hourly.source} and {into.energy[key].source} both give the {quantity} of {name}. "
            f"Join the files, or name one header in {KEY}.buildings.{name}.{quantity}."
        )
    into.names.setdefault(key[0], name)
    into.energy[key] = hourly
    into.notes.append(
        f"{name}, {quantity}: {hourly.values.mean() * 24:.1f} kWh a day, from "
        f"'{table.header[column]}' as {unit.replace('w', 'W').replace('m', 'M')} in rows of "
        f"{timeline.step // 60} minutes, stamped at their {timeline.stamps}."
    )


def _add_shared(
    timeline: Timeline, config: MetersConfig, into: Readings, taken: set[int | None]
) -> set[int]:
    """Prices, carbon and weather beside the meters count, unless params give others."""
    used = set()
    for column, header in enumerate(timeline.table.header):
        quantity = headers.quantity_of(header) or ""
        key = "weather" if quantity in headers.WEATHER else quantity
        if key in ("tariff", "carbon", "weather") and getattr(config, key) is None:
            if column in taken and quantity not in into.shared:
                continue
            hourly = _series(timeline, column, quantity)
            earlier = into.shared.setdefault(quantity, hourly)
            _, here, there = np.intersect1d(hourly.starts, earlier.starts, return_indices=True)
            if not np.allclose(hourly.values[here], earlier.values[there]):
                raise UserError(
                    f"{hourly.source} differs from {earlier.source}, or between buildings, but "
                    f"they share one. Give it in {KEY}.{key}."
                )
            used.add(column)
    return used


def _series(timeline: Timeline, column: int, quantity: str) -> Hourly:
    header = timeline.table.header[column]
    values = timeline.readings(column) * headers.scale_of(header, quantity)
    if quantity == "outdoor_dry_bulb_temperature" and {"f", "fahrenheit"} & {
        *headers.words(header)
    }:
        values = (values - 32) / 1.8
    wrong = (values > _MOST_CARBON) | (values < 0)
    for row in np.flatnonzero(wrong)[:1] if quantity == "carbon" else ():
        raise UserError(
            f"{timeline.table.where(column, row)}: no grid emits {values[row]:g} kg for a kWh. "
            "If these are grams, put (g/kWh) in the header."
        )
    return timeline.hourly(column, values)


def read_shared(key: str, path: Path, config: MetersConfig, into: Readings) -> None:
    """The file that `tariff`, `carbon` or `weather` names."""
    timeline = Timeline(_open(path, config), config, into.notes)
    others = {i: h for i, h in enumerate(timeline.table.header) if h and not headers.is_time(h)}
    others = {i: h for i, h in others.items() if i not in timeline.columns}
    wanted, count = headers.WEATHER if key == "weather" else (key,), len(into.shared)
    for quantity in wanted:
        found = [i for i, header in others.items() if headers.quantity_of(header) == quantity]
        found = found or ([*others] if len(others) == len(wanted) == 1 else [])
        if len(found) > 1:
            names = " and ".join(others[i] for i in found)
            raise UserError(f"{path}: {names} may each be the {quantity}. Keep one.")
        for column in found:
            into.shared[quantity] = _series(timeline, column, quantity)
    if len(into.shared) == count:
        words = {"tariff": "price", "weather": "temperature, humidity, direct or diffuse"}
        raise UserError(f"{path}: no header says {words.get(key, key)}.")
