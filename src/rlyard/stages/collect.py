"""Record the mix of behaviour policies on the training split, and add the user's logs."""

from __future__ import annotations

import itertools
import shutil
from contextlib import closing
from dataclasses import replace
from typing import Any

from rlyard.agents.teaching import Teachers
from rlyard.data.collection import collect, describe
from rlyard.data.episodes import Episode
from rlyard.data.mix import Collect
from rlyard.data.storage import load_dataset
from rlyard.pipeline.params.typed_settings import CollectSettings
from rlyard.pipeline.paths import was_skipped
from rlyard.pipeline.stage.context import Stage
from rlyard.system.files import folder_bytes, write_json
from rlyard.tasks.loading import load_task


def run(stage: Stage, settings: CollectSettings) -> None:
    paths = stage.paths
    logged = [] if was_skipped(paths.logs) else load_dataset(paths.logs).episodes
    if "collect" in settings.params:
        task = load_task(paths.prepared)
        teachers = Teachers(task, settings.teachers, settings.levels, settings.baseline)
        summaries = _record(stage, settings.block("collect", Collect), teachers, logged)
        taught = teachers.used
    else:  # The task has only its logs.
        summaries, taught = {}, {}
        shutil.copytree(
            paths.logs, paths.offline, copy_function=shutil.copyfile, dirs_exist_ok=True
        )
    logs = {"sequences": len(logged), "steps": sum(map(len, logged))}
    size = {total: sum(each[total] for each in (logs, *summaries.values())) for total in logs}
    size["bytes"] = folder_bytes(paths.offline)
    print(describe(summaries, size) + (f", with {logs['steps']:,} steps of logs" if logged else ""))
    for name, summary in summaries.items():
        stage.log(0, {f"{name}/{key}": value for key, value in summary.items()}, quiet=True)
    stage.log(0, size, quiet=True)
    write_json(paths.collection, size | {"policies": summaries, "teachers": taught, "logs": logs})
    stage.artifact(paths.collection)


def _record(
    stage: Stage, config: Collect, teachers: Teachers, logged: list[Episode]
) -> dict[str, dict[str, Any]]:
    """Write the data set, and return a summary of each policy's episodes."""
    numbers, names = itertools.count(1), {*config.mix, "random"}
    # A learner picks its parts of the data by their sources, so a log's must differ from these.
    logged = [replace(e, source=f"logs/{e.source}") if e.source in names else e for e in logged]

    def log_episode(name: str, summary: dict[str, Any]) -> None:
        stage.log(number := next(numbers), {"episode/score": summary["score"]})
        stage.progress(number, config.episodes)

    with closing(teachers.task.make_training_env()) as env:
        return collect(
            env,
            teachers.behaviours(config, env.context, bool(logged)),
            stage.paths.offline,
            stage.resume_folder,
            config.sequence_length,
            config.seed,
            teachers.task.conditions,
            log_episode,
            logged,
        )
