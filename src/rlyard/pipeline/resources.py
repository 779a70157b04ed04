"""What a training stage needs of a machine."""

from __future__ import annotations

from typing import NamedTuple

from rlyard.pipeline.params.by_task import learners_of
from rlyard.pipeline.params.schema import Params


class Processes(NamedTuple):
    """The processes that a stage starts on Ray, beside its own."""

    env_runners: int = 0
    learners: int = 0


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
