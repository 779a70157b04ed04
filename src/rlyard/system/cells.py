"""Parsing one table cell as text or as a number, the way a person would read it."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Sequence

import numpy as np

BLANKS = {"", "nan", "na", "n/a", "#n/a", "null", "none", "-"}
# For each decimal mark, the pattern of a number written with it. A text such as 1,200 matches both,
# since its single mark may be a thousands separator.
_NUMBER = {
    ".": re.compile(r"[+-]?([1-9]\d{0,2}(,\d{3})+|\d*)(\.\d*)?([eE][+-]?\d+)?"),
    ",": re.compile(r"[+-]?([1-9]\d{0,2}(\.\d{3})+|\d*)(,\d*)?([eE][+-]?\d+)?"),
}
_SPACED = re.compile(r"[+-]?[1-9]\d{0,2}([\s']\d{3})+([.,]\d*)?")  # Thousands, as in 1 200,5.


def visible_text(cell: str) -> str:
    """The cell without invisible characters, and with one plain space for any white space."""
    if not cell.isascii():
        shown = (each for each in cell if unicodedata.category(each) != "Cf")
        cell = unicodedata.normalize("NFC", "".join(shown))
    return " ".join(cell.split())


def number_text(cell: str) -> str:
    """The cell with a plain minus sign, and without spaces that group thousands."""
    text = visible_text(cell).replace("\N{MINUS SIGN}", "-")
    return re.sub(r"[\s']", "", text) if _SPACED.fullmatch(text) else text


def readings_of(text: str) -> dict[str, float]:
    """The text's value under each decimal mark with which it is a valid number."""
    return {
        mark: float(text.replace("," if mark == "." else ".", "").replace(",", "."))
        for mark, pattern in _NUMBER.items()
        if pattern.fullmatch(text) and re.match(r"[+-]?[.,]?\d", text)
    }


def decimal_mark(cell: str) -> str | None:
    """The cell's decimal mark, or None if it has none or the mark could separate thousands."""
    fits = [mark for mark, pattern in _NUMBER.items() if pattern.fullmatch(cell.strip())]
    # A workbook's numeric cells are formatted by us, so they don't show the file's decimal mark.
    is_workbook_number = re.search(r"\d{17}e", cell)
    return fits[0] if len(fits) == 1 and not is_workbook_number else None


def plain_numbers(cells: Sequence[str]) -> tuple[np.ndarray, str | None] | None:
    """Parse cells that use at most one mark, taken as decimal. Returns the values and the mark.

    Returns None if both marks occur, or if a cell is not a finite number when read this way.
    """
    joined = "".join(cells)
    marks = [mark for mark in _NUMBER if mark in joined]
    if len(marks) > 1 or "_" in joined:  # Python would read 1_000.
        return None
    if marks == [","]:
        cells = [cell.replace(",", ".") for cell in cells]
    try:
        values = np.fromiter(map(float, cells), np.float64, len(cells))
    except ValueError:
        return None
    return (values, marks[0] if marks else None) if np.isfinite(values).all() else None
