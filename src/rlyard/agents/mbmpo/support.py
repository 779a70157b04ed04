"""The values that each column of a state can take, as far as the real steps show."""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor

from rlyard.learning.networks import Standardiser

_MOST_LEVELS = 256  # A column with more evenly spaced values counts as continuous.
_TOLERANCE = 1e-3  # In units of the spacing.
_MOST_ROWS = 5000  # More would cost time, and seldom change the answer.


class Support(NamedTuple):
    """The columns of a state by kind. A column that has never changed is of no kind."""

    numbers: list[int]
    counters: list[int]  # Columns with evenly spaced values, which move by one gap at most.
    switches: list[int]  # Columns with two values.
    choices: list[list[int]]  # Groups of such columns, of which exactly one is high: one-hot.
    spacings: Tensor  # For every column, the gap between its values. 0 is continuous.

    @classmethod
    def of(cls, states: Tensor, after: Tensor) -> Support:
        """Sort the columns of (rows, columns) states, and of those that followed them."""
        lowest, highest = bounds(states, after)
        ranges = highest - lowest
        varying = ranges.nonzero()[:, 0].tolist()
        sample = torch.cat([_thinned(states), _thinned(after)])
        columns = ((sample - lowest) / ranges.clamp(min=1e-30)).T.contiguous()
        is_binary = ((columns == 0) | (columns == 1)).all(1).tolist()
        numbers: list[int] = []
        counters: list[int] = []
        spacings = torch.zeros_like(ranges)
        for i in (column for column in varying if not is_binary[column]):
            spacings[i] = _spacing(columns[i]) * ranges[i]
            is_counter = (after[:, i] - states[:, i]).abs().max() < 1.5 * spacings[i]
            (counters if is_counter else numbers).append(i)
        binary, switches, choices = [column for column in varying if is_binary[column]], [], []
        while binary:
            if size := _one_hot_size(columns, binary):
                choices.append(binary[:size])
            else:
                switches.append(binary[0])
            binary = binary[size or 1 :]
        return cls(numbers, counters, switches, choices, spacings)


def bounds(states: Tensor, after: Tensor) -> tuple[Tensor, Tensor]:
    """Return each column's lowest and highest value in two sets of (rows, columns) states."""
    return states.amin(0).minimum(after.amin(0)), states.amax(0).maximum(after.amax(0))


def _thinned(rows: Tensor) -> Tensor:
    """Return a sample that depends on the rows alone, so that a resumed run finds the same."""
    if len(rows) <= _MOST_ROWS:
        return rows
    generator = torch.Generator().manual_seed(len(rows))
    return rows[torch.randint(len(rows), (_MOST_ROWS,), generator=generator)]


def _spacing(shares: Tensor) -> float:
    """Return the gap between evenly spaced values from 0 to 1, or 0 if they are not such."""
    gaps = torch.cat([shares, torch.tensor([0.0, 1.0])]).unique().diff()
    gaps = gaps[gaps > _TOLERANCE / _MOST_LEVELS]
    count = round(1 / float(gaps.min()))
    is_even = ((count * shares).round() - count * shares).abs().max() < _TOLERANCE
    return 1 / count if count <= _MOST_LEVELS and is_even else 0.0


def _one_hot_size(columns: Tensor, binary: list[int]) -> int:
    """Return how many of the first `binary` columns form a one-hot group, or 0 if none do."""
    total, size = torch.zeros(columns.shape[1]), 0
    for count, column in enumerate(binary, 1):
        total += columns[column]
        if total.max() > 1:
            break
        size = count if total.min() == 1 else 0  # A column too rare for the sample still joins.
    return size if size > 1 else 0


def fit_scale(scale: Standardiser, values: Tensor) -> None:
    """Fit a standardiser, but never so that a rare value, such as a one-hot's, becomes huge."""
    scale.fit(values)
    lowest, highest = values.amin(0), values.amax(0)
    sample = _thinned(values)
    is_binary = ((sample == lowest) | (sample == highest)).all(0)
    least = (highest - lowest) / torch.where(is_binary, 2, 20)
    scale.deviation.copy_(scale.deviation.maximum(least))
