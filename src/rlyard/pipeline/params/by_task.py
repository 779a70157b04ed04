"""Each task's settings.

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
from rlyard.agents.registry import algorithms, find_algorithm, trainable
from rlyard.agents.starting import STARTS_FROM, check_can_start, without_zero_length
from rlyard.data.mix import LOGS, Collect
from rlyard.learning.algorithm import Algorithm
from rlyard.pipeline.params.budget import Allowance, Budget, Budgeted
from rlyard.pipeline.params.schema import (
    ONLINE,
    PARAMS,
    Evaluate,
    LearnerBlock,
    Params,
    SolveOracle,
    params_model,
    with_own_stage,
)
from rlyard.pipeline.params.stage_kinds import special_trainers, stage_kinds
from rlyard.pipeline.params.sweeps import SweepRow
from rlyard.pipeline.paths import TaskPaths
from rlyard.system.errors import UserError, blaming, suggestion
from rlyard.system.settings import Settings, merged
from rlyard.system.variables import remember_given_variables
from rlyard.tasks.contract import TaskKind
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


def parse_params(values: Any) -> Params:
    """Check params.yaml's values, and the settings that they give each task."""
    remember_given_variables()  # The checks import the user's modules.
    params = params_model().parse(values, PARAMS)
    _check_names(params)
    allowed = [*with_own_stage(), "budget", "train", "solve_oracle", "collect", "evaluate"]
    for task in dict.fromkeys([*params.tasks, *params.per_task]):
        kind = params.kind_of(task)
        keys = [*allowed, kind.block] if kind.Config else allowed
        if unknown := [key for key in params.written("per_task", task) if key not in keys]:
            key = f"per_task.{task}.{unknown[0]}"
            raise UserError(f"{PARAMS}: unknown key {key}. {suggestion(unknown[0], keys)}")
        known = [*params.train.names, *params.written("train").keys() - {"learners"}]
        if unknown := [n for n in params.written("per_task", task, "train") if n not in known]:
            raise UserError(
                f"{PARAMS}: per_task.{task}.train.{unknown[0]}: train has no such learner. "
                f"To leave a learner out on this task, give it `enabled: false` here."
            )
        _check_sweeps_are_shared(params, task)
        task_config(params, task, kind)
        _check_task(params, task)
    return params


def _check_names(params: Params) -> None:
    own_rows = {name for name, each in algorithms().items() if each.stage}
    own_rows |= {name for task in params.tasks for name in params.kind_of(task).baselines}
    # A learner's results go in results/TASK/NAME, beside those of the oracle and of added stages.
    folders = {stage.folder or stage.name for stage in stage_kinds().values() if stage.block()}
    # `rlyard run` takes a sweep such as dt off the list.
    swept = params.train.sweeps.keys() & {each.name for each in with_own_stage().values()}
    for name in (name for name in params.train.listed if name not in swept):
        if name in {*own_rows, *special_trainers(), *folders, "oracle", "learners", "film"}:
            remedy = f", as in my_{name}: {{algorithm: {name}}}" if name in trainable() else ""
            if remedy and (stage := trainable()[name].stage):
                remedy += f", or take it off the list, since {stage} trains it"
            raise UserError(
                f"{PARAMS}: train.learners: {name} is a built-in name. Choose another{remedy}."
            )


def _check_sweeps_are_shared(params: Params, task: str) -> None:
    """Refuse values for one task that would make a sweep's rows differ from their labels."""
    for name, block in params.written("per_task", task, "train").items():
        key = f"{PARAMS}: per_task.{task}.train.{name}"
        if row := params.train.rows.get(name):
            raise UserError(f"{key}: this is a sweep's row. Give the block of {row.sweep} instead.")
        if isinstance(block, dict) and "sweep" in block:
            raise UserError(
                f"{key}.sweep: a sweep is the same on every task. Move it to train.{name}, and "
                "give it `enabled: false` on the tasks that it should leave out."
            )


