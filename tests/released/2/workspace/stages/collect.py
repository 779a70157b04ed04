"""Record the mix of behaviour policies on the training split, and add the user's logs."""

import itertools
import shutil
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

from rlyard.agents.teaching import Teachers
from rlyard.data.collection import collect, describe
from rlyard.data.episodes import Episode
from rlyard.data.mix import Collect
from rlyard.data.storage import load_dataset
from rlyard.pipeline.paths import was_skipped
from rlyard.pipeline.stage.lifecycle import run_stage
from rlyard.system.files import folder_bytes, write_json
from rlyard.tasks.loading import load_task


def teachers_of(facts: dict[str, Any]) -> Teachers:
    policies, levels = (
        {name: Path(folder) for name, folder in facts.get(key, {}).items()}
        for key in ("teachers", "levels")
    )
    return Teachers(load_task(paths.prepared), policies, levels, facts.get("baseline", "random"))


def record(teachers: Teachers, logged: list[Episode]) -> dict[str, dict[str, Any]]:
    config, task = stage.settings.block("collect", Collect), teachers.task
    numbers, names = itertools.count(1), {*config.mix, "random"}
    # A learner picks its parts of the data by their sources.
    logged = [replace(e, source=f"logs/{e.source}") if e.source in names else e for e in logged]

    def log_episode(name: str, summary: dict[str, Any]) -> None:
        stage.log(number := next(numbers), {"episode/score": summary["score"]})
        stage.progress(number, config.episodes)

    with closing(task.make_training_env()) as env:
        return collect(
            env,
            teachers.behaviours(config, env.context, bool(logged)),
            paths.offline,
            stage.resume_folder,
            config.sequence_length,
            config.seed,
            task.conditions,
            log_episode,
            logged,
        )


def store() -> dict[str, Any]:
    """Returns the data set's size, and a summary of each policy."""
    logged = [] if was_skipped(paths.logs) else load_dataset(paths.logs).episodes
    if "collect" in stage.settings.params:
        teachers = teachers_of(stage.settings.facts)
        summaries, taught = record(teachers, logged), teachers.used
    else:  # A task of logs alone.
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
    return size | {"policies": summaries, "teachers": taught, "logs": logs}


with run_stage() as stage:
    paths = stage.paths
    if stage.settings.skip:
        stage.skip(stage.settings.skip, paths.offline)
    write_json(paths.collection, {} if stage.settings.skip else store())
    stage.artifact(paths.collection)
