"""What a stage needs of a machine."""

from __future__ import annotations

import os
from typing import NamedTuple

from rlyard.pipeline.params.by_task import learners_of
from rlyard.pipeline.params.schema import Compute, Params

SCHEDULED_TIMEOUT = 24 * 3600.0
_DEPLOYMENT_RUN = "PREFECT__FLOW_RUN_ID"  # Prefect sets it for a deployment's run, and no other.


class Processes(NamedTuple):
    """The processes that a stage starts on Ray, beside its own."""

    env_runners: int = 0
    learners: int = 0


def time_limit(compute: Compute) -> float | None:
    """The seconds that a stage may take. A scheduled, unattended run always has a limit."""
    if compute.stage_timeout is None and _DEPLOYMENT_RUN in os.environ:
        return SCHEDULED_TIMEOUT
    return compute.stage_timeout


def is_training(stage: str) -> bool:
    return stage.startswith(("train_", "train@", "best_response"))


def processes_of(params: Params, stage: str) -> Processes:
    """An algorithm asks for them with settings of these two names."""
    group, _, item = stage.partition("@")
    config: object = params.train_marl.own.get(item.rpartition("-")[0])
    if group != "train_marl" or config is None:
        learners = (each for task in params.tasks for each in learners_of(params, task))
        own = (each for each in learners if stage in map(each.stage, params.seeds))
        config = next((each.config for each in own if "team" in each.algorithm.needs), None)
    return Processes(*(getattr(config, name, 0) for name in Processes._fields))
