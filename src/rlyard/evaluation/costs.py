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


def counting_start(cost: Row, name: str | None = None) -> Row:
    """Return a training.json whose steps include those of the policy that the run started from."""
    if not (start := cost.get("start")):
        return cost

    def later(entry: Row) -> Row:
        return entry | {"env_steps": entry["env_steps"] + start["env_steps"]}

    validations = [later(each) for each in cost.get("validations", ())]
    return later(cost) | {"validations": validations, "start": start | {"name": name}}


def teacher_steps(
    parts: Sequence[str], taught: Mapping[str, Mapping[str, Any]], cost_of: Callable[[str], Row]
) -> int:
    """Return the steps that the teachers of these parts of the mix took, counting each once."""
    steps: dict[str, int] = {}
    for each in (taught[part] for part in parts if part in taught):
        own = (cost := cost_of(each["teacher"]))["env_steps"]
        if "env_steps" in each:  # It was recorded at a level, after these steps of its own.
            own = each["env_steps"] + cost.get("start", {}).get("env_steps", 0)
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
