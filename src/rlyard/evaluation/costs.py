"""What making each controller cost, and its validation scores along the way."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from rlyard.tasks.reporting import Row


class Point(NamedTuple):
    """A point of a learning curve is one row of curves.csv."""

    task: str
    agent: str
    seed: int | None
    split: str  # validation, or a preview that plays only a part of it.
    env_steps: int
    teacher_steps: int
    cpu_seconds: float
    score: float
    estimated: bool


def teacher_steps(
    parts: Sequence[str], taught: Mapping[str, Mapping[str, Any]], steps_of: Callable[[str], int]
) -> int:
    """Return the steps that the teachers of these parts of the mix took, counting each once."""
    steps: dict[str, int] = {}
    for each in (taught[part] for part in parts if part in taught):
        own = each["env_steps"] if "env_steps" in each else steps_of(each["teacher"])
        steps[each["teacher"]] = max(steps.get(each["teacher"], 0), own)
    return sum(steps.values())


def curve_points(
    rows: Sequence[Row], cost_of: Callable[[str, int | None], Row | None]
) -> list[Point]:
    """Return the learning curves' points. A learner that never validates has only its last one."""
    points = []
    for row in rows:
        if row["split"] != "validation" or not row["legal"] or not row["env_steps"]:
            continue
        for seed, score in zip(row["seeds"] or [None], row["scores"], strict=True):
            cost = cost_of(row["agent"], seed) or {}
            final = {"split": "validation", "score": score, "cpu_seconds": cost["train_seconds"]}
            for each in cost.get("validations") or [final | {"env_steps": cost["env_steps"]}]:
                shared = {
                    name: row[name] for name in ("task", "agent", "teacher_steps", "estimated")
                }
                points.append(Point(seed=seed, **shared, **each))
    return points
