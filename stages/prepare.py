"""Fetch and check the task's data, and store its three splits."""

from rlyard.pipeline.inputs import check_inputs
from rlyard.pipeline.stage import run_stage
from rlyard.tasks.district.task import prepare

with run_stage() as stage:
    check_inputs(stage.params)  # Under plain `dvc repro`, this is the first chance.
    for split, size in prepare(stage.params.district, stage.paths.prepared).items():
        print(f"{split}: {size['buildings']} buildings, {size['rows']} rows")
        stage.log(0, {f"{split}/{name}": value for name, value in size.items()}, quiet=True)
    stage.artifact(stage.paths.prepared / "task.json")
