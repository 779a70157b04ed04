"""A table's channels: its columns of numbers, for each building and register that its rows name."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from pyarrow import compute

from rlyard.readers.cells import BLANKS, distinct, matches, plain_texts, visible_text
from rlyard.readers.meters import vocabulary
from rlyard.readers.meters.channels import Channel
from rlyard.readers.meters.config import ReadingConfig
from rlyard.readers.meters.headers import (
    ENERGY_UNITS,
    column_named,
    is_time,
    spaced,
    unit_of,
    words,
)
from rlyard.readers.meters.layouts.nem12 import on_market_time
from rlyard.readers.meters.time_columns import RowTimes
from rlyard.readers.meters.vocabulary import BATTERY, OTHER, role_of, role_of_register
from rlyard.readers.tables import Rows, Table, plain_name
from rlyard.system.errors import UserError

_BUILDINGS = {"building", "home", "house", "household", "site", "customer"}
_OWNERS = {*_BUILDINGS, "meter", "id", "name", "number"}
_CONNECTIONS = {"mprn", "mpan", "nmi", "cups", "ean", "pod", "prm", "esiid", "code"}
_REGISTERS = {
    *("register", "type", "channel", "direction", "entity", "category", "obis", "sensor"),
    *("flow", "suffix", "statistic", "registre", "area", "zone", "region", "sequence"),
}
_UNITS = {"unit", "units", "uom", "eenheid", "unité", "unite", "einheit", "unidad", "unità"}
_FEWEST_ROWS, _MOST_REGISTERS = 24, 500
_NO_USE = "(?i)no consumption|geen verbruik|(pas de|aucune) consommation|kein verbrauch"
_NUMBER_LIKE = r"^[-+]?[\d.,' ]*\d(e[-+]?\d+)?( ?[a-z]{1,4})?$"


@dataclass(frozen=True)
class Labels:
    """A column whose cells are a few labels, compared without regard to case or white space."""

    table: Table
    column: int

    @cached_property
    def _spellings(self) -> tuple[list[str], np.ndarray]:
        texts, index = distinct(self.table.columns[self.column])
        return texts.to_pylist(), index

    @cached_property
    def codes(self) -> np.ndarray:
        """Return, for each row, its label's index in `names`."""
        texts, index = self._spellings
        keys, known = [visible_text(text).casefold() for text in texts], dict[str, int]()
        return np.array([known.setdefault(key, len(known)) for key in keys])[index]

    @cached_property
    def names(self) -> list[str]:
        """Return each label in its commonest spelling."""
        texts, index = self._spellings
        code_of = np.empty(len(texts), dtype=int)
        code_of[index] = self.codes
        commonest_last = np.argsort(np.bincount(index), kind="stable")
        spelt = {code_of[place]: texts[place] for place in commonest_last}
        return [
            spelt[code].strip() if visible_text(spelt[code]) else "" for code in range(len(spelt))
        ]


def channels_of(
    table: Table, times: RowTimes, taken: Collection[int], config: ReadingConfig
) -> list[Channel]:
    """Return a table's channels. `taken` are the columns that gave the times."""
    times = on_market_time(table, times)
    free = [c for c, h in enumerate(table.header) if h and c not in taken and not is_time(h)]
    units = [column for column in free if _holds_units(table, column)]
    free = [column for column in free if column not in units]
    owners = _owners(table, free, times, config)
    free = [column for column in free if not owners or column != owners.column]
    registers = _registers(table, free, times, owners, config)
    values = [column for column in free if not registers or column != registers.column]
    if registers:
        values = [c for c in values if vocabulary.is_amount(table.header[c])] or [
            c for c in values if len(compute.unique(table.columns[c])) > _FEWEST_ROWS
        ]
    values = [column for column in values if _holds_numbers(table, column, bool(registers))]
    is_vague = not any(vocabulary.is_amount(table.header[column]) for column in values)
    table, channels = _with_stated_zeros(table, values, free), []
    for owner, register, rows in _groups(len(table.rows), owners, registers):
        own, own_times = (table, times) if rows is None else (table.only(rows), times.only(rows))
        for column in values:
            if rows is not None and not _holds_numbers(own, column):
                continue
            header = table.header[column]
            is_named = bool(registers) and _goes_by_register(header, register, registers)
            label = (
                (register if len(values) == 1 else f"{register} {header}") if is_named else header
            )
            beside = "" if unit_of(header) else _unit_beside(own, column, units, is_vague, config)
            unit = unit_of(header) or unit_of(register) or unit_of(beside)
            unit = unit or (_unit_above(table) if vocabulary.is_amount(header) else None)
            role = _role(header, register, registers) if is_named else role_of(header)
            is_lone = registers is not None and len(registers.names) == 1
            channels.append(
                Channel(
                    *(label, label, own, column, own_times),
                    role=OTHER if role_of(beside) == OTHER else role,
                    unit=unit,
                    unit_text=beside,
                    owner=owner,
                    is_register=is_named,
                    aliases=(header,) if is_lone else (register,) if register else (),
                )
            )
    return channels


