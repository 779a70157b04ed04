"""Recognising the rows of totals that spreadsheets and portals put at the foot of a table."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import suppress

import numpy as np

from rlyard.readers.tables import Table, plain_name
from rlyard.system.errors import UserError

MOST_FOOT_ROWS = 5
_FEWEST_ADDED_ROWS = 5  # With fewer, a row too often equals their sum by chance.
_TOTALS = {
    *("total", "totals", "subtotal", "sum", "sums", "overall", "summe", "gesamt", "gesamtsumme"),
    *("insgesamt", "totale", "totaal", "totalt", "totaux", "somme", "somma", "suma", "summa"),
    *("average", "avg", "mean", "median", "min", "minimum", "max", "maximum", "count", "std"),
    *("mittelwert", "durchschnitt", "moyenne", "promedio", "gemiddelde"),
}


def names_a_total(cell: str, among_words: bool = False) -> bool:
    """Return whether a cell is a label such as `Total`, `Grand total:` or `Average per day`.

    In a column of free text (`among_words`), where `max power` is no total, it must be one word.
    """
    words = plain_name(cell).split("_")
    if among_words and len(words) > 1:
        return False
    return words[0] in _TOTALS or words[-1] in _TOTALS


def numeric_columns(table: Table, columns: Iterable[int]) -> Iterator[np.ndarray]:
    """Yield the values of each of these columns that holds only numbers and blanks."""
    for column in columns:
        with suppress(UserError):
            yield table.numbers(column, allow_blank=True)


def sum_checks(columns: Iterable[np.ndarray], row: int) -> Iterator[bool]:
    """Yield, for each informative column, whether `row` holds the sum of the rows above it.

    A column is skipped if that row is blank, or if the sum is no larger than its ordinary values.
    """
    if row < _FEWEST_ADDED_ROWS:
        return
    for values in columns:
        above, value = np.nan_to_num(values[:row]).clip(-1e100, 1e100), values[row]
        rounding = 0.005 * np.abs(above).sum()
        if abs(value - above.sum()) > rounding:
            yield False
        elif abs(value) > np.abs(above).max():
            yield True
