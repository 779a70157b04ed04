"""Adapting TF-Agents' policies to the game's players, and saving and loading them."""

from __future__ import annotations

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from tf_agents.policies import PolicySaver, TFPolicy
from tf_agents.trajectories import StepType, TimeStep

from rlyard.agents.marl.tf.devices import prepare_device
from rlyard.learning.policy_folders import policy_folder, read_policy_config
from rlyard.system.errors import UserError
from rlyard.tasks.netdefence.game import View
from rlyard.tasks.netdefence.players import Player

ALGORITHM, SAVED_MODEL = "netdefence_ppo", "saved_model"


def as_observation(view: View) -> dict[str, np.ndarray]:
    """Return the view as an observation that holds its mask, for TF-Agents' networks."""
    return view._asdict() | {"action_mask": view.action_mask.astype(np.float32)}


def sample(logits: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Sample moves with the game's own generator, so that a seed repeats a match."""
    return (logits + rng.gumbel(size=logits.shape)).argmax(axis=-1).astype(np.int32)


def as_player(logits_of: Callable[[dict[str, np.ndarray]], tf.Tensor]) -> Player:
    """Return a player that samples its moves, since an opponent can exploit a deterministic one."""
    return lambda view, rng: sample(logits_of(as_observation(view)).numpy(), rng)


def save_player(policy: TFPolicy, path: str | os.PathLike[str], config: dict[str, Any]) -> None:
    with policy_folder(path, ALGORITHM, config) as folder:
        PolicySaver(policy).save(str(folder / SAVED_MODEL))


def load_player(path: str | os.PathLike[str], device: str = "auto") -> Player:
    """Load a saved player. A SavedModel is a program: load only those that you trust."""
    config = read_policy_config(path)
    if config.get("algorithm") != ALGORITHM:
        raise UserError(f"{path} holds {config.get('algorithm')}, not a player of netdefence.")
    prepare_device(device)
    policy = tf.saved_model.load(str(Path(path) / SAVED_MODEL))

    def logits_of(observation: dict[str, np.ndarray]) -> tf.Tensor:
        games, actions = observation["action_mask"].shape
        if (observation["node_features"].shape[1], actions) != (config["hosts"], config["actions"]):
            raise UserError(f"{path} plays {config['side']} on {config['hosts']} hosts.")
        zeros = np.zeros(games, np.float32)
        step = TimeStep(np.full(games, StepType.MID), zeros, zeros + 1, observation)
        return policy.distribution(step, ()).action.logits

    return as_player(logits_of)
