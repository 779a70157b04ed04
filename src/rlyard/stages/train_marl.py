"""Train a multi-agent task: a team on RLlib, a game on TF-Agents, and the user's own on either."""

from __future__ import annotations

import shutil
from typing import Any

from rlyard.agents.marl import MultiAgentPPO
from rlyard.agents.marl.config import TeamConfig
from rlyard.agents.marl.params import MarlOwn
from rlyard.agents.marl.tf.config import SelfPlayConfig
from rlyard.agents.starting import StartingPoint, add_experience, cost_of_start
from rlyard.agents.training import train_learner
from rlyard.learning.history import finite_numbers
from rlyard.learning.metrics import Log
from rlyard.pipeline.stage.context import Stage
from rlyard.stages.learner_run import learner_run, starting_point
from rlyard.stages.marl_settings import MARL_FOLDER, TrainMarlSettings, prepared_folder
from rlyard.system.files import atomic_folder, read_json
from rlyard.system.plugins import portable_factory
from rlyard.system.side_envs import call_in_side
from rlyard.tasks.contract import read_task
from rlyard.tasks.loading import task_kinds
from rlyard.tasks.parallel import environment_factory


def run(stage: Stage, settings: TrainMarlSettings) -> None:
    if settings.algorithm:
        train_learner(learner_run(stage, settings, prepared_folder(stage.paths.task)), stage)
        return
    start = starting_point(settings.start)
    evidence = cost_of_start(start)  # And what the checks of a team read.
    if settings.scripted_players:
        config = settings.block(settings.block_key, SelfPlayConfig)
        env_steps, seconds = _train_game(stage, config, settings.scripted_players)
    else:
        own = settings.block(settings.block_key, MarlOwn)
        evidence["settings"] = finite_numbers(own.model_dump())
        if own.backend == "rllib":
            env_steps, seconds, evidence["measures"] = _train_on_rllib(stage, own, start)
        else:
            env_steps, seconds = _train_on_tf_agents(stage, own)
    stage.record_cost(stage.paths.training(MARL_FOLDER, stage.seed), env_steps, seconds, **evidence)
    stage.artifact(stage.paths.policy(MARL_FOLDER, stage.seed), "policy")


def _train_game(stage: Stage, config: SelfPlayConfig, scripted_players: str) -> tuple[int, float]:
    """Train each side by self-play, and return the environment steps and seconds that it took."""
    _call_tf_agents(
        stage,
        "rlyard.agents.marl.tf.jobs:train_game",
        stage.logger(MultiAgentPPO.headlines, config.snapshot_every, config.rounds),
        game=read_task(prepared_folder(stage.paths.task))["game"],
        config=config.model_dump(),
        scripted_players=scripted_players,
    )
    with atomic_folder(stage.paths.policy(MARL_FOLDER, stage.seed)) as draft:
        for side in task_kinds()[stage.paths.task].sides:
            shutil.copytree(stage.resume_folder / side, draft / side)
    spent = read_json(stage.resume_folder / "cost.json")
    return spent["env_steps"], spent["seconds"]


def _train_on_rllib(
    stage: Stage, own: MarlOwn, start: StartingPoint | None
) -> tuple[int, float, dict[str, float]]:
    from rlyard.agents.marl.rllib.training import train  # RLlib is slow to import.

    policy, progress = train(
        portable_factory(own.environment, environment_factory),
        own,
        seed=stage.seed,
        device=stage.device,
        deterministic=stage.deterministic,
        log=stage.logger(MultiAgentPPO.headlines, own.checkpoint_every, own.iterations),
        checkpoint=stage.resume_folder / "checkpoint.safetensors",
        start=start.load() if start else None,
    )
    policy.save(folder := stage.paths.policy(MARL_FOLDER, stage.seed))
    add_experience(folder, start, progress.env_steps)
    return progress.env_steps, progress.seconds, progress.measures()


def _train_on_tf_agents(stage: Stage, own: MarlOwn) -> tuple[int, float]:
    env_steps, seconds = _call_tf_agents(
        stage,
        "rlyard.agents.marl.tf.jobs:train_environment",
        stage.logger(MultiAgentPPO.headlines, own.checkpoint_every, own.iterations),
        environment=own.environment,
        config=own.model_dump(include={*TeamConfig.model_fields}),
    )
    with atomic_folder(stage.paths.policy(MARL_FOLDER, stage.seed)) as draft:
        shutil.copytree(stage.resume_folder / "policy", draft, dirs_exist_ok=True)
    return env_steps, seconds


def _call_tf_agents(stage: Stage, function: str, log: Log, **arguments: Any) -> Any:
    options = {"folder": str(stage.resume_folder), "seed": stage.seed, "device": stage.device}
    options["deterministic"] = stage.deterministic
    return call_in_side("tf-agents", function, log, **options, **arguments)
