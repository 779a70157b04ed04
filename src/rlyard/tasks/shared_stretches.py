"""Finding time series that hold the same recording, wherever it lies in them and in any unit.

Each window of a series gets a fingerprint of its shape. Only windows with equal fingerprints are
compared in full, so the time grows with the data, and not with the number of pairs of series.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

WINDOW = 24  # The rows in a window. A shorter shared stretch is never found.
_BITS = 64
# These are thresholds on the cosine between two shapes. The first allows for a coarsely rounded
# copy. Unrelated buildings sometimes reach it, such as on days when they stand empty, but they
# don't reach the second.
_ALIKE, _SAME = 0.99, 0.9995
_DAYS_BEYOND_CHANCE = 3


@dataclass(frozen=True)
class Overlap:
    """An overlap names two series with the same recording, by their indices in the two sets."""

    first: int
    second: int


@dataclass(frozen=True)
class _Match:
    first: int
    second: int
    first_starts: np.ndarray  # (windows,) The row at which each common window starts.
    second_starts: np.ndarray
    likeness: np.ndarray


def overlaps(
    first: Sequence[np.ndarray],
    second: Sequence[np.ndarray],
    rows_a_day: int = 24,
    allowed: Sequence[np.ndarray] = (),
) -> Iterator[Overlap]:
    """Yield each pair of series that has more in common than chance explains.

    That is several identical days, or else most of the rows in which the two lie side by side,
    such as one day at the end of one and the start of the other. Rows of `first` that any of
    `allowed` has too are passed over.
    """
    excused: dict[int, np.ndarray] = {}
    for match in _matches(first, allowed):
        rows = _covered(match.first_starts, len(first[match.first]))
        excused[match.first] = excused.get(match.first, rows) | rows
    for match in _matches(first, second):
        lengths = len(first[match.first]), len(second[match.second])
        is_excused = excused.get(match.first, np.zeros(lengths[0], bool))
        counts = sliding_window_view(~is_excused, WINDOW)[match.first_starts].all(axis=1)
        if not counts.any():
            continue
        mine, theirs = match.first_starts[counts], match.second_starts[counts]
        rows = _covered(theirs, lengths[1]).sum()
        same_rows = _covered(theirs[match.likeness[counts] >= _SAME], lengths[1]).sum()
        has_days = same_rows >= _DAYS_BEYOND_CHANCE * rows_a_day
        may_be_chance = not same_rows and rows < 1.5 * WINDOW
        if has_days or (not may_be_chance and _fills_its_place(mine, theirs, *lengths)):
            yield Overlap(match.first, match.second)


def _fills_its_place(mine: np.ndarray, theirs: np.ndarray, length: int, other_length: int) -> bool:
    """Return whether two series mostly agree, once they are lined up by their common windows."""
    shifts, counts = np.unique(theirs - mine, return_counts=True)
    shift = int(shifts[counts.argmax()])
    side_by_side = min(length + shift, other_length) - max(shift, 0)
    return bool(_covered(mine[theirs - mine == shift], length).sum() >= side_by_side / 2)


def _covered(starts: np.ndarray, length: int) -> np.ndarray:
    """Return, for each row of a series, whether it lies in a window with one of these starts."""
    is_covered = np.zeros(length, bool)
    is_covered[starts[:, None] + np.arange(WINDOW)] = True
    return is_covered


def _shapes(series: np.ndarray) -> np.ndarray:
    """Return each window's changes at unit length, (windows, WINDOW - 1).

    Square roots keep one spike from deciding a shape. A window that mostly stands still gets zeros.
    """
    if len(series) < WINDOW:
        return np.zeros((0, WINDOW - 1), np.float32)
    changes = np.diff(np.asarray(series, np.float32))
    windows = sliding_window_view(np.sign(changes) * np.sqrt(np.abs(changes)), WINDOW - 1)
    is_lively = np.count_nonzero(windows, axis=1) >= WINDOW // 3
    return windows / np.where(is_lively, np.linalg.norm(windows, axis=1), np.inf)[:, None]


def _fingerprints(shapes: np.ndarray, planes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the fingerprints that occur only once, and the starts of their windows.

    A fingerprint says on which side of each plane a shape lies. A window that recurs within its
    own series is a timetable, which says nothing of where the series is from.
    """
    prints = np.packbits(shapes @ planes > 0, axis=1).view(np.uint64).ravel()
    prints, starts, counts = np.unique(prints, return_index=True, return_counts=True)
    is_telling = (counts == 1) & (prints != 0)
    return prints[is_telling], starts[is_telling]


def _matches(first: Sequence[np.ndarray], second: Sequence[np.ndarray]) -> Iterator[_Match]:
    """Yield the common windows of each pair of series that has any."""
    if not second:
        return
    planes = np.random.default_rng(0).standard_normal((WINDOW - 1, _BITS), np.float32)
    indexed = [_fingerprints(_shapes(series), planes) for series in second]
    prints, starts = (np.concatenate(parts) for parts in zip(*indexed, strict=True))
    owners = np.repeat(np.arange(len(second)), [len(own) for own, _ in indexed])
    order = np.argsort(prints)
    prints, starts, owners = prints[order], starts[order], owners[order]
    for number, series in enumerate(first):
        shapes = _shapes(series)
        own_prints, own_starts = _fingerprints(shapes, planes)
        low, high = (np.searchsorted(prints, own_prints, side) for side in ("left", "right"))
        counts = high - low
        # Each own window, once for each indexed window that has its fingerprint.
        repeated = np.repeat(own_starts, counts)
        hits = np.repeat(high - counts.cumsum(), counts) + np.arange(counts.sum())
        for other in np.unique(owners[hits]).tolist():
            is_its = owners[hits] == other
            mine, theirs = repeated[is_its], starts[hits[is_its]]
            likeness = (shapes[mine] * _shapes(second[other])[theirs]).sum(axis=1)
            if (is_alike := likeness >= _ALIKE).any():
                yield _Match(number, other, mine[is_alike], theirs[is_alike], likeness[is_alike])
