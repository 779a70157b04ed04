"""Multi-agent PPO on TF-Agents, for any ParallelEnv: a `PPOClipAgent` for each role."""

from __future__ import annotations

import json
import logging
import os
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
import tf_keras as keras
from pettingzoo import ParallelEnv
from tf_agents.policies import ActorPolicy, GreedyPolicy, PolicySaver
from tf_agents.trajectories import StepType, TimeStep

from rlyard.agents.marl.config import TeamConfig
from rlyard.agents.marl.progress import Progress
from rlyard.agents.marl.sampling import Sampler, state_sizes
from rlyard.agents.marl.tf.checkpoints import manager, newest_whole
from rlyard.agents.marl.tf.devices import prepare_device, without_notices
from rlyard.agents.marl.tf.role_learner import RoleLearner, actor_inputs
from rlyard.learning.policy_folders import policy_folder, read_policy_config
from rlyard.system.errors import UserError
from rlyard.system.files import check_version
from rlyard.system.seeding import stream, stream_seed
from rlyard.tasks.parallel import ParallelTeam, new_environment
from rlyard.tasks.teams import Act, Role, check_roles

logger = logging.getLogger(__name__)

ALGORITHM, FORMAT_VERSION = "tf_agents_ppo", 1


@without_notices()
def train(
    make_env: Callable[[], ParallelEnv],
    folder: str | os.PathLike[str],
    config: TeamConfig | None = None,
    *,
    seed: int = 0,
    device: str = "auto",
    deterministic: bool = True,
    log: Callable[[int, dict[str, float]], None] = lambda env_steps, metrics: None,
) -> Progress:
    """Train, resuming from any checkpoint in `folder`, and save the policies in its policy/."""
    folder, config = Path(folder), config or TeamConfig()
    logger.warning("TensorFlow is using %s.", prepare_device(device, deterministic))
    keras.utils.set_random_seed(stream_seed(seed, "model"))
    with ExitStack() as stack:
        envs = (new_environment(make_env) for _ in range(config.environments))
        teams = [
            stack.enter_context(closing(ParallelTeam(env, config.shared, config.time_limit)))
            for env in envs
        ]
        roles = teams[0].roles
        sizes = state_sizes([role.observation_size for role in roles], config)
        learners = [RoleLearner(*pair, config) for pair in zip(roles, sizes, strict=True)]
        progress, notes = Progress(roles, config, seed), tf.Variable("")
        checkpoint = tf.train.Checkpoint(notes=notes, agents=[each.agent for each in learners])
        checkpoints = manager(checkpoint, folder)
        if latest := newest_whole(checkpoints):
            stored = json.loads(tf.train.load_variable(latest, "notes/.ATTRIBUTES/VARIABLE_VALUE"))
            check_version(stored, FORMAT_VERSION, folder)
            progress.restore(stored, folder)
            checkpoint.restore(latest).expect_partial()
            logger.warning("Going on from iteration %d.", progress.iterations)
        started = time.perf_counter() - progress.seconds
        sampler = Sampler(teams, [0] * len(teams), config, [seed, progress.iterations])

        def rescale() -> None:
            for r, learner in enumerate(learners):
                learner.rescale(progress.observations[r], progress.returns[r])

        if not progress.env_steps:  # The first sample only fits the normalisation.
            progress.digest([sampler.sample(learners)])
        rescale()
        while progress.iterations < config.iterations:
            batch, metrics = progress.digest([sampler.sample(learners)])
            rate = config.learning_rate_after(progress.iterations)
            rng = stream(seed, "minibatches", progress.iterations)
            for r, rows in batch.items():
                metrics |= progress.named(r, learners[r].learn(rows, rate, rng))
            rescale()
            progress.iterations += 1
            progress.seconds = time.perf_counter() - started
            log(progress.env_steps, metrics)
            if progress.checkpoint_is_due:
                notes.assign(json.dumps({"format_version": FORMAT_VERSION} | progress.notes()))
                checkpoints.save()

    about = {"model": config.model_dump(), "roles": [role.model_dump() for role in roles]}
    with policy_folder(folder / "policy", ALGORITHM, about) as draft:
        for r, learner in enumerate(learners):
            policy = GreedyPolicy(ActorPolicy(*learner.actor_specs, learner.actor, clip=False))
            PolicySaver(policy).save(str(draft / f"policy_{r}"))
    return progress


def load_acts(
    path: str | os.PathLike[str], roles: Sequence[Role], device: str = "auto"
) -> list[Act]:
    """Load each role's policy. A SavedModel is a program: load only those that you trust."""
    config = read_policy_config(path)
    if config.get("algorithm") != ALGORITHM:
        raise UserError(f"{path} holds {config.get('algorithm')}, not {ALGORITHM}.")
    check_roles([Role.parse(each, str(path)) for each in config["roles"]], roles)
    prepare_device(device)

    def as_act(role: Role, policy: Any) -> Act:
        def act(observations: np.ndarray, masks: np.ndarray) -> np.ndarray:
            outer = observations.shape[:-1]
            flat = [each.reshape(np.prod(outer), each.shape[-1]) for each in (observations, masks)]
            zeros = np.zeros(len(flat[0]), np.float32)
            step = TimeStep(
                np.full(len(zeros), StepType.MID), zeros, zeros + 1, actor_inputs(*flat)
            )
            chosen = policy.action(step, ()).action.numpy()
            return role.to_action(chosen.reshape(*outer, *chosen.shape[1:]))

        return act

    return [
        as_act(role, tf.saved_model.load(str(Path(path) / f"policy_{r}")))
        for r, role in enumerate(roles)
    ]