def _holds_units(table: Table, column: int) -> bool:
    if visible_text(table.columns[column][0].as_py()).lower() in ENERGY_UNITS:
        return True
    return bool(set(words(table.header[column])) & _UNITS) and not _holds_numbers(table, column)


def _with_stated_zeros(table: Table, values: list[int], free: list[int]) -> Table:
    """Return the table with 0 in each empty cell whose row says that there was no consumption."""
    columns = list(table.columns)
    for column in values:
        if (is_empty := matches(columns[column], r"^\s*$")).any():
            is_stated = np.any([matches(table.columns[each], _NO_USE) for each in free], axis=0)
            columns[column] = compute.if_else(is_empty & is_stated, "0", columns[column])
    return replace(table, rows=Rows(columns))


def _holds_numbers(table: Table, column: int, if_any: bool = False) -> bool:
    """Return whether most filled cells look like numbers or, with `if_any`, whether any does."""
    texts, index = distinct(table.columns[column])
    texts, counts = plain_texts(texts), np.bincount(index)
    filled = counts[[text not in BLANKS for text in texts.to_pylist()]].sum()
    return bool(counts[matches(texts, _NUMBER_LIKE)].sum() > (0 if if_any else filled / 2))


def _goes_by_register(header: str, register: str, registers: Labels | None) -> bool:
    """Return whether a channel takes its name from its register, and not from its header.

    A header that says more outranks a table's only register, such as `Electric usage`.
    """
    if registers and len(registers.names) > 1:
        return True
    return role_of(header) in (None, "load") and role_of_register(register) not in (None, "load")


def _role(header: str, register: str, registers: Labels | None) -> str | None:
    if role_of(header) in (OTHER, BATTERY):
        return role_of(header)
    is_a_part = vocabulary.is_bare(register)
    if role_of(header) not in (None, "load") and role_of_register(register) in (None, "load"):
        return role_of(header) if is_a_part or role_of_register(register) else None
    return role_of_register(register) or (role_of(header) if is_a_part else None)


def _groups(
    count: int, owners: Labels | None, registers: Labels | None
) -> Iterator[tuple[str, str, np.ndarray | None]]:
    """Yield each building and register with its rows, or with None if it has all of them."""
    names = [each.names if each else [""] for each in (owners, registers)]
    codes = [each.codes if each else np.zeros(count, dtype=int) for each in (owners, registers)]
    keys = codes[0] * len(names[1]) + codes[1]
    order = np.argsort(keys, kind="stable")
    for rows in np.split(order, np.flatnonzero(np.diff(keys[order])) + 1):
        owner, register = divmod(int(keys[rows[0]]), len(names[1]))
        yield names[0][owner], names[1][register], None if len(rows) == count else rows


def _given(table: Table, header: str | None) -> Labels | None:
    column = column_named(table, header) if header else None
    return None if column is None else Labels(table, column)


