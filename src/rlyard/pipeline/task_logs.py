"""Importing the logs that params.yaml gives a task, so that they suit it."""

from __future__ import annotations

from dataclasses import replace

from rlyard.data.episodes import Dataset
from rlyard.data.logs.config import LogsConfig
from rlyard.data.logs.fitting import with_rewards_of
from rlyard.data.logs.importing import import_logs
from rlyard.pipeline.paths import TaskPaths
from rlyard.system.errors import UserError
from rlyard.tasks.district.env import DistrictEnv
from rlyard.tasks.loading import load_task
from rlyard.tasks.log_task import has_simulator


def logs_for(paths: TaskPaths, config: LogsConfig) -> Dataset:
    """The task must have been prepared."""
    key = f"logs.{paths.task}"
    if config.rewards == "recomputed" and paths.task != "district":
        raise UserError(f"{key}.rewards: only the district's can be recomputed.")
    if not has_simulator(paths.prepared):
        return replace(import_logs(config), conditions={"task": paths.task})
    task = load_task(paths.prepared)
    with task.make_training_env() as env:
        data = import_logs(config, env.context)
        if isinstance(env, DistrictEnv) and config.rewards != "logged":
            if formula := env.formulas.reward:
                check_only = config.rewards == "check"
                if not (check_only and data.conditions == task.conditions):
                    data = with_rewards_of(formula, data, check_only, key)
            else:
                raise UserError(
                    f"{key}: the district's observations don't give its reward. If the logs have "
                    f"that reward, set {key}.rewards to logged."
                )
    return replace(data, conditions=task.conditions)