def _check_task(params: Params, task: str) -> None:
    oracle_config(params, task)
    learners = learners_of(params, task)
    rules = [each for each in algorithms().values() if each.is_rule and each.needs]
    taken = {"oracle"} | {
        each.name for each in rules if not task_settings.lacking_needs(each, params.kind_of(task))
    }
    taken |= {each.name for each in learners if each.seeded and is_ranked(params, each)}
    if both := taken & set(evaluate_config(params, task).controllers):
        kind = "a built-in" if min(both) in {*algorithms(), "oracle"} else "a learner's"
        raise UserError(
            f"{PARAMS}: evaluate.controllers: {min(both)} is {kind} name. Choose another."
        )
    collect = collect_config(params, task)
    parts = [*_layers(params, task, "collect")[0].get("mix", ()), "random", LOGS]
    for learner in learners:
        if unknown := [part for part in learner.learns_from or () if part not in parts]:
            swept = ".sweep" if learner.row and "learns_from" in learner.row.values else ""
            raise UserError(
                f"{PARAMS}: {learner.block}{swept}.learns_from: collect.mix has no {unknown[0]}. "
                + suggestion(unknown[0], [*parts, "all", "none"])
            )
    has_data = collect.episodes or task in params.logs
    if task in params.tasks and needs_data(learners) and not has_data:
        raise UserError(f"{PARAMS}: collect.episodes is 0, but logs has nothing for {task}.")


def _layers(params: Params, task: str, *keys: str) -> tuple[dict[str, Any], str]:
    """Return a block merged with the task's own values, and the key that errors should name."""
    own = params.written("per_task", task).get(keys[0]) or {}
    own = own.get(keys[1]) or {} if keys[1:] else own
    blamed = ".".join(["per_task", task, *keys] if own else keys)
    if not isinstance(own, dict):
        raise UserError(f"{PARAMS}: {blamed} should be a block of keys and values.")
    return merged(params.written(*keys), own), blamed


def task_values(params: Params, task: str, kind: TaskKind) -> dict[str, Any]:
    """Return the block of the task's kind as written, merged with the task's own values."""
    return _layers(params, task, kind.block)[0] if kind.Config else {}


def block_to_prepare(params: Params, task: str, kind: TaskKind) -> dict[str, Any]:
    """Return the kind's block under its name, without the keys that only scoring needs."""
    values = task_values(params, task, kind)
    values = {key: value for key, value in values.items() if key not in kind.scoring_keys}
    return {kind.name: values} if kind.Config else {}


def task_config(params: Params, task: str, kind: TaskKind) -> Any:
    """Return the checked block of the task's kind, or None if that kind has no block."""
    if kind.Config is None:
        return None
    values, blamed = _layers(params, task, kind.block)
    return kind.Config.parse(values, PARAMS, blamed)


def evaluate_config(params: Params, task: str) -> Evaluate:
    values, blamed = _layers(params, task, "evaluate")
    return params.once("evaluate", task, lambda: Evaluate.parse(values, PARAMS, blamed))


def budget_config(params: Params, task: str) -> Budget:
    values, blamed = _layers(params, task, "budget")
    return Budget.parse(values, PARAMS, blamed)


def oracle_config(params: Params, task: str) -> SolveOracle:
    values, blamed = _layers(params, task, "solve_oracle")
    return SolveOracle.parse(values, PARAMS, blamed)


def _written_collect(params: Params, task: str) -> Collect:
    kind, (values, blamed) = params.kind_of(task), _layers(params, task, "collect")
    own_mix = params.written("per_task", task, "collect").get("mix")
    if isinstance(own_mix, dict):  # It replaces the block's, whose entries only fill in a policy.
        values["mix"] = {
            name: each if isinstance(each, dict) and "policy" in each else values["mix"][name]
            for name, each in own_mix.items()
        }
    return Collect.parse(merged(kind.defaults("collect"), values), PARAMS, blamed)


