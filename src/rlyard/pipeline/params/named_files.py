"""The user's files and controllers that params.yaml names."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from rlyard.agents.loading import BUILT_IN
from rlyard.agents.registry import OWN
from rlyard.pipeline.params import by_task
from rlyard.pipeline.params.schema import Params
from rlyard.system.plugins import is_reference, local_source
from rlyard.tasks.contract import TaskKind
from rlyard.tasks.loading import task_kinds


def tasks_with_kinds(params: Params) -> list[tuple[str, TaskKind]]:
    """Every task in use, but for the user's own multi-agent environments."""
    games = [
        (task, task_kinds()[task]) for task in params.games if task not in params.train_marl.own
    ]
    return [(task, params.kind_of(task)) for task in params.tasks] + games


def task_inputs(params: Params) -> Iterator[tuple[str, Path]]:
    """The files that the tasks are prepared from, each with its key. Logs are not among them."""
    for task, kind in tasks_with_kinds(params):
        files = kind.input_files(task, by_task.task_config(params, task, kind))
        yield from ((f"{kind.block}.{key}", file) for key, file in files)
    for task, own in params.train_marl.own.items():
        if source := local_source(own.environment):
            yield f"train_marl.{task}.environment", source


def controllers_named(params: Params) -> Iterator[tuple[str, str, str]]:
    """The task, the key and the name of each controller to record or to evaluate."""
    for task in params.tasks:
        for name, each in by_task.collect_config(params, task).mix.items():
            yield task, f"collect.mix.{name}.policy", each.policy
        for name, policy in by_task.evaluate_config(params, task).controllers.items():
            yield task, f"evaluate.controllers.{name}", policy


def controller_files(params: Params) -> Iterator[Path]:
    """The user's own controllers and learners: each a module, a package or a policy's folder."""
    names = set()
    for task, _, name in controllers_named(params):
        if name not in BUILT_IN and name not in by_task.teachers(params, task):
            names.add(name)
    for task in params.tasks:
        learners = by_task.learners_of(params, task)
        names |= {each.reference for each in learners if each.algorithm.name == OWN}
    paths = (local_source(name) if is_reference(name) else Path(name) for name in names)
    return filter(None, paths)
