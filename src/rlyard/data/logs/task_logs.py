"""Importing the logs that params.yaml lists for a task, and fitting them to that task."""

from __future__ import annotations

from contextlib import closing
from dataclasses import replace
from pathlib import Path

from rlyard.data.episodes import Dataset
from rlyard.data.logs.config import LogsConfig
from rlyard.data.logs.fitting import with_rewards_of
from rlyard.data.logs.importing import import_logs
from rlyard.system.errors import UserError
from rlyard.tasks.contract import Task, TaskKind
from rlyard.tasks.formulas import Formulas
from rlyard.tasks.interface import BatchEnv
from rlyard.tasks.loading import has_simulator, load_task


def import_for_task(name: str, kind: TaskKind, prepared: Path, config: LogsConfig) -> Dataset:
    """Import the logs of a prepared task."""
    key = f"logs.{name}"
    check_reward_source(name, kind, config, key)
    if not has_simulator(prepared):
        return replace(import_logs(config), conditions={"task": name})
    task = load_task(prepared)
    with closing(task.make_training_env()) as env:
        return with_task_rewards(import_logs(config, env.context), kind, task, env, config, key)


def check_reward_source(name: str, kind: TaskKind, config: LogsConfig, key: str) -> None:
    """Refuse to recompute the rewards of a task that has no formula for them."""
    if config.rewards == "recomputed" and "reward formula" not in kind.provides:
        raise UserError(f"{key}.rewards: {name} has no formula to recompute its rewards with.")


def with_task_rewards(
    data: Dataset, kind: TaskKind, task: Task, env: BatchEnv, config: LogsConfig, key: str
) -> Dataset:
    """Return the logs with the task's conditions, once their rewards are checked or recomputed."""
    if "reward formula" in kind.provides and config.rewards != "logged":
        if not (formula := getattr(env, "formulas", Formulas()).reward):
            raise UserError(
                f"{key}: the {kind.block}'s observations don't give its reward. If the logs have "
                f"that reward, set {key}.rewards to logged."
            )
        check_only = config.rewards == "check"
        if not (check_only and data.conditions == task.conditions):
            data = with_rewards_of(formula, data, check_only, key)
    return replace(data, conditions=task.conditions)
