"""Train one learner of any algorithm, on one task with one seed."""

from __future__ import annotations

from rlyard.agents.training import train_learner
from rlyard.pipeline.params.typed_settings import TrainSettings
from rlyard.pipeline.stage.context import Stage
from rlyard.stages.learner_run import learner_run


def run(stage: Stage, settings: TrainSettings) -> None:
    if settings.has_levels:  # DVC wants this output even if nothing is written to it.
        levels = stage.paths.levels(settings.folder, stage.seed if settings.seeded else None)
        levels.mkdir(parents=True, exist_ok=True)
    train_learner(learner_run(stage, settings, stage.paths.prepared), stage)
