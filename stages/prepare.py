"""Fetch and check the task's data, and store its three splits."""

from rlyard.pipeline.inputs import check_inputs
from rlyard.pipeline.stage import run_stage
from rlyard.tasks import gymnasium_task
from rlyard.tasks.district import task as district_task

with run_stage() as stage:
    params, paths = stage.params, stage.paths
    check_inputs(params)  # Under plain `dvc repro`, this is the first chance.
    if paths.task == "district":
        sizes = district_task.prepare(params.district, paths.prepared)
    else:
        sizes = gymnasium_task.prepare(paths.task, params.gymnasium, paths.prepared)
    for split, size in sizes.items():
        print(f"{split}:", ", ".join(f"{count} {name}" for name, count in size.items()))
        stage.log(0, {f"{split}/{name}": value for name, value in size.items()}, quiet=True)
    stage.artifact(paths.prepared / "task.json")
