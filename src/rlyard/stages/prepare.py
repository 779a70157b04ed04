"""Fetch and check a task's data, and store its three splits and its logs."""

from __future__ import annotations

from rlyard.data.logs.config import LogsConfig
from rlyard.pipeline.params.typed_settings import PrepareSettings
from rlyard.pipeline.paths import TaskPaths
from rlyard.pipeline.stage.context import Stage
from rlyard.tasks.contract import TaskKind
from rlyard.tasks.loading import task_kinds


def run(stage: Stage, settings: PrepareSettings) -> None:
    paths, kind = stage.paths, task_kinds()[settings.kind]
    config = settings.block(kind.name, kind.Config) if kind.Config else None
    sizes = kind.prepare(paths.task, config, paths.prepared)
    if (key := f"logs.{paths.task}") in settings.params:
        sizes["logs"] = _import_logs(paths, kind, settings.block(key, LogsConfig))
    paths.logs.mkdir(exist_ok=True)
    for split, size in sizes.items():
        counts = (f"{n:,} {name.removesuffix('s') if n == 1 else name}" for name, n in size.items())
        print(f"{split}: {', '.join(counts)}")
        stage.log(0, {f"{split}/{name}": value for name, value in size.items()}, quiet=True)
    stage.artifact(paths.prepared / "task.json")


def _import_logs(paths: TaskPaths, kind: TaskKind, config: LogsConfig) -> dict[str, int]:
    """Store the task's logs as a data set, and return its size."""
    from rlyard.data.logs.task_logs import import_for_task  # These two are slow to import.
    from rlyard.data.storage import save_dataset

    logs = import_for_task(paths.task, kind, paths.prepared, config)
    save_dataset(logs, paths.logs)
    kind.fit_to_logs(logs, config, paths.prepared)
    return {"episodes": len(logs.episodes), "steps": logs.steps}
