"""Each task's learners, with their settings.

A value in `per_task` overrides the block's, which overrides the task's default, which overrides the
algorithm's. The budget's steps lie between the block's and the task's. A swept value overrides all.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from rlyard.agents import task_settings
from rlyard.agents.registry import algorithms, find_algorithm
from rlyard.agents.starting import STARTS_FROM, check_can_start, without_zero_length
from rlyard.learning.algorithm import Algorithm
from rlyard.pipeline.params.budget import Allowance, Budgeted
from rlyard.pipeline.params.by_task import (
    block_on_task,
    budget_config,
    evaluate_config,
    task_config,
    teaches,
    written_collect,
)
from rlyard.pipeline.params.schema import (
    ONLINE,
    PARAMS,
    LearnerBlock,
    Params,
    with_own_stage,
)
from rlyard.pipeline.params.stage_kinds import special_trainers, stage_kinds
from rlyard.pipeline.params.sweeps import SweepRow
from rlyard.pipeline.paths import TaskPaths
from rlyard.system.errors import UserError, blaming
from rlyard.system.settings import Settings, merged
from rlyard.tasks.features.definition import Choice
from rlyard.tasks.loading import task_kinds

_FOR_EVERY_LEARNER = ("enabled", "learns_from", "task_features", STARTS_FROM)


@dataclass(frozen=True)
class TaskLearner:
    """This describes a learner on one task: an algorithm, with its settings there."""

    name: str  # Its row on the leaderboard.
    task: str
    algorithm: Algorithm
    reference: str  # The algorithm's name, or its module:Class.
    group: str  # Its stage in dvc.yaml.
    block: str  # The dotted key of its settings.
    unbudgeted_config: Settings
    enabled: bool
    lacking: tuple[str, ...]  # The needs that the task doesn't provide.
    learns_from: tuple[str, ...] | None = None  # Its parts of the offline data. None: all.
    task_features: Choice = None
    allowance: Allowance | None = None
    row: SweepRow | None = None  # Its place in a sweep, if it has one.
    starts_from: str | None = None
    trains: bool = True  # False if it has a start, and is asked to take no step.
    written: Mapping[str, Any] = field(default_factory=dict)  # Its settings in params.yaml.

    @cached_property
    def budgeted(self) -> Budgeted:
        """Return its settings under the budget.

        This may import a user's learner, so it is not done while every stage reads the params.
        """
        if self.allowance is None:
            return Budgeted(self.unbudgeted_config)
        return self.allowance.applied(self.algorithm, self.unbudgeted_config)

    @property
    def config(self) -> Settings:
        return self.budgeted.config

    @property
    def is_trained(self) -> bool:
        return self.enabled and not self.lacking

    @property
    def is_listed(self) -> bool:
        return self.group in ("train", ONLINE)

    @property
    def needs_data(self) -> bool:
        return "data" in self.algorithm.needs and self.learns_from != ()

    @property
    def seeded(self) -> bool:
        return self.is_listed or self.algorithm.seeded

    @property
    def script(self) -> str:
        """Return the name of the entry point, and of the body, that trains this learner."""
        return self.group if self.name in special_trainers() else "train"

    @property
    def folder(self) -> str:
        """Return the name of the learner's folder in models/TASK and results/TASK."""
        return stage_kinds()[self.script].folder or self.name

    def stage(self, seed: int) -> str:
        """Return the name that DVC gives the learner's stage for this seed."""
        parts = [self.name] if self.is_listed else []
        parts += [self.task, str(seed)] if self.seeded else [self.task]
        return f"{self.group}@{'-'.join(parts)}"

    def policy(self, seed: int) -> Path:
        return TaskPaths(self.task).policy(self.folder, seed if self.seeded else None)


def learners_of(params: Params, task: str) -> list[TaskLearner]:
    """Return every learner that has a stage for this task, whether it is trained or not."""
    return list(params.once("learners", task, lambda: tuple(_learners(params, task))))


def learner_named(params: Params, task: str, name: str) -> TaskLearner:
    return next(each for each in learners_of(params, task) if each.name == name)


def needs_data(learners: list[TaskLearner]) -> bool:
    return any(each.is_trained and each.needs_data for each in learners)


def is_ranked(params: Params, learner: TaskLearner) -> bool:
    chosen = evaluate_config(params, learner.task).learners
    is_chosen = chosen is None or learner.name in chosen or learner.is_listed or not learner.seeded
    return learner.is_trained and is_chosen


def teachers(params: Params, task: str) -> dict[str, Path]:
    """Return the folders of the controllers that are made before `collect`, by name."""
    own = [each for each in learners_of(params, task) if not each.is_listed or each.group == ONLINE]
    # Where a stage is switched off, a folder of the user's own may have its name.
    return {
        each.name: each.policy(params.seeds[0])
        for each in own
        if (each.group == ONLINE or teaches(each.algorithm))
        and (each.enabled or not Path(each.name).is_dir())
    }


def dotted_key(params: Params, learner: TaskLearner, key: str) -> str:
    """Return the place in params.yaml from which a learner has this setting."""
    if learner.row and key in learner.row.values:
        return f"{learner.block}.sweep.{key}"
    blocks = [learner.block]
    if learner.algorithm.stage:
        blocks.append(learner.algorithm.stage)
    elif trainer := special_trainers().get(learner.algorithm.name):
        blocks.append(f"{trainer.name}.{learner.task}")
    for block in blocks:
        if key in params.written("per_task", learner.task, *block.split(".")):
            return f"per_task.{learner.task}.{block}.{key}"
        if key in params.written(*block.split(".")):
            return f"{block}.{key}"
    return key


