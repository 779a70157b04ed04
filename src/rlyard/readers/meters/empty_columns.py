"""Columns and registers that are headed as energy but hold no reading. They are gaps, not zeros."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
from pyarrow import compute

from rlyard.readers.cells import parse_numbers, visible_text
from rlyard.readers.meters import vocabulary
from rlyard.readers.meters.channels import Channel, quoted
from rlyard.readers.meters.config import ROLES, ReadingConfig
from rlyard.readers.meters.headers import best_matches, is_time
from rlyard.readers.tables import plain_name
from rlyard.system.errors import UserError

_WHEN_ZERO = {"pv": "there is no such PV", "export": "nothing was exported"}


class EmptyColumn(NamedTuple):
    path: Path
    label: str
    role: str
    building: str  # The plain name in its header, if the file's other headers have it too.
    is_addend: bool  # True if it would add to a flow, as a rate, phase, string or building does.


def empty_columns(
    channels: Sequence[Channel], first_file: Sequence[Channel], config: ReadingConfig
) -> tuple[EmptyColumn, ...]:
    """Return the first file's empty columns and registers, unless another file fills them.

    Those that params ignore are left out.
    """
    filled = {plain_name(text) for each in channels for text in (each.label, *each.aliases)}
    path, found = channels[0].path, []
    if not (labels := dict(_blank(first_file, filled))):
        return ()
    buildings = {_building_in(each.label) for each in channels if each.role in ROLES}
    entries = (config, *config.buildings.values())
    named = [name for each in entries for names in each.named().values() for name in names]
    for label, role in labels.items():
        is_read_elsewhere = (name for name in named if best_matches(name, list(filled)))
        if any(best_matches(name, [label]) for name in {*named} - {*is_read_elsewhere}):
            raise UserError(
                f"{path}: '{label}' holds no reading at all. Fill it in. If it is zero "
                f"throughout, name it in {config.key}.ignore instead."
            )
        is_ignored = any(name != "*" and best_matches(name, [label]) for name in config.ignore)
        if role in ROLES and not is_ignored:
            building = _building_in(label)
            is_own = building in buildings and len(buildings - {""}) > 1
            is_another = bool(building and building not in buildings and buildings - {""})
            is_addend = is_another or vocabulary.is_part(label) or vocabulary.is_string(label)
            found.append(EmptyColumn(path, label, role, building if is_own else "", is_addend))
    return tuple(found)


def _building_in(label: str) -> str:
    return plain_name(vocabulary.without_parts(vocabulary.building_in(label)))


def _blank(channels: Sequence[Channel], filled: set[str]) -> Iterator[tuple[str, str | None]]:
    """Yield each header and register with no value, and its role. `filled` have values."""
    first = channels[0]
    table, whole = first.table, first.table.whole
    # Where a table has many buildings, to search it once for each would take too long.
    if whole and first.owner and len(whole.rows) > 8 * sum(len(c.table.rows) for c in channels):
        whole = None
    for column, header in enumerate(table.header):
        if not header or plain_name(header) in filled or is_time(header):
            continue
        cells = table.columns[column]
        if pa.types.is_floating(cells.type):  # Joined files hold their readings as numbers.
            continue
        if _are_blank(cells):
            yield header, None if first.is_register else vocabulary.role_of(header)
        elif whole and visible_text(cells[0].as_py()) in (first.label, *first.aliases):
            registers, values = whole.columns[column], whole.columns[first.column]
            for register in registers.unique().to_pylist():
                is_new = plain_name(register) not in filled
                if is_new and _are_blank(values.filter(compute.equal(registers, register))):
                    yield visible_text(register), vocabulary.role_of_register(register)


def _are_blank(cells: pa.Array) -> bool:
    return all(parse_numbers(own).is_blank.all() for own in (cells[:1], cells))


def check_empty_columns(
    name: str,
    empty: Collection[EmptyColumn],
    roles: set[str],
    config: ReadingConfig,
    notes: list[str],
) -> None:
    """Refuse an empty column that the building's flows depend on. `roles` have readings."""
    has_grid = "net" in roles or {"import", "export"} <= roles
    if {"load", "pv"} <= roles:
        needed = {"load", "pv"}
    elif has_grid:
        needed = roles
    else:
        needed = {*roles, "pv", "export"}
    for column in sorted(each for each in empty if each.building in ("", _building_in(name))):
        if column.role not in needed or (column.role in roles and not column.is_addend):
            continue
        if config.gaps == "zero":
            notes.append(f"{column.path}: '{column.label}' is empty: filled its gaps with zeros.")
            continue
        raise UserError(
            f"{column.path}: '{column.label}' holds no reading at all, which is a gap and not "
            f"zero. Fill it in, or download the file again. If it is zero throughout, since "
            f"{_WHEN_ZERO.get(column.role, 'it is not in use')}, set {config.key}.ignore to "
            f"{quoted([column.label])}."
        )
