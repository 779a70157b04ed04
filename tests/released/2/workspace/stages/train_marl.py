"""Train a multi-agent task: one of `tasks` on RLlib, the game on TF-Agents, your own on either."""

import shutil
from typing import Any

from rlyard.agents.marl import MultiAgentPPO
from rlyard.agents.marl.config import TeamConfig
from rlyard.agents.marl.params import MarlGame, MarlOwn
from rlyard.agents.training import train_learner
from rlyard.learning.fit import Log
from rlyard.pipeline.paths import TEAM_FOLDER
from rlyard.pipeline.stage.lifecycle import run_stage
from rlyard.system.files import atomic_folder, read_json
from rlyard.system.plugins import portable_factory
from rlyard.system.side_envs import call_in_side
from rlyard.tasks.contract import read_task


def on_tf_agents(function: str, log: Log, **arguments: Any) -> Any:
    options = {"folder": str(stage.resume_folder), "seed": stage.seed, "device": stage.device}
    return call_in_side("tf-agents", function, log, **options, **arguments)


def train_game(config: MarlGame) -> None:
    game = read_task(paths.prepared_marl)["game"]
    log = stage.logger(MultiAgentPPO.headlines, config.snapshot_every, config.rounds)
    on_tf_agents(
        "rlyard.agents.marl.tf.jobs:train_game", log, game=game, config=config.model_dump()
    )
    with atomic_folder(folder) as draft:
        for side in ("red", "blue"):
            shutil.copytree(stage.resume_folder / side, draft / side)
    spent = read_json(stage.resume_folder / "cost.json")
    stage.record_cost(cost, spent["env_steps"], spent["seconds"])


def train_own(own: MarlOwn) -> None:
    log = stage.logger(MultiAgentPPO.headlines, own.checkpoint_every, own.iterations)
    if own.backend == "rllib":
        from rlyard.agents.marl.rllib.training import train

        policy, progress = train(
            portable_factory(own.environment),
            own,
            seed=stage.seed,
            device=stage.device,
            log=log,
            checkpoint=stage.resume_folder / "checkpoint.safetensors",
        )
        policy.save(folder)
        stage.record_cost(cost, progress.env_steps, progress.seconds)
        return
    config = own.model_dump(include={*TeamConfig.model_fields})
    job = "rlyard.agents.marl.tf.jobs:train_own"
    spent = on_tf_agents(job, log, environment=own.environment, config=config)
    with atomic_folder(folder) as draft:
        shutil.copytree(stage.resume_folder / "policy", draft, dirs_exist_ok=True)
    stage.record_cost(cost, *spent)


with run_stage(trains=True) as stage:
    settings, paths, block = stage.settings, stage.paths, f"train_marl.{stage.paths.task}"
    folder, cost = paths.policy(TEAM_FOLDER, stage.seed), paths.training(TEAM_FOLDER, stage.seed)
    if settings.skip:
        stage.skip(settings.skip, folder, cost.parent)
    elif "algorithm" in settings.facts:
        train_learner(stage.learner_run(paths.prepared_marl), stage)
    else:
        if settings.facts["is_own"]:
            train_own(settings.block(block, MarlOwn))
        else:
            train_game(settings.block(block, MarlGame))
        stage.artifact(folder, "policy")
