"""Finding the kinds of task, and opening a prepared task of any kind."""

from __future__ import annotations

import functools
import pkgutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rlyard.system.errors import UserError
from rlyard.system.plugins import subpackages
from rlyard.tasks.contract import Task, TaskKind, read_task
from rlyard.tasks.interface import Quantity

if TYPE_CHECKING:
    from rlyard.tasks.reporting import TaskReport
    from rlyard.tasks.scorer import Scorer


@functools.cache
def task_kinds() -> dict[str, TaskKind]:
    """Return the `KIND` of each folder of tasks/ by its name, the highest precedence first."""
    kinds = [each.KIND for each in subpackages("rlyard.tasks") if hasattr(each, "KIND")]
    return {kind.name: kind for kind in sorted(kinds, key=lambda kind: -kind.precedence)}


def quantities_of(names: Sequence[str], conditions: Mapping[str, Any]) -> dict[str, Quantity]:
    """Return each observation's unit and range, if a policy's `conditions` name a kind of task."""
    kind = task_kinds().get(conditions.get("task", ""))
    return {name: kind.quantity(name, conditions) for name in names} if kind else {}


def has_simulator(prepared: Path) -> bool:
    return bool(read_task(prepared).get("simulator", True))


def load_task(folder: Path) -> Task:
    stored = read_task(folder)
    for kind in task_kinds().values():
        if "simulator" in kind.provides and kind.recognises(stored):
            return kind.task_class.load(folder)
    raise UserError(f"{folder} holds no task that can be played.")


def scorer_for(task: Task) -> Scorer:
    playable = (kind for kind in task_kinds().values() if "simulator" in kind.provides)
    kind = next((kind for kind in playable if isinstance(task, kind.task_class)), TaskKind)
    return pkgutil.resolve_name(kind.scorer)(task)


def report_for(task: str, rows: Sequence[Mapping[str, Any]] = ()) -> TaskReport:
    """Return a task's `TaskReport`, by its rows' `kind`, or else by its name."""
    name = rows[0].get("kind", task) if rows else task
    return pkgutil.resolve_name(task_kinds().get(name, TaskKind).report)()
