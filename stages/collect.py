"""Record the mix of behaviour policies on the training split, and add the user's logs."""

import itertools
import shutil
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

from rlyard.agents.loading import BUILT_IN, can_play, make_policy
from rlyard.agents.rules.noise import Perturbed
from rlyard.data.collection import Behaviour, collect, describe
from rlyard.data.episodes import Episode
from rlyard.data.mix import Collect
from rlyard.data.storage import load_dataset
from rlyard.pipeline.paths import was_skipped
from rlyard.pipeline.stage.lifecycle import run_stage
from rlyard.system.files import folder_bytes, write_json
from rlyard.tasks.contract import Task
from rlyard.tasks.interface import Context
from rlyard.tasks.loading import has_simulator, load_task


def behaviours_for(
    config: Collect, task: Task, context: Context, has_logs: bool
) -> dict[str, Behaviour]:
    teachers = {name: Path(folder) for name, folder in stage.settings.facts["teachers"].items()}
    lacking = {each.policy for each in config.mix.values() if not can_play(each.policy, context)}
    config = config.without(lacking | {name for name in teachers if was_skipped(teachers[name])})
    if not (config.mix or has_logs):
        print("No policy in collect.mix can play this task, so random play is recorded.")
        config = config.or_random()
    behaviours, is_fast = {}, task.is_fast
    for name, episodes in config.episodes_by_name().items():
        each = config.mix[name]
        if episodes:
            policy = Perturbed(make_policy(each.policy, teachers), each.noise, each.scale)
            # The user's own controller may take its batch for one copy of the task.
            together = is_fast and each.policy in {*BUILT_IN, *teachers}
            make_env = partial(task.make_env, "train") if together else None
            behaviours[name] = Behaviour(policy, episodes, make_env)
        elif config.episodes:
            print(f"{name} gets no episode of the {config.episodes}. Raise collect.episodes.")
    return behaviours


def record(logged: list[Episode]) -> dict[str, dict[str, Any]]:
    config, task = stage.settings.block("collect", Collect), load_task(paths.prepared)
    numbers = itertools.count(1)

    def log_episode(name: str, summary: dict[str, Any]) -> None:
        stage.log(number := next(numbers), {"episode/score": summary["score"]})
        stage.progress(number, config.episodes)

    with closing(task.make_training_env()) as env:
        return collect(
            env,
            behaviours_for(config, task, env.context, bool(logged)),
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
    if has_simulator(paths.prepared):
        summaries = record(logged)
    else:
        summaries = {}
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
    return size | {"policies": summaries, "logs": logs}


with run_stage() as stage:
    paths = stage.paths
    if stage.settings.skip:
        stage.skip(stage.settings.skip, paths.offline)
    write_json(paths.collection, {} if stage.settings.skip else store())
    stage.artifact(paths.collection)
