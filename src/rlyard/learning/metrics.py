"""Collecting a trainer's metrics, which stay on their device until they are logged.

Reading a number from a GPU waits for all of its queued work, so they are read together, and seldom.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from statistics import fmean
from typing import Any

Log = Callable[[int, dict[str, Any]], None]  # Gets a step's number and its metrics.
_MOST_UNREAD_STEPS = 100


def no_log(step: int, metrics: dict[str, Any]) -> None:
    """Discard the metrics."""


def diverged(position: str = "") -> FloatingPointError:
    where = f" at {position}" if position else ""
    return FloatingPointError(f"Training diverged{where}. Lower the learning rate.")


def as_numbers(
    steps: Sequence[Mapping[str, Any]], positions: Sequence[str] = ()
) -> list[dict[str, Any]]:
    """Return each step's metrics as Python numbers. Raise an error if a tensor is not finite."""
    numbers = [dict(step) for step in steps]
    places = [(i, name) for i, step in enumerate(steps) for name in step if _is_tensor(step[name])]
    if places:
        import torch  # Here, since a rule needs no torch.

        values = torch.stack([steps[i][name].detach().float() for i, name in places]).tolist()
        for (i, name), value in zip(places, values, strict=True):
            if not math.isfinite(value):
                raise diverged(positions[i] if positions else "")
            numbers[i][name] = value
    return numbers


def _is_tensor(value: Any) -> bool:
    return hasattr(value, "detach")


class RecentMetrics:
    """Collects the metrics of the steps since the last log, and averages them."""

    def __init__(self) -> None:
        self._unread: list[dict[str, Any]] = []
        self._positions: list[str] = []
        self._values: dict[str, list[float]] = defaultdict(list)

    def add(self, metrics: Mapping[str, Any], position: str) -> None:
        if metrics:
            self._positions.append(position)
            self._unread.append({n: v.detach() if _is_tensor(v) else v for n, v in metrics.items()})
        if len(self._unread) == _MOST_UNREAD_STEPS:
            self.read()

    def read(self) -> None:
        """Read the waiting metrics from their device. Raise an error if training has diverged."""
        steps = as_numbers(self._unread, self._positions)
        self._unread, self._positions = [], []
        for step in steps:
            for name, value in step.items():
                self._values[name].append(value)

    def take_means(self) -> dict[str, float]:
        self.read()
        values, self._values = self._values, defaultdict(list)
        return {name: fmean(own) for name, own in values.items()}
