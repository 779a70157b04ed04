"""A short record of how each metric moved during training, for the learner's checks."""

from __future__ import annotations

import math
import numbers
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

_MOST_POINTS = 32  # Of each metric.


@dataclass
class _Point:
    step: int  # The last step that it covers.
    total: float
    count: int = 1


@dataclass
class _Thinned:
    """One metric's values, as means over stretches that double in length as training goes on."""

    first: float
    points: list[_Point] = field(default_factory=list)
    values_a_point: int = 1

    def add(self, step: int, value: float) -> None:
        points = self.points
        if points and step < points[-1].step:  # A resumed run repeats what its checkpoint lacked.
            points[:] = [each for each in points if each.step < step]
        if points and (points[-1].count < self.values_a_point or points[-1].step == step):
            points[-1] = _Point(step, points[-1].total + value, points[-1].count + 1)
            return
        if len(points) == _MOST_POINTS:
            pairs = zip(points[::2], points[1::2], strict=True)
            points[:] = [_Point(b.step, a.total + b.total, a.count + b.count) for a, b in pairs]
            self.values_a_point *= 2
        points.append(_Point(step, value))


class History:
    """Takes all that a run logs. Its memory doesn't grow with the length of the run."""

    def __init__(self) -> None:
        self._metrics: dict[str, _Thinned] = {}

    def add(self, step: int, metrics: Mapping[str, Any]) -> None:
        for name, value in finite_numbers(metrics).items():
            self._metrics.setdefault(name, _Thinned(value)).add(int(step), value)

    def to_json(self) -> dict[str, dict[str, Any]]:
        """Return each metric's `first` value, its `means`, and the `steps` at which they end."""
        return {
            name: {
                "first": own.first,
                "steps": [each.step for each in own.points],
                "means": [each.total / each.count for each in own.points],
            }
            for name, own in self._metrics.items()
        }


def finite_numbers(values: Mapping[str, Any]) -> dict[str, Any]:
    """Return only the finite numbers among some values. Those in nested blocks get dotted keys."""
    found: dict[str, Any] = {}
    for key, value in values.items():
        if isinstance(value, Mapping):
            found |= {f"{key}.{inner}": each for inner, each in finite_numbers(value).items()}
        elif isinstance(value, numbers.Integral):
            found[key] = int(value)
        elif isinstance(value, numbers.Real) and math.isfinite(value):
            found[key] = float(value)
    return found