def chosen_keys(params: Params, task: str, name: str, group: str, algorithm: Algorithm) -> set[str]:
    """Return the keys that a learner gets from `train` or `per_task`."""
    keys = set(_listed_values(params, task, name)[0]) if group in ("train", ONLINE) else set()
    return keys | set(params.written("per_task", task, algorithm.stage) if algorithm.stage else ())


def _learners(params: Params, task: str) -> list[TaskLearner]:
    kind, budget, rows = params.kind_of(task), budget_config(params, task), params.train.rows

    def learner(
        name: str, reference: str, group: str, block: str, values: dict[str, Any], blamed: str
    ) -> TaskLearner:
        asked = find_algorithm(reference)
        algorithm = asked.for_task(kind)
        if algorithm is not asked:
            values = task_settings.without_unused(values, asked, algorithm)
            reference = algorithm.name
        shared = {key: values.pop(key) for key in _FOR_EVERY_LEARNER if key in values}
        own = LearnerBlock.parse(shared, PARAMS, blamed)
        reads_any = task_settings.takes_task_features(algorithm)
        if own.task_features in ("all", "own") and not reads_any:
            raise UserError(f"{PARAMS}: {blamed}.task_features: {reference} has its own inputs.")
        if "data" not in algorithm.needs and own.learns_from:
            raise UserError(f"{PARAMS}: {blamed}.learns_from: {reference} learns from no data.")
        if (
            "data" in algorithm.needs
            and own.learns_from == ()
            and not algorithm.can_do_without_data
        ):
            raise UserError(f"{PARAMS}: {blamed}.learns_from: {reference} can't do without data.")
        trains = True
        if own.starts_from:
            with blaming(f"{PARAMS}: {blamed}.{STARTS_FROM}"):
                check_can_start(algorithm)
            values, trains = without_zero_length(algorithm, values, own.learns_from != ())
        config = task_settings.config_on_task(algorithm, kind, values, PARAMS, blamed)
        lacking, allowance = task_settings.lacking_needs(algorithm, kind), None
        if budget.steps and own.enabled and not lacking:
            allowance = Allowance(
                steps=budget.steps,
                action_repeat=kind.action_repeat(task, task_config(params, task, kind)),
                kind=kind,
                written=values,
                chosen=chosen_keys(params, task, name, group, algorithm),
                block=blamed,
            )
        return TaskLearner(
            name=name,
            task=task,
            algorithm=algorithm,
            reference=reference,
            group=group,
            block=block,
            unbudgeted_config=config,
            enabled=own.enabled,
            lacking=lacking,
            learns_from=own.learns_from,
            task_features=own.task_features,
            allowance=allowance,
            row=rows.get(name),
            starts_from=own.starts_from,
            trains=trains,
            written=values,
        )

    def listed(name: str) -> TaskLearner:
        values, blamed = _listed_values(params, task, name)
        owner = rows[name].sweep if name in rows else name
        reference = str(values.pop("algorithm", None) or owner)
        try:
            base = _starting_values(params, task, find_algorithm(reference))
        except UserError as error:
            remedy = f" Or give {owner} an algorithm: a built-in one, or your own module:Class."
            remedy = remedy if reference == owner else ""
            raise UserError(f"{PARAMS}: {blamed}: {error}{remedy}") from None
        stage = ONLINE if name in params.train.online else "train"
        try:
            return learner(name, reference, stage, f"train.{owner}", merged(base, values), blamed)
        except UserError as error:
            if name not in rows:
                raise
            raise UserError(rows[name].blamed_in(str(error), blamed)) from None

    learners = []
    for stage, algorithm in with_own_stage().items():
        values, blamed = block_on_task(params, task, stage)
        if stage not in params.written() and blamed == stage:
            values["enabled"] = False
        learners.append(learner(algorithm.name, algorithm.name, stage, stage, values, blamed))
    for stage, declared in stage_kinds().items():
        if name := declared.algorithm_on(params, task):
            block = f"{stage}.{task}"
            learners.append(learner(name, name, stage, block, params.written(stage, task), block))
    learners += map(listed, params.train.names)
    if params.train.sweeps and params.has_simulator(task) and needs_data(learners):
        # So that a sweep of a teacher's settings leaves the data, and its pupils, as they were.
        named = {e.policy for e in written_collect(params, task).mix.values() if e.weight}
        named -= {name for name, each in algorithms().items() if each.is_rule or each.stage}
        learners += (listed(name) for name in params.train.sweeps if name in named)
    return learners


def _listed_values(params: Params, task: str, name: str) -> tuple[dict[str, Any], str]:
    """Return the values that `train` gives a learner, and the key that errors should name."""
    row = params.train.rows.get(name)
    values, blamed = block_on_task(params, task, "train", row.sweep if row else name)
    values.pop("sweep", None)
    return row.laid_over(values) if row else values, blamed


def _starting_values(params: Params, task: str, algorithm: Algorithm) -> dict[str, Any]:
    """Return the values that a listed learner starts from: those of its algorithm's own block."""
    values: dict[str, Any] = {}
    if algorithm.stage:
        values = block_on_task(params, task, algorithm.stage)[0]
    elif algorithm.name in special_trainers() and task in task_kinds():
        values = params.written(special_trainers()[algorithm.name].name, task)
    return {key: value for key, value in values.items() if key not in ("enabled", "algorithm")}
