"""What one cell of a table says, as a person who looks at it would read it."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Sequence

import numpy as np

BLANKS = {"", "nan", "na", "n/a", "#n/a", "null", "none", "-"}
# By decimal mark: a number written with it, and one whose single mark may as well group thousands.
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
    """The number that the text gives under each decimal mark that it fits."""
    return {
        mark: float(text.replace("," if mark == "." else ".", "").replace(",", "."))
        for mark, pattern in _NUMBER.items()
        if pattern.fullmatch(text) and re.match(r"[+-]?[.,]?\d", text)
    }


def decimal_mark(cell: str) -> str | None:
    """The mark that the cell uses in a way that can only be decimal, if there is one."""
    fits = [mark for mark, pattern in _NUMBER.items() if pattern.fullmatch(cell.strip())]
    is_workbook_s = re.search(r"\d{17}e", cell)  # Its numbers say nothing of its texts.
    return fits[0] if len(fits) == 1 and not is_workbook_s else None


def plain_numbers(cells: Sequence[str]) -> tuple[np.ndarray, str | None] | None:
    """The cells as numbers with their one mark taken as decimal, and that mark.

    None if a cell is no finite number when read so, or if both marks occur.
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
