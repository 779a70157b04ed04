"""Training on RLlib: starting Ray, choosing on validation, and checkpoints."""

from __future__ import annotations

import copy
import logging
import os
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import torch
from pettingzoo import ParallelEnv

from rlyard.agents.judging import Judge
from rlyard.agents.marl.config import RLlibConfig
from rlyard.agents.marl.progress import Progress
from rlyard.agents.marl.rllib.policy import TeamPolicy
from rlyard.system import checkpoints
from rlyard.system.devices import choose_device, count_first_usable_gpus, describe_device
from rlyard.system.errors import UserError, suggestion
from rlyard.system.local_ray import CLUSTER, local_ray
from rlyard.tasks.district.adapters import DistrictParallelEnv
from rlyard.tasks.district.env import DistrictEnv
from rlyard.tasks.district.team import DistrictTeam
from rlyard.tasks.parallel import ParallelTeam
from rlyard.tasks.teams import Role, Team

if TYPE_CHECKING:
    from rlyard.agents.marl.rllib.algorithm import TeamPPO

logger = logging.getLogger(__name__)

MakeEnv = Callable[[], ParallelEnv | DistrictEnv]


class Result(NamedTuple):
    policy: TeamPolicy
    progress: Progress


def make_team(make_env: MakeEnv, config: RLlibConfig) -> Team:
    env = make_env()
    if isinstance(env, DistrictParallelEnv):
        env = env.district_env  # The same agents, with names for what they see and do.
    if isinstance(env, DistrictEnv):
        return DistrictTeam(env, config.shared)
    return ParallelTeam(env, config.shared, config.time_limit)


def train(
    make_env: MakeEnv,
    config: RLlibConfig | None = None,
    *,
    judge: Judge | None = None,
    seed: int = 0,
    device: str = "auto",
    log: Callable[[int, dict[str, float]], None] = lambda env_steps, metrics: None,
    checkpoint: str | os.PathLike[str] | None = None,
) -> Result:
    """The policy that `judge` likes best, or else the last. Goes on from `checkpoint`, a file."""
    config, file = config or RLlibConfig(), Path(checkpoint) if checkpoint else None
    with closing(make_team(make_env, config)) as team:
        roles = team.roles
    _check(roles, config)
    progress, gpus = Progress(roles, config, seed), _gpus(config, device)
    latest, best = TeamPolicy(roles, config), TeamPolicy(roles, config)
    if file and file.exists():
        progress.restore(checkpoints.load_notes(file), file)
        checkpoints.load_checkpoint(file, best.module, {})
        logger.warning("Going on from iteration %d.", progress.iterations)
    where = f"{config.learners} learners with {gpus:g} GPUs each"
    if not config.learners:
        where = describe_device(torch.device("cuda" if gpus else "cpu"))
    logger.warning("RLlib is training on %s.", where)
    started = time.perf_counter() - progress.seconds
    cpus = config.env_runners + config.learners
    cards = count_first_usable_gpus() if gpus and CLUSTER not in os.environ else None
    with _without_notices(), local_ray(cpus, config.learners > 0, gpus=cards):
        from rlyard.agents.marl.rllib.algorithm import build

        ppo = build(partial(make_team, make_env, config), roles, config, seed, gpus)
        try:
            ppo.progress = progress
            if file and progress.iterations:
                _restore(ppo, checkpoints.load_extras(file))
            while progress.iterations < config.iterations:
                ppo.train()
                metrics = ppo.latest
                if progress.checkpoint_is_due:
                    _take_actors(latest, ppo)
                    score = judge.score(latest) if judge else None
                    metrics |= {} if score is None else {"validation/score": score}
                    if score is None or (judge and judge.prefers(score, progress.best_score)):
                        best.module.load_state_dict(latest.module.state_dict())
                        progress.best_score = score
                log(progress.env_steps, metrics)
                progress.seconds = time.perf_counter() - started
                if progress.checkpoint_is_due and file:
                    notes = progress.notes()
                    checkpoints.save_checkpoint(file, best.module, {}, notes, _learner_state(ppo))
        finally:
            ppo.stop()
    return Result(best, progress)


def _check(roles: list[Role], config: RLlibConfig) -> None:
    if not roles:
        raise UserError("No building has anything to control.")
    if config.env_runners > config.environments:
        raise UserError("env_runners can't be more than environments, which they share.")
    names = {name: None for role in roles for name in role.observation_names}
    for name in config.observations or ():
        if name not in names:
            hint = suggestion(name, names) if names else "Set observations to null."
            raise UserError(f"The environment has no observation {name}. {hint}")


def _gpus(config: RLlibConfig, device: str) -> float:
    """For each learner. Ray would wait for ever for a GPU that isn't there."""
    learners = max(config.learners, 1)
    if config.learners and CLUSTER in os.environ:
        with local_ray():
            import ray

            there = int(ray.cluster_resources().get("GPU", 0))
        on_cuda = device != "cpu" and there > 0
    else:
        on_cuda = choose_device(device).type == "cuda"
        there = count_first_usable_gpus() if on_cuda else 0
    if (each := config.gpus_per_learner) is None:
        each = int(on_cuda and (there >= learners or device == "cuda"))
    if each and device == "cpu":
        raise UserError("device is cpu, so gpus_per_learner must be 0 or null.")
    if each * learners > there:
        raise UserError(
            f"The learners need more GPUs than the {there} that there are. "
            "Lower learners or gpus_per_learner."
        )
    return each


@contextmanager
def _without_notices() -> Iterator[None]:
    """RLlib announces its own API stack, and warns of its own use of what it has deprecated."""
    logging.getLogger("ray.rllib.algorithms.algorithm_config").setLevel(logging.ERROR)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="ray")
        yield


def _take_actors(policy: TeamPolicy, ppo: TeamPPO) -> None:
    weights = ppo.weights()
    for role, actor in enumerate(policy.actors):
        own = weights[f"policy_{role}"]
        actor.load_state_dict(
            {key: torch.tensor(own[f"actor.{key}"]) for key in actor.state_dict()}
        )


def _learner_state(ppo: TeamPPO) -> dict[str, torch.Tensor]:
    """The weights and Adam's moments. RLlib's own checkpoints are pickles."""
    state = ppo.learner_group.get_state()["learner"]
    flat = {
        f"weights/{module}/{key}": value
        for module, weights in state["rl_module"].items()
        for key, value in weights.items()
    }
    for name, optimizer in state["optimizer"].items():
        for index, moments in optimizer["state"]["state"].items():
            flat |= {f"adam/{name}/{index}/{key}": value for key, value in moments.items()}
    return {key: torch.tensor(value) for key, value in flat.items()}


def _restore(ppo: TeamPPO, flat: dict[str, torch.Tensor]) -> None:
    state: dict[str, Any] = copy.deepcopy(ppo.learner_group.get_state()["learner"])
    for path, tensor in flat.items():
        kind, name, *rest = path.split("/")
        if kind == "weights":
            state["rl_module"][name][rest[0]] = tensor.numpy()
        else:
            moments = state["optimizer"][name]["state"]["state"]
            moments.setdefault(int(rest[0]), {})[rest[1]] = tensor.numpy()
    ppo.learner_group.set_state({"learner": {k: state[k] for k in ("rl_module", "optimizer")}})
    ppo.prepare_learners()
