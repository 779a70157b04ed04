"""Record the mix of behaviour policies on the training split, and add the user's logs."""

import itertools
import shutil
from functools import partial
from typing import Any

from rlyard.agents.loading import BUILT_IN, make_policy
from rlyard.agents.rules.noise import Perturbed
from rlyard.agents.rules.simple import unplayable_rules
from rlyard.data.collection import Behaviour, collect, describe
from rlyard.data.episodes import Episode
from rlyard.data.storage import load_dataset
from rlyard.pipeline.paths import was_skipped
from rlyard.pipeline.stage import Stage, run_stage
from rlyard.system.errors import UserError
from rlyard.system.files import folder_bytes, write_json
from rlyard.tasks.district.task import DistrictTask
from rlyard.tasks.interface import Context
from rlyard.tasks.loading import Task, load_task
from rlyard.tasks.log_task import has_simulator


def behaviours_for(stage: Stage, task: Task, context: Context) -> dict[str, Behaviour]:
    teachers = stage.params.teachers(stage.paths.task)
    is_batched = isinstance(task, DistrictTask) and task.is_fast
    lacking = unplayable_rules(context) | {name for name in teachers if was_skipped(teachers[name])}
    config, behaviours = stage.params.collect.on(stage.paths.task, lacking), {}
    for name, episodes in config.episodes_by_name().items():
        each = config.mix[name]
        if episodes:
            policy = Perturbed(make_policy(each.policy, teachers), each.noise, each.scale)
            # The user's own controller may take its batch for one district.
            together = is_batched and each.policy in {*BUILT_IN, *teachers}
            make_env = partial(task.make_env, "train") if together else None
            behaviours[name] = Behaviour(policy, episodes, make_env)
        elif each.weight and config.episodes:
            print(f"{name} gets no episode of the {config.episodes}. Raise collect.episodes.")
    return behaviours


def record(stage: Stage, logged: list[Episode]) -> dict[str, dict[str, Any]]:
    config, task, numbers = stage.params.collect, load_task(paths.prepared), itertools.count(1)

    def log_episode(name: str, summary: dict[str, Any]) -> None:
        stage.log(next(numbers), {"episode/score": summary["score"]})

    with task.make_training_env() as env:
        if not ((behaviours := behaviours_for(stage, task, env.context)) or logged):
            raise UserError("No policy in collect.mix can play this task. Give random a weight.")
        return collect(
            env,
            behaviours,
            paths.offline,
            stage.resume_folder,
            config.sequence_length,
            config.seed,
            task.conditions,
            log_episode,
            logged,
        )


with run_stage() as stage:
    paths = stage.paths
    logged = [] if was_skipped(paths.logs) else load_dataset(paths.logs).episodes
    if has_simulator(paths.prepared):
        summaries = record(stage, logged)
    else:
        summaries = {}
        shutil.copytree(
            paths.logs, paths.offline, copy_function=shutil.copyfile, dirs_exist_ok=True
        )
    logs = {"sequences": len(logged), "steps": sum(map(len, logged))}
    size = {total: sum(each[total] for each in (logs, *summaries.values())) for total in logs}
    size["bytes"] = folder_bytes(paths.offline)
    print(describe(summaries, size) + f", with {logs['steps']:,} steps of logs" * bool(logged))
    for name, summary in summaries.items():
        stage.log(0, {f"{name}/{key}": value for key, value in summary.items()}, quiet=True)
    stage.log(0, size, quiet=True)
    write_json(paths.collection, size | {"policies": summaries, "logs": logs})
    stage.artifact(paths.collection)
