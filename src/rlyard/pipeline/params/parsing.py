"""Checking the values of params.yaml: each by the schema, and then together on each task."""

from __future__ import annotations

from typing import Any

from rlyard.agents import task_settings
from rlyard.agents.registry import algorithms, trainable
from rlyard.data.mix import LOGS
from rlyard.pipeline.params.by_task import (
    block_on_task,
    collect_config,
    evaluate_config,
    oracle_config,
    task_config,
)
from rlyard.pipeline.params.schema import (
    PARAMS,
    Params,
    params_model,
    with_own_stage,
)
from rlyard.pipeline.params.stage_kinds import special_trainers, stage_kinds
from rlyard.pipeline.params.task_learners import (
    is_ranked,
    learners_of,
    needs_data,
)
from rlyard.system.errors import UserError, suggestion
from rlyard.system.variables import remember_given_variables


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
    parts = [*block_on_task(params, task, "collect")[0].get("mix", ()), "random", LOGS]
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
