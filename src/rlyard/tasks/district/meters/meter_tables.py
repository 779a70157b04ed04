"""Opening an export: its header, without the units' row beneath it and the totals at its foot."""

from __future__ import annotations

import re
from dataclasses import replace
from pathlib import Path

from rlyard.system.tables import Table, plain_name, read_table
from rlyard.tasks.district.meters import headers
from rlyard.tasks.district.meters.config import KEY, MetersConfig

_TOTALS = {"total", "totals", "sum", "summe", "gesamt"}
_MOST_FOOT_ROWS = 5


def open_export(path: Path, config: MetersConfig) -> Table:
    named = [*config.time_column, *(h for b in config.buildings.values() for h in (b.load, b.pv))]
    plain = {plain_name(name) for name in named if name}
    table = read_table(
        path,
        lambda cell: plain_name(cell) in plain or headers.likeness(cell),
        f"a time, such as 'timestamp', and a quantity, such as 'load (kWh)' ({KEY}.time_column "
        "names another)",
        sheet=(config.sheet, f"{KEY}.sheet"),
    )
    rows = range(len(table.rows))
    if rows and not any(re.search(r"^\W*\d|\d:\d", cell) for cell in table.rows[0]):
        pairs = zip(table.header, table.rows[0], strict=True)
        joined = [f"{name} {unit}" if headers.unit_of(unit) else name for name, unit in pairs]
        table, rows = replace(table, header=joined), rows[1:]
    while rows and len(table.rows) - rows[-1] <= _MOST_FOOT_ROWS and _is_foot(table.rows[rows[-1]]):
        rows = rows[:-1]
    return table.only(rows)


def _is_foot(cells: list[str]) -> bool:
    filled = [cell for cell in cells if cell.strip()]
    is_total = headers.words(filled[0])[-1] in _TOTALS or headers.words(filled[0])[0] in _TOTALS
    is_remark = len(filled) == 1 and filled[0].strip()[0].isalpha()
    return (is_total and not re.search(r"\d:\d", " ".join(cells))) or is_remark