def unlisted_teachers(params: Params, task: str) -> list[str]:
    """Return the algorithms that the mix names as teachers, and that no list trains."""
    listed = {*params.train.names, *params.train.sweeps, *special_trainers()}
    able = {n for n, each in trainable().items() if "data" not in each.needs and not _teaches(each)}
    named = (each.policy for each in _written_collect(params, task).mix.values() if each.weight)
    return [name for name in named if name in able - listed and not Path(name).is_dir()]


def collect_config(params: Params, task: str) -> Collect:
    """Return the task's `collect` block, without the built-in policies that can't play the task."""
    kind = params.kind_of(task)
    built_in = {name for name, each in algorithms().items() if each.is_rule or _teaches(each)}
    unsuited = {name for name in built_in if task_settings.lacking_needs(algorithms()[name], kind)}
    config = _written_collect(params, task)
    if not params.has_simulator(task):  # Nothing is recorded.
        unsuited |= {each.policy for each in config.mix.values()}
    return config.without(unsuited | set(unlisted_teachers(params, task)))


def _teaches(algorithm: Algorithm) -> bool:
    """Return whether the algorithm is trained before `collect`, which can then record it."""
    return bool(algorithm.stage or algorithm.variant_of) and "data" not in algorithm.needs


def teachers(params: Params, task: str) -> dict[str, Path]:
    """Return the folders of the controllers that are made before `collect`, by name."""
    own = [each for each in learners_of(params, task) if not each.is_listed or each.group == ONLINE]
    # Where a stage is switched off, a folder of the user's own may have its name.
    return {
        each.name: each.policy(params.seeds[0])
        for each in own
        if (each.group == ONLINE or _teaches(each.algorithm))
        and (each.enabled or not Path(each.name).is_dir())
    }


def needs_data(learners: list[TaskLearner]) -> bool:
    return any(each.is_trained and each.needs_data for each in learners)


def is_ranked(params: Params, learner: TaskLearner) -> bool:
    chosen = evaluate_config(params, learner.task).learners
    is_chosen = chosen is None or learner.name in chosen or learner.is_listed or not learner.seeded
    return learner.is_trained and is_chosen


def learners_of(params: Params, task: str) -> list[TaskLearner]:
    """Return every learner that has a stage for this task, whether it is trained or not."""
    return list(params.once("learners", task, lambda: tuple(_learners(params, task))))


def learner_named(params: Params, task: str, name: str) -> TaskLearner:
    return next(each for each in learners_of(params, task) if each.name == name)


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
        values, blamed = _layers(params, task, stage)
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
        named = {e.policy for e in _written_collect(params, task).mix.values() if e.weight}
        named -= {name for name, each in algorithms().items() if each.is_rule or each.stage}
        learners += (listed(name) for name in params.train.sweeps if name in named)
    return learners


def _listed_values(params: Params, task: str, name: str) -> tuple[dict[str, Any], str]:
    """Return the values that `train` gives a learner, and the key that errors should name."""
    row = params.train.rows.get(name)
    values, blamed = _layers(params, task, "train", row.sweep if row else name)
    values.pop("sweep", None)
    return row.laid_over(values) if row else values, blamed


def chosen_keys(params: Params, task: str, name: str, group: str, algorithm: Algorithm) -> set[str]:
    """Return the keys that a learner gets from `train` or `per_task`."""
    keys = set(_listed_values(params, task, name)[0]) if group in ("train", ONLINE) else set()
    return keys | set(params.written("per_task", task, algorithm.stage) if algorithm.stage else ())


def _starting_values(params: Params, task: str, algorithm: Algorithm) -> dict[str, Any]:
    """Return the values that a listed learner starts from: those of its algorithm's own block."""
    values: dict[str, Any] = {}
    if algorithm.stage:
        values = _layers(params, task, algorithm.stage)[0]
    elif algorithm.name in special_trainers() and task in task_kinds():
        values = params.written(special_trainers()[algorithm.name].name, task)
    return {key: value for key, value in values.items() if key not in ("enabled", "algorithm")}
