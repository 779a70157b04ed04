"""Fetch and check the task's data, and store its three splits and its logs."""

from rlyard.data.logs.config import LogsConfig
from rlyard.pipeline.stage.lifecycle import run_stage
from rlyard.tasks.loading import task_kinds

with run_stage() as stage:
    settings, paths = stage.settings, stage.paths
    kind = task_kinds()[settings.facts["kind"]]
    config = settings.block(kind.name, kind.Config) if kind.Config else None
    sizes = kind.prepare(paths.task, config, paths.prepared)
    if (key := f"logs.{paths.task}") in settings.params:
        from rlyard.data.logs.task_logs import import_for_task
        from rlyard.data.storage import save_dataset

        own = settings.block(key, LogsConfig)
        logs = import_for_task(paths.task, kind, paths.prepared, own)
        save_dataset(logs, paths.logs)
        kind.fit_to_logs(logs, own, paths.prepared)
        sizes["logs"] = {"episodes": len(logs.episodes), "steps": logs.steps}
    paths.logs.mkdir(exist_ok=True)
    for split, size in sizes.items():
        counts = (f"{n:,} {name.removesuffix('s') if n == 1 else name}" for name, n in size.items())
        print(f"{split}: {', '.join(counts)}")
        stage.log(0, {f"{split}/{name}": value for name, value in size.items()}, quiet=True)
    stage.artifact(paths.prepared / "task.json")
