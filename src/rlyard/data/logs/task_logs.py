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
from rlyard.tasks.contract import TaskKind
from rlyard.tasks.formulas import Formulas
from rlyard.tasks.loading import has_simulator, load_task


def import_for_task(name: str, kind: TaskKind, prepared: Path, config: LogsConfig) -> Dataset:
    key, has_formula = f"logs.{name}", "reward formula" in kind.provides
    if config.rewards == "recomputed" and not has_formula:
        raise UserError(f"{key}.rewards: {name} has no formula to recompute its rewards with.")
    if not has_simulator(prepared):
        return replace(import_logs(config), conditions={"task": name})
    task = load_task(prepared)
    with closing(task.make_training_env()) as env:
        data = import_logs(config, env.context)
        if has_formula and config.rewards != "logged":
            if not (formula := getattr(env, "formulas", Formulas()).reward):
                raise UserError(
                    f"{key}: the {name}'s observations don't give its reward. If the logs have "
                    f"that reward, set {key}.rewards to logged."
                )
            check_only = config.rewards == "check"
            if not (check_only and data.conditions == task.conditions):
                data = with_rewards_of(formula, data, check_only, key)
    return replace(data, conditions=task.conditions)
