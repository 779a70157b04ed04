"""Table cells that hold a whole array, as Python, NumPy, pandas and torch print one."""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Callable
from itertools import pairwise
from typing import NoReturn

import numpy as np
import pyarrow as pa
from pyarrow import compute

from rlyard.readers.cells import BLANKS, matches, plain_texts
from rlyard.system.errors import UserError

# This matches a list, a call such as tensor(0.5), or a tuple. It doesn't match (1.5), which is how
# accountants write a negative number.
_ARRAY = r"\[|[a-z0-9_]\(|\([^)]*,"
# This matches everything but the numbers and brackets in a cell such as tensor([0.1],
# device='cuda:0', grad_fn=<TanhBackward0>).
_DECORATION = (
    r"\b(dtype|requires_grad)=[\w.]+|\bdevice='[^']*'|\bgrad_fn=<[^>]*>|\bshape=\([^)]*\)|\{\}"
    r"|\b(np\.|numpy\.|torch\.)?(array|tensor|u?int\d+|float\d+|bool_?)\(|\bnp\."
)
_PUNCTUATION = r"[\[\](),;\s]+"
_NUMBER = r"^[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|nan|inf)$"


def holds_arrays(cells: pa.Array) -> bool:
    return bool(matches(cells, _ARRAY).any())


def bare_word(cell: str) -> str:
    """Return what a cell with one value holds: `tensor([True])` and `np.True_` give `true`."""
    return re.sub(_PUNCTUATION, " ", re.sub(_DECORATION, " ", cell.casefold())).strip(" _")


def read_arrays(cells: pa.Array, where: Callable[[int], str], allow_blank: bool) -> np.ndarray:
    """Parse cells of printed arrays into numbers of shape (rows, ...).

    With `allow_blank`, a blank cell gives NaN. `where` describes a row for error messages.
    """

    def refuse(row: int, problem: str) -> NoReturn:
        shown = " ".join(cells[row].as_py().split())[:60]
        raise UserError(f"{where(row)}: '{shown}' {problem}.")

    texts = plain_texts(cells)
    if (is_shortened := matches(texts, r"\.\.\.|…")).any():
        refuse(
            int(is_shortened.argmax()),
            "was shortened when it was printed, so numbers are lost. Save it with .tolist()",
        )
    is_blank = np.asarray(compute.is_in(texts, pa.array(BLANKS)), dtype=bool)
    if is_blank.any() and not allow_blank:
        refuse(int(is_blank.argmax()), "has no value. Fill it in")
    texts = compute.replace_substring_regex(texts, _DECORATION, " ")
    if (is_unclear := matches(texts, r"\d,\d") & matches(texts, r"\d(\s+|\s*;\s*)-?\d")).any():
        refuse(int(is_unclear.argmax()), "seems to have decimal commas. Write decimal points")

    rows = np.flatnonzero(~is_blank)
    spaced = compute.replace_substring_regex(texts.take(rows), _PUNCTUATION, " ")
    words = compute.split_pattern(compute.utf8_trim_whitespace(spaced), " ")
    counts = np.asarray(compute.list_value_length(words))
    size = int(np.bincount(counts).argmax())
    if (counts != size).any():
        odd = int((counts != size).argmax())
        refuse(int(rows[odd]), f"has {counts[odd]} numbers, but most rows have {size}")
    numbers = compute.list_flatten(words)
    for word, digit in (("true", "1"), ("false", "0")):
        numbers = compute.replace_substring_regex(numbers, f"^{word}_?$", digit)
    if not (is_number := matches(numbers, _NUMBER)).all():
        refuse(int(rows[is_number.argmin() // size]), "is not an array of numbers")
    values = np.full((len(cells), size), np.nan)
    values[rows] = np.asarray(numbers.cast("double")).reshape(-1, size)
    return values.reshape(len(cells), *_shape(texts[int(rows[0])].as_py(), size))


def _shape(text: str, size: int) -> tuple[int, ...]:
    """Return the shape that a cell's brackets show, without leading batch axes of length 1."""
    opened: Counter[int] = Counter()  # How many lists there are at each depth.
    depth = 0
    for bracket in re.findall(r"[\[\]]", text):
        opened[depth] += bracket == "["
        depth += 1 if bracket == "[" else -1
    totals = [*(opened[level] for level in sorted(opened) if opened[level]), size]
    shape = [inner // outer for outer, inner in pairwise(totals)]
    while len(shape) > 1 and shape[0] == 1:
        del shape[0]
    return tuple(shape) if shape and math.prod(shape) == size else (size,)
