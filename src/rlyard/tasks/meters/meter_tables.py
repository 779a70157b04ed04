"""Opening a meter export: finding its header, and removing any units row and footer totals."""

from __future__ import annotations

import re
from dataclasses import replace
from pathlib import Path

from rlyard.system.cells import visible_text
from rlyard.system.tables import Table, plain_name, read_table
from rlyard.system.totals import MOST_FOOT_ROWS, names_a_total, numeric_columns, sum_checks
from rlyard.tasks.meters import headers
from rlyard.tasks.meters.config import ReadingConfig

_TIME = re.compile(r"\d:\d|\d[-/]\w+[-/]\d|\d\.\d\d?\.\d|\dT\d")


def open_export(path: Path, config: ReadingConfig) -> Table:
    named = [*config.time_column, *(h for b in config.buildings.values() for h in (b.load, b.pv))]
    plain = {plain_name(name) for name in named if name}
    table = read_table(
        path,
        lambda cell: plain_name(cell) in plain or headers.likeness(cell),
        f"a time, such as 'timestamp', and a quantity, such as 'load (kWh)' "
        f"({config.key}.time_column names another)",
        sheet=(config.sheet, f"{config.key}.sheet"),
    )
    rows = range(len(table.rows))
    if rows and not any(re.search(r"^\W*\d|\d:\d", cell) for cell in table.rows[0]):
        pairs = zip(table.header, table.rows[0], strict=True)
        joined = [f"{name} {unit}" if headers.unit_of(unit) else name for name, unit in pairs]
        table, rows = replace(table, header=joined), rows[1:]
    while rows and len(table.rows) - rows[-1] <= MOST_FOOT_ROWS and _is_foot(table, rows):
        rows = rows[:-1]
    return table.only(rows)


def _is_foot(table: Table, rows: range) -> bool:
    """True if the last of `rows` is a total or a remark, and not a reading."""
    filled = list(filter(None, map(visible_text, table.rows[rows[-1]])))
    if len(filled) == 1 and filled[0][0].isalpha():
        return True
    if names_a_total(filled[0]) and not re.search(r"\d:\d", " ".join(filled)):
        # A building may be called "Max", but then it has more rows than a footer can.
        return sum(filled[0] in map(visible_text, row) for row in table.rows) <= MOST_FOOT_ROWS
    # Under any other label, or none, a total has no time and holds the sum of a column.
    only_numbers = len(filled) == len(table.header) and all(cell[0].isdigit() for cell in filled)
    if only_numbers or any(map(_TIME.search, filled)):  # Unix time is a number.
        return False
    columns = numeric_columns(table.only(rows), range(len(table.header)))
    return any(sum_checks(columns, len(rows) - 1))
