"""The cells of an xlsx workbook, as the text that a CSV would hold."""

from __future__ import annotations

import datetime
import warnings
import zipfile
from pathlib import Path
from typing import Any

from rlyard.system.errors import UserError
from rlyard.system.limits import MAX_TABLE_BYTES, check_archive

WORKBOOKS = (".xlsx", ".xlsm")
MAX_CELLS = 100_000_000  # Counts empty cells too, since they add nothing to a file's size.


def read_sheets(path: Path) -> dict[str, list[list[str]]]:
    """Return each visible sheet's rows. A formula gives the value that was saved with it."""
    import openpyxl  # Here, since side environments lack it.

    sheets: dict[str, list[list[str]]] = {}
    try:
        # openpyxl warns about styles.
        with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
            check_archive(zipfile.ZipFile(file), MAX_TABLE_BYTES, path)
            cells = 0
            for sheet in openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets:
                if sheet.sheet_state != "visible":
                    continue
                sheet.reset_dimensions()  # Some programs declare a wrong size.
                rows = sheets[sheet.title] = []
                for row in sheet.iter_rows(values_only=True):
                    if (cells := cells + len(row) + 8) > MAX_CELLS:
                        raise UserError(f"{path} has over {MAX_CELLS:,} cells, which is the limit.")
                    rows.append(list(map(_text, row)))
    except UserError:
        raise
    except Exception as error:  # A damaged workbook can raise nearly anything.
        raise UserError(f"{path} is not a readable xlsx workbook ({error}).") from None
    return sheets


def _text(value: Any) -> str:
    if isinstance(value, datetime.timedelta):  # How a spreadsheet keeps 24:00.
        minutes = round(value.total_seconds() / 60)
        return f"{minutes // 60:02}:{minutes % 60:02}"
    if isinstance(value, float):
        return f"{value:.17e}"  # Exact, and never taken for a number with thousands.
    return "" if value is None else str(value)
