"""What a stage needs of a machine. Stages have DVC's names, such as train_dt@district-0."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from rlyard.pipeline.params.compute import Compute
from rlyard.pipeline.params.stage_kinds import Processes, StageKind, stage_kinds

if TYPE_CHECKING:
    from rlyard.pipeline.params.schema import Params

SCHEDULED_TIMEOUT = 24 * 3600.0
_DEPLOYMENT_RUN = "PREFECT__FLOW_RUN_ID"  # Prefect sets it for a deployment's run, and no other.


def time_limit(compute: Compute) -> float | None:
    """Return the seconds that a stage may take. A scheduled, unattended run always has a limit."""
    if compute.stage_timeout is None and _DEPLOYMENT_RUN in os.environ:
        return SCHEDULED_TIMEOUT
    return compute.stage_timeout


def _declaration_of(stage: str) -> StageKind:
    """Return the stage's declaration, or one with the defaults if it has none by that name."""
    return stage_kinds().get(stage.partition("@")[0]) or StageKind()


def usual_seconds(stage: str) -> float:
    """Return roughly how long a stage takes. A learner's algorithm has a better estimate."""
    return _declaration_of(stage).usual_seconds


def is_training(stage: str) -> bool:
    """Return whether a stage may use a GPU or a cluster. Any that is named train_... may."""
    return stage.startswith("train_") or _declaration_of(stage).Settings.trains


def processes_of(params: Params, stage: str) -> Processes:
    """Return the processes that a stage starts on Ray, beside its own."""
    from rlyard.pipeline.params.task_learners import learners_of  # Most stages need no schema.

    declared, task = _declaration_of(stage), stage.partition("@")[2].rpartition("-")[0]
    if task in declared.own_tasks(params):
        return declared.processes(params, task)
    learners = (each for task in params.tasks for each in learners_of(params, task))
    own = next((each for each in learners if stage in map(each.stage, params.seeds)), None)
    return Processes.asked_by(own.config) if own else Processes()
