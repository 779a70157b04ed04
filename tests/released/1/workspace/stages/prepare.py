"""Fetch and check the task's data, and store its three splits and its logs."""

from rlyard.pipeline.inputs import check_inputs
from rlyard.pipeline.stage import run_stage
from rlyard.tasks import gymnasium_task, log_task
from rlyard.tasks.district import task as district_task

with run_stage() as stage:
    params, paths = stage.params, stage.paths
    check_inputs(params)  # Under plain `dvc repro`, this is the first chance.
    if paths.task == "district":
        sizes = district_task.prepare(params.district, paths.prepared)
    elif params.has_simulator(paths.task):
        sizes = gymnasium_task.prepare(paths.task, params.gymnasium, paths.prepared)
    else:
        print(f"{paths.task} has logs and no simulator, so its learners will not be scored.")
        log_task.prepare(paths.task, paths.prepared)
        sizes = {}
    if paths.task in params.logs:
        from rlyard.data.storage import save_dataset
        from rlyard.pipeline.task_logs import logs_for

        logs = logs_for(paths, params.logs[paths.task])
        save_dataset(logs, paths.logs)
        sizes["logs"] = {"episodes": len(logs.episodes), "steps": logs.steps}
    paths.logs.mkdir(exist_ok=True)
    for split, size in sizes.items():
        print(
            f"{split}:",
            ", ".join(f"{n:,} {name[: -1 if n == 1 else None]}" for name, n in size.items()),
        )
        stage.log(0, {f"{split}/{name}": value for name, value in size.items()}, quiet=True)
    stage.artifact(paths.prepared / "task.json")
