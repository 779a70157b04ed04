"""The state of RLlib's learners and runners as tensors. RLlib's own checkpoints are pickles."""

from __future__ import annotations

import copy
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from rlyard.agents.marl.episodes import Arrays, under, with_prefix

if TYPE_CHECKING:
    from rlyard.agents.marl.rllib.algorithm import TeamPPO


def read_state(ppo: TeamPPO) -> dict[str, torch.Tensor]:
    """Return the weights, Adam's moments, the learners' generators and the episodes in play."""
    state = ppo.learner_group.get_state()["learner"]
    flat: dict[str, Any] = {}
    for module, weights in state["rl_module"].items():
        flat |= with_prefix(f"weights/{module}", weights)
    for name, optimizer in state["optimizer"].items():
        for index, moments in optimizer["state"]["state"].items():
            flat |= with_prefix(f"adam/{name}/{index}", moments)
    for generator in ppo.on_each_learner(lambda _: _shuffling_state()):
        flat |= with_prefix("shuffling", generator)
    for episodes in ppo.on_each_runner(lambda runner: runner.episodes()):
        flat |= with_prefix("runners", episodes)
    return {key: torch.tensor(value) for key, value in flat.items()}


def restore_state(ppo: TeamPPO, tensors: dict[str, torch.Tensor]) -> None:
    flat = {key: tensor.numpy() for key, tensor in tensors.items()}
    state: dict[str, Any] = copy.deepcopy(ppo.learner_group.get_state()["learner"])
    for module, weights in state["rl_module"].items():
        weights |= under(f"weights/{module}", flat)
    for path, array in under("adam", flat).items():
        name, index, key = path.split("/")
        state["optimizer"][name]["state"]["state"].setdefault(int(index), {})[key] = array
    ppo.learner_group.set_state({"learner": {k: state[k] for k in ("rl_module", "optimizer")}})
    ppo.on_each_learner(_copy_moments)
    ppo.prepare_learners()
    generators, episodes = under("shuffling", flat), under("runners", flat)
    ppo.on_each_learner(lambda _: _restore_shuffling(generators))
    ppo.on_each_runner(lambda runner: runner.resume(episodes))


def _copy_moments(learner: Any) -> None:
    """Give a learner its own copy of the moments that it was sent.

    They lie in Ray's shared memory, where all the learners of a node would update the same ones.
    """
    for module in learner.module.keys():  # noqa: SIM118 - it is no dict
        for moments in learner.get_optimizer(module).state.values():
            moments.update({name: value.clone() for name, value in moments.items()})


def _rank() -> str:
    return str(torch.distributed.get_rank() if torch.distributed.is_initialized() else 0)


def _shuffling_state() -> Arrays:
    """Return the state of NumPy's global generator, with which a learner shuffles its rows."""
    state: Any = np.random.get_state(legacy=False)["state"]
    return {_rank(): np.append(state["key"].astype(np.int64), state["pos"])}


def _restore_shuffling(states: Arrays) -> None:
    if (state := states.get(_rank())) is not None:
        np.random.set_state(("MT19937", state[:-1].astype(np.uint32), int(state[-1]), 0, 0.0))
