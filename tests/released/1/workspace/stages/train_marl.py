"""Train a multi-agent task: the district on RLlib, the game on TF-Agents, your own on either."""

import shutil
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from rlyard.agents.marl.config import RLlibConfig, TeamConfig
from rlyard.pipeline.stage import Stage, run_stage
from rlyard.system.files import atomic_folder, read_json
from rlyard.system.plugins import portable_factory
from rlyard.system.side_envs import call_in_side
from rlyard.tasks.multi_agent import read_task

HEADLINES = ("validation/score", "/episode_return", "/return_against_scripted")  # For the terminal.


def on_rllib(stage: Stage, make_env: Callable[[], Any], config: RLlibConfig, **options: Any) -> Any:
    from rlyard.agents.marl.rllib.training import train

    policy, progress = train(
        make_env,
        config,
        seed=stage.seed,
        device=stage.params.compute.device,
        log=stage.logger(HEADLINES, config.checkpoint_every),
        checkpoint=stage.resume_folder / "checkpoint.safetensors",
        **options,
    )
    stage.record_cost(cost, progress.env_steps, progress.seconds)
    return policy


def on_tf_agents(stage: Stage, function: str, every: int, **arguments: Any) -> Any:
    options = {"seed": stage.seed, "device": stage.params.compute.device}
    log, work = stage.logger(HEADLINES, every), str(stage.resume_folder)
    return call_in_side("tf-agents", function, log, folder=work, **options, **arguments)


def train_district(stage: Stage) -> None:
    from rlyard.agents.judging import Judge
    from rlyard.tasks.district.task import DistrictTask
    from rlyard.tasks.rollout import mean_score

    task = DistrictTask.load(stage.paths.prepared_marl)
    with task.make_env("validation") as validation:
        config = stage.params.train_marl.district.on(validation.context.observation_names)
        judge = Judge(partial(mean_score, validation), task.lower_is_better)
        policy = on_rllib(stage, task.env_maker("train", config.copies), config, judge=judge)
    policy.conditions = task.conditions
    policy.save(folder)
    if config.algorithm not in stage.params.learners:
        print(f"To rank it, add {config.algorithm} to evaluate.learners.")


def train_game(stage: Stage) -> None:
    config, game = stage.params.train_marl.netdefence, read_task(stage.paths.prepared_marl)["game"]
    job = "rlyard.agents.marl.tf.jobs:train_game"
    on_tf_agents(stage, job, config.snapshot_every, game=game, config=config.model_dump())
    with atomic_folder(folder) as draft:
        for side in ("red", "blue"):
            shutil.copytree(stage.resume_folder / side, draft / side)
    spent = read_json(stage.resume_folder / "cost.json")
    stage.record_cost(cost, spent["env_steps"], spent["seconds"])


def train_own(stage: Stage) -> None:
    own = stage.params.train_marl.own[stage.paths.task]
    if own.backend == "rllib":
        on_rllib(stage, portable_factory(own.environment), own).save(folder)
        return
    job, config = (
        "rlyard.agents.marl.tf.jobs:train_own",
        own.model_dump(include={*TeamConfig.model_fields}),
    )
    spent = on_tf_agents(
        stage, job, own.checkpoint_every, environment=own.environment, config=config
    )
    with atomic_folder(folder) as draft:
        shutil.copytree(stage.resume_folder / "policy", draft, dirs_exist_ok=True)
    stage.record_cost(cost, *spent)


with run_stage(trains=True) as stage:
    folder: Path = stage.paths.policy("marl", stage.seed)
    cost = stage.paths.training("marl", stage.seed)
    if not any(stage.paths.prepared_marl.iterdir()):
        stage.skip("tasks leaves the district out", folder, cost.parent)
    else:
        trainers = {"district": train_district, "netdefence": train_game}
        trainers.get(stage.paths.task, train_own)(stage)
        stage.artifact(folder, "policy")
