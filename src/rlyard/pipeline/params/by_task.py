"""The blocks of params.yaml as one task has them: its values in `per_task` laid over each."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from rlyard.agents import task_settings
from rlyard.agents.registry import algorithms, trainable
from rlyard.data.mix import Collect
from rlyard.learning.algorithm import Algorithm
from rlyard.pipeline.params.budget import Budget
from rlyard.pipeline.params.schema import (
    PARAMS,
    Evaluate,
    Params,
    SolveOracle,
)
from rlyard.pipeline.params.stage_kinds import special_trainers
from rlyard.system.errors import UserError
from rlyard.system.settings import merged
from rlyard.tasks.contract import TaskKind


def block_on_task(params: Params, task: str, *keys: str) -> tuple[dict[str, Any], str]:
    """Return a block merged with the task's own values, and the key that errors should name."""
    own = params.written("per_task", task).get(keys[0]) or {}
    own = own.get(keys[1]) or {} if keys[1:] else own
    blamed = ".".join(["per_task", task, *keys] if own else keys)
    if not isinstance(own, dict):
        raise UserError(f"{PARAMS}: {blamed} should be a block of keys and values.")
    return merged(params.written(*keys), own), blamed


def task_values(params: Params, task: str, kind: TaskKind) -> dict[str, Any]:
    """Return the block of the task's kind as written, merged with the task's own values."""
    return block_on_task(params, task, kind.block)[0] if kind.Config else {}


def block_to_prepare(params: Params, task: str, kind: TaskKind) -> dict[str, Any]:
    """Return the kind's block under its name, without the keys that only scoring needs."""
    values = task_values(params, task, kind)
    values = {key: value for key, value in values.items() if key not in kind.scoring_keys}
    return {kind.name: values} if kind.Config else {}


def task_config(params: Params, task: str, kind: TaskKind) -> Any:
    """Return the checked block of the task's kind, or None if that kind has no block."""
    if kind.Config is None:
        return None
    values, blamed = block_on_task(params, task, kind.block)
    return kind.Config.parse(values, PARAMS, blamed)


def evaluate_config(params: Params, task: str) -> Evaluate:
    values, blamed = block_on_task(params, task, "evaluate")
    return params.once("evaluate", task, lambda: Evaluate.parse(values, PARAMS, blamed))


def budget_config(params: Params, task: str) -> Budget:
    values, blamed = block_on_task(params, task, "budget")
    return Budget.parse(values, PARAMS, blamed)


def oracle_config(params: Params, task: str) -> SolveOracle:
    values, blamed = block_on_task(params, task, "solve_oracle")
    return SolveOracle.parse(values, PARAMS, blamed)


def written_collect(params: Params, task: str) -> Collect:
    kind, (values, blamed) = params.kind_of(task), block_on_task(params, task, "collect")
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
    able = {n for n, each in trainable().items() if "data" not in each.needs and not teaches(each)}
    named = (each.policy for each in written_collect(params, task).mix.values() if each.weight)
    return [name for name in named if name in able - listed and not Path(name).is_dir()]


def collect_config(params: Params, task: str) -> Collect:
    """Return the task's `collect` block, without the built-in policies that can't play the task."""
    kind = params.kind_of(task)
    built_in = {name for name, each in algorithms().items() if each.is_rule or teaches(each)}
    unsuited = {name for name in built_in if task_settings.lacking_needs(algorithms()[name], kind)}
    config = written_collect(params, task)
    if not params.has_simulator(task):  # Nothing is recorded.
        unsuited |= {each.policy for each in config.mix.values()}
    return config.without(unsuited | set(unlisted_teachers(params, task)))


def teaches(algorithm: Algorithm) -> bool:
    """Return whether the algorithm is trained before `collect`, which can then record it."""
    return bool(algorithm.stage or algorithm.variant_of) and "data" not in algorithm.needs