def _owners(table: Table, free: list[int], times: RowTimes, config: ReadingConfig) -> Labels | None:
    """Return the column that names each row's building, if the table has one."""
    entries = (config, *config.buildings.values())
    named = {plain_name(n) for each in entries for own in each.named().values() for n in own}
    named.add(plain_name(config.register_column or ""))
    found = [
        labels
        for column in free
        if plain_name(table.header[column]) not in named
        and _names_buildings(labels := Labels(table, column), times)
    ]
    owners = _given(table, config.building_column) or max(
        found, key=lambda each: len(each.names), default=None
    )
    counts = np.bincount(owners.codes) if owners else np.zeros(0)
    if owners and len(counts) > 1 and counts.min() < _FEWEST_ROWS:
        row = int(np.argmax(owners.codes == counts.argmin()))
        raise UserError(
            f"{table.where(owners.column, row)}: the building "
            f"{owners.names[counts.argmin()][:40]!r} has too few rows ({counts.min()}). "
            "Correct its name, or delete them."
        )
    return owners


def _names_buildings(labels: Labels, times: RowTimes) -> bool:
    said = set(words(labels.table.header[labels.column]))
    if not said <= _OWNERS | _CONNECTIONS or len(labels.names) * _FEWEST_ROWS > len(labels.codes):
        return False  # This rules out a row counter, and the next readings under `Home`.
    if any(re.fullmatch(r"\d*[.,]\d+(e[+-]\d+)?", name) for name in labels.names):
        return False
    if said & _BUILDINGS or len(labels.names) == 1:
        return not said & _CONNECTIONS
    roles = set(map(role_of_register, labels.names))
    if len(roles) > 1 and roles & {"export", "pv", "import"}:
        return False
    # A meter that was replaced has another number from then on, but is no other building.
    days = np.unique(np.stack([times.times.days, labels.codes]), axis=1)[0]
    return len(days) - len(np.unique(days)) >= len(labels.names)


def _registers(
    table: Table, free: list[int], times: RowTimes, owners: Labels | None, config: ReadingConfig
) -> Labels | None:
    """Return the column that names each row's series, such as `Import` or `Night`, if any."""
    if given := _given(table, config.register_column):
        return given
    instants = np.unique(times.clock, return_inverse=True)[1]
    instants = instants * len(owners.names) + owners.codes if owners else instants
    once, ranked = len(np.unique(instants)), []
    for column in free:
        if len(compute.unique(table.columns[column])) > _MOST_REGISTERS:
            continue
        labels, said = Labels(table, column), set(words(spaced(table.header[column])))
        if role_of(table.header[column]) and _holds_numbers(table, column):
            continue
        apart = len(np.unique(instants * len(labels.names) + labels.codes))
        has_role = np.array([role_of_register(name) is not None for name in labels.names])
        share = float(has_role[labels.codes].mean())
        is_needed = apart > 1.1 * once and (bool(said & _REGISTERS) or share > 0)
        if is_needed or "entity" in said or (share > 0.9 and said & _REGISTERS):
            ranked.append((apart, share, -column, labels))
    return max(ranked)[-1] if ranked else None


def _unit_beside(
    table: Table, column: int, units: list[int], is_vague: bool, config: ReadingConfig
) -> str:
    """Return the text in the nearest column of units, if that is meant for this column."""
    nearest = min(units, key=lambda each: (each < column, abs(each - column)), default=None)
    has_fractions = matches(table.columns[column][:400], r"\d[.,]\d").any()
    is_amount = vocabulary.is_amount(table.header[column])
    if nearest is None or not (nearest == column + 1 or is_amount or (has_fractions and is_vague)):
        return ""
    cells = set(plain_texts(compute.unique(table.columns[nearest])).to_pylist()) - set(BLANKS)
    if len(set(map(unit_of, cells))) > 1:
        raise UserError(
            f"{table.path}: its rows have different units. Convert them all to one, or set "
            f"{config.key}.register_column to the column that tells them apart."
        )
    return min(cells, default="")


def _unit_above(table: Table) -> str | None:
    """Return the unit that the rows above the header give, if they give just one."""
    cells = [cell for row in table.head[:-1] for cell in row]
    if not any(set(words(cell)) & _UNITS for cell in cells):
        return None
    found = {words(cell)[-1] for cell in cells if set(words(cell)) <= {*_UNITS, *ENERGY_UNITS}}
    found &= set(ENERGY_UNITS)
    return found.pop() if len(found) == 1 else None
