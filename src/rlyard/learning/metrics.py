"""Collecting a trainer's metrics, which stay on their device until they are logged.

Reading a number from a GPU waits for all of its queued work, so they are read together, and seldom.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any

DIVERGED = "Training diverged. Lower the learning rate."
_MOST_UNREAD_STEPS = 100


def as_numbers(steps: Sequence[Mapping[str, Any]]) -> list[dict[str, Any]]:
    """Each step's metrics with their tensors read. Raises if one of those is not finite."""
    tensors = [value for step in steps for value in step.values() if _is_tensor(value)]
    if not tensors:
        return [dict(step) for step in steps]
    import torch  # Here, since a rule needs no torch.

    numbers = torch.stack([each.detach().float() for each in tensors]).tolist()
    if not all(map(math.isfinite, numbers)):
        raise FloatingPointError(DIVERGED)
    read = iter(numbers)
    return [{name: next(read) if _is_tensor(v) else v for name, v in s.items()} for s in steps]


def _is_tensor(value: Any) -> bool:
    return hasattr(value, "detach")


class RecentMetrics:
    """Those of the steps since the last log."""

    def __init__(self) -> None:
        self._unread: list[dict[str, Any]] = []
        self._values: dict[str, list[float]] = defaultdict(list)

    def add(self, metrics: Mapping[str, Any]) -> None:
        if metrics:
            self._unread.append({n: v.detach() if _is_tensor(v) else v for n, v in metrics.items()})
        if len(self._unread) == _MOST_UNREAD_STEPS:
            self.read()

    def read(self) -> None:
        """Raises if training has diverged."""
        unread, self._unread = self._unread, []
        for step in as_numbers(unread):
            for name, value in step.items():
                self._values[name].append(value)

    def take_means(self) -> dict[str, float]:
        self.read()
        values, self._values = self._values, defaultdict(list)
        return {name: fmean(own) for name, own in values.items()}
