"""A table's cells as text or as numbers, the way a person would read them."""

from __future__ import annotations

import unicodedata
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from pyarrow import compute

BLANKS = (
    *("", "nan", "na", "n/a", "#n/a", "n/e", "null", "none", "unavailable", "unknown"),
    *("-", "--", "\N{EN DASH}", "\N{EM DASH}"),
)
# For each decimal mark, the pattern of a number written with it. A text such as 1,200 matches both,
# since its single mark may be a thousands separator.
_NUMBER = {
    ".": r"^[+-]?(([1-9]\d{0,2}(,\d{3})+|\d+)(\.\d*)?|\.\d+)(e[+-]?\d+)?$",
    ",": r"^[+-]?(([1-9]\d{0,2}(\.\d{3})+|\d+)(,\d*)?|,\d+)(e[+-]?\d+)?$",
}
_SPACED = r"^[+-]?[1-9]\d{0,2}([ ']\d{3})+([.,]\d*)?$"  # Thousands, as in 1 200,5.


def visible_text(cell: str) -> str:
    """Return the cell without invisible characters, and with one space for any white space."""
    if not cell.isascii():
        shown = (each for each in cell if unicodedata.category(each) != "Cf")
        cell = unicodedata.normalize("NFC", "".join(shown))
    return " ".join(cell.split())


def plain_texts(cells: pa.Array) -> pa.Array:
    """Return each cell's visible text, in lower case and with a plain minus sign."""
    if matches(cells, r"[^ -~]|  ").any():
        cells = compute.replace_substring_regex(cells, r"\p{Cf}", "")
        cells = compute.replace_substring_regex(cells, r"[\s\p{Z}]+", " ")
        cells = compute.replace_substring(cells, "\N{MINUS SIGN}", "-")
    return compute.utf8_lower(compute.utf8_trim_whitespace(cells))


def matches(cells: pa.Array, pattern: str) -> np.ndarray:
    return np.asarray(compute.match_substring_regex(cells, pattern), dtype=bool)


def distinct(cells: pa.Array) -> tuple[pa.Array, np.ndarray]:
    """Return the different cells in the order that they appear, and each row's index among them."""
    values = compute.unique(cells)
    return values, np.asarray(compute.index_in(cells, values), dtype=np.int64)


class Numbers(NamedTuple):
    """A column's values under each decimal mark: NaN where a cell is no such number."""

    by_mark: dict[str, np.ndarray]
    is_blank: np.ndarray
    marks: set[str]  # The decimal marks that some cell uses unambiguously.


def parse_numbers(cells: pa.Array) -> Numbers:
    texts, index = distinct(cells)
    texts = plain_texts(texts)
    if (is_spaced := matches(texts, _SPACED)).any():
        joined = compute.replace_substring_regex(texts, "[ ']", "")
        texts = compute.if_else(is_spaced, joined, texts)
    fits = {mark: matches(texts, pattern) for mark, pattern in _NUMBER.items()}
    # A workbook's numeric cells are formatted by us, so they don't show the file's decimal mark.
    is_evidence = (fits["."] != fits[","]) & ~matches(texts, r"\d{17}e")
    by_mark = {}
    for mark, thousands in (".,", ",."):
        plain = compute.replace_substring(compute.replace_substring(texts, thousands, ""), ",", ".")
        by_mark[mark] = np.asarray(compute.if_else(fits[mark], plain, "nan").cast("double"))[index]
    is_blank = np.asarray(compute.is_in(texts, pa.array(BLANKS)), dtype=bool)[index]
    return Numbers(by_mark, is_blank, {mark for mark in fits if (fits[mark] & is_evidence).any()})
