"""The user's files and controllers that params.yaml names."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from rlyard.agents.loading import BUILT_IN
from rlyard.agents.registry import OWN
from rlyard.pipeline.params import by_task, task_learners
from rlyard.pipeline.params.schema import Params
from rlyard.pipeline.params.stage_kinds import stage_kinds
from rlyard.system.plugins import is_reference, local_source
from rlyard.tasks.contract import TaskKind


def tasks_with_kinds(params: Params) -> list[tuple[str, TaskKind]]:
    """Return each task in use with its kind. A task that a stage adds may have none."""
    added = (each for stage in stage_kinds().values() for each in stage.own_tasks(params).items())
    listed = [(task, params.kind_of(task)) for task in params.tasks]
    return listed + [(task, kind) for task, kind in added if kind]


def task_inputs(params: Params) -> Iterator[tuple[str, Path]]:
    """Yield the files that the tasks are prepared from, other than logs, each with its key."""
    for task, kind in tasks_with_kinds(params):
        files = kind.input_files(task, by_task.task_config(params, task, kind))
        yield from ((f"{kind.block}.{key}", file) for key, file in files)
    for stage in stage_kinds().values():
        yield from stage.input_files(params)


def controllers_named(params: Params) -> Iterator[tuple[str, str, str]]:
    """Yield the task, the key and the name of each controller to record or to evaluate."""
    for task in params.tasks:
        for name, each in by_task.collect_config(params, task).mix.items():
            yield task, f"collect.mix.{name}.policy", each.policy
        for name, policy in by_task.evaluate_config(params, task).controllers.items():
            yield task, f"evaluate.controllers.{name}", policy


def controller_files(params: Params) -> Iterator[Path]:
    """Return the modules, packages and policy folders of the user's controllers and learners."""
    names = set()
    for task, _, name in controllers_named(params):
        if name not in BUILT_IN and name not in task_learners.teachers(params, task):
            names.add(name)
    for task in params.tasks:
        learners = task_learners.learners_of(params, task)
        names |= {each.reference for each in learners if each.algorithm.name == OWN}
    paths = (local_source(name) if is_reference(name) else Path(name) for name in names)
    return filter(None, paths)
