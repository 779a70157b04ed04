"""Record the mix of behaviour policies on the training split, as a Minari data set."""

import itertools
from typing import Any

from rlyard.agents.loading import make_policy
from rlyard.agents.rules.noise import Perturbed
from rlyard.data.collection import Behaviour, collect, describe
from rlyard.pipeline.stage import run_stage
from rlyard.system.files import folder_bytes, write_json
from rlyard.tasks.loading import load_task

with run_stage() as stage:
    config, task = stage.params.collect.on(stage.paths.task), load_task(stage.paths.prepared)
    behaviours = {}
    for name, episodes in config.episodes_by_name().items():
        each = config.mix[name]
        if episodes:
            policy = make_policy(each.policy, stage.paths.teachers)
            behaviours[name] = Behaviour(Perturbed(policy, each.noise, each.scale), episodes)
        elif each.weight:
            print(f"{name} gets no episode of the {config.episodes}. Raise collect.episodes.")

    numbers = itertools.count(1)

    def log_episode(name: str, summary: dict[str, Any]) -> None:
        stage.log(next(numbers), {"episode/score": summary["score"]})

    with task.make_training_env() as env:
        summaries = collect(
            env,
            behaviours,
            stage.paths.offline,
            stage.resume_folder,
            config.sequence_length,
            config.seed,
            task.conditions,
            log_episode,
        )
    size = {total: sum(s[total] for s in summaries.values()) for total in ("sequences", "steps")}
    size["bytes"] = folder_bytes(stage.paths.offline)
    print(describe(summaries, size))
    for name, summary in summaries.items():
        stage.log(0, {f"{name}/{key}": value for key, value in summary.items()}, quiet=True)
    stage.log(0, size, quiet=True)
    write_json(stage.paths.collection, size | {"policies": summaries})
    stage.artifact(stage.paths.collection)
