"""Checking the files and code that params.yaml names, before any long work starts."""

from __future__ import annotations

import logging
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from rlyard.agents.loading import check_policy_name
from rlyard.agents.registry import OWN
from rlyard.pipeline.params import by_task, task_learners
from rlyard.pipeline.params.named_files import controllers_named, task_inputs, tasks_with_kinds
from rlyard.pipeline.params.schema import ONLINE, PARAMS, Params
from rlyard.pipeline.params.stage_kinds import stage_kinds
from rlyard.pipeline.params.starts import check_starts
from rlyard.system.errors import UnsupportedSpaceError, UserError
from rlyard.system.local_ray import CLUSTER

log = logging.getLogger(__name__)

_OUTPUTS_OF_A_TASK = ("prepared", "logs", "offline", "teachers")  # In data/TASK.


@contextmanager
def _blaming(key: str = "") -> Iterator[None]:
    try:
        yield
    except UserError as error:
        raise UserError(": ".join(filter(None, [PARAMS, key, str(error)]))) from None


def check_inputs(params: Params) -> None:
    with _blaming("compute.device"):
        _check_device(params)
    for task, kind in tasks_with_kinds(params):
        with _blaming():
            kind.check(task, by_task.task_config(params, task, kind))
    for key, file in task_inputs(params):
        with _blaming(key):
            _check_kept([file])
    for task in params.tasks:
        if task in params.logs:
            with _blaming(f"logs.{task}"):
                _check_logs(params.logs[task].files)
        _check_teachers(params, task)
        for learner in task_learners.learners_of(params, task):
            config = learner.config  # This checks the settings that the budget gives.
            if learner.enabled and learner.algorithm.name == OWN:
                from rlyard.agents.own import new_learner

                with _blaming(learner.block):
                    new_learner(learner.reference, config.model_extra or {})
    _check_rows_differ(params)
    check_starts(params)
    for stage in stage_kinds().values():
        with _blaming():
            stage.check_inputs(params)
    for task, key, name in controllers_named(params):
        with _blaming(key):
            _check_controller(params, task, key.partition(".")[0], name)


def warn_of_unused(params: Params) -> None:
    for block in ("logs", "per_task"):
        for task in getattr(params, block).keys() - set(params.tasks):
            log.warning("%s.%s is not used, since tasks doesn't name %s.", block, task, task)
    for name, block in (params.train.model_extra or {}).items():
        if block.algorithm and not block.sweep and name not in params.train.listed:
            log.warning("train.%s is not used, since train.learners doesn't name it.", name)


def warn_of_swept_teachers(params: Params) -> None:
    """Say which sweeps are also trained without their swept values, since they teach."""
    learners = [each for task in params.tasks for each in task_learners.learners_of(params, task)]
    for name in params.train.sweeps:
        if any(each.name == name and each.is_listed for each in learners):
            row = next(row for row, each in params.train.rows.items() if each.sweep == name)
            log.warning(
                "collect.mix names %s, so it is also trained without its sweep, to teach. To "
                "record a row of the sweep instead, name that row, such as %s.",
                name,
                row,
            )


def warn_of_own_steps(params: Params) -> None:
    """Say which online learners don't follow the budget, and why."""
    reasons = [
        f"{each.name} keeps its own steps, "
        f"since {task_learners.dotted_key(params, each, key)} is set"
        for task in params.tasks
        for each in task_learners.learners_of(params, task)
        if (key := each.budgeted.overridden_by) and not (each.row and key in each.row.values)
    ]
    if params.budget.steps:
        games = params.all_tasks[len(params.tasks) :]
        reasons += [f"the players of {game} keep their own steps" for game in games]
    for reason in dict.fromkeys(reasons):
        log.warning("In spite of budget.steps, %s.", reason)


