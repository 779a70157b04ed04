"""Train one learner of any algorithm, on one task with one seed."""

from rlyard.agents.training import train_learner
from rlyard.pipeline.stage.lifecycle import run_stage

with run_stage(trains=True) as stage:
    if levels := stage.learner_levels():
        levels.mkdir(parents=True, exist_ok=True)
    if stage.settings.skip:
        stage.skip(stage.settings.skip, *stage.learner_outputs())
    else:
        train_learner(stage.learner_run(stage.paths.prepared), stage)