def warn_of_unsuited(params: Params) -> None:
    """Say now which learners can't take a task's spaces. Their stages will be skipped."""
    for task in params.tasks:
        kind = params.kind_of(task)
        try:
            context = kind.preview_context(task, by_task.task_config(params, task, kind))
        except Exception:  # The user's environment may raise anything, which `prepare` reports.
            continue
        for learner in task_learners.learners_of(params, task):
            try:
                if context and learner.is_trained:
                    learner.algorithm.check_spaces(context)
            except UnsupportedSpaceError as error:
                log.warning("%s will be skipped on %s: %s", learner.name, task, error)


def _check_teachers(params: Params, task: str) -> None:
    learners = {each.name: each for each in task_learners.learners_of(params, task)}
    is_collected = params.has_simulator(task) and task_learners.needs_data(list(learners.values()))
    if is_collected and (unlisted := by_task.unlisted_teachers(params, task)):
        raise UserError(f"{PARAMS}: collect.mix names {unlisted[0]}. Add it to train.online.")
    for name, learner in learners.items():
        if learner.group == ONLINE and learner.is_trained and learner.needs_data:
            raise UserError(
                f"{PARAMS}: train.online: {name} learns from data on {task}. Move it to "
                "train.learners, or set its learns_from to none."
            )
    for name, each in by_task.collect_config(params, task).mix.items():
        key, teacher = f"{PARAMS}: collect.mix.{name}", learners.get(each.policy)
        is_online = teacher is not None and teacher.group == ONLINE
        if teacher and teacher.is_listed and not is_online and not Path(each.policy).is_dir():
            problem = "learns from data itself" if teacher.needs_data else "is not in train.online"
            raise UserError(f"{key}.policy: {each.policy} {problem}, so it comes after collect.")
        if each.level != 1 and not is_online:
            raise UserError(f"{key}.level: only a learner of train.online has levels.")


def _check_rows_differ(params: Params) -> None:
    """Refuse a sweep of which two rows would be trained in the same way on every task."""
    settings: dict[str, list[object]] = {}
    for task in params.tasks:
        for each in task_learners.learners_of(params, task):
            if each.row and each.is_trained:
                parts = each.learns_from and sorted(each.learns_from)
                own = each.reference, each.config.model_dump(), parts, each.task_features
                start = each.starts_from, each.trains
                settings.setdefault(each.name, []).append((each.block, task, own, start))
    first_with: dict[str, str] = {}
    for name, each_task in settings.items():
        if (first := first_with.setdefault(repr(each_task), name)) != name:
            raise UserError(
                f"{PARAMS}: train.{params.train.rows[name].sweep}.sweep: {first} and {name} come "
                "to the same settings on every task. Remove one of their values."
            )


def _check_device(params: Params) -> None:
    if params.compute.device == "cuda" and CLUSTER not in os.environ:
        from rlyard.system.devices import find_device

        find_device("cuda")


def _check_controller(params: Params, task: str, stage: str, name: str) -> None:
    teachers = task_learners.teachers(params, task)
    check_policy_name(name, teachers)
    switched_off = {
        each.name for each in task_learners.learners_of(params, task) if not each.enabled
    }
    if stage == "evaluate" and name in teachers and name in switched_off:
        raise UserError(f"the stage that makes {name} is switched off.")
    if stage == "collect" and Path(name).resolve().is_relative_to(Path("models").resolve()):
        raise UserError(f"the pipeline rewrites {name}. Copy it into controllers/.")


def _check_logs(files: Iterable[str]) -> None:
    from rlyard.data.remote import is_remote, local_matches

    _check_kept(path for file in files if not is_remote(file) for path in local_matches(file))


def _check_kept(paths: Iterable[Path]) -> None:
    """Refuse inputs that lie among a stage's outputs, which DVC deletes before the stage runs."""
    names = {*_OUTPUTS_OF_A_TASK, *(stage.prepared("").name for stage in stage_kinds().values())}
    outputs = rf"(data/(_settings|[^/]+/({'|'.join(names)}))|models|results|reports)(/.*)?"
    for path in paths:
        if re.fullmatch(outputs, os.path.relpath(path.resolve())):
            raise UserError(f"the pipeline rewrites {path}. Copy it into inputs/.")
