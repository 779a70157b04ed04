"""Turning a name, a folder or a `module:factory` into a controller."""

from __future__ import annotations

import inspect
import os
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from rlyard.agents.registry import OWN, algorithms, find_algorithm, trainable
from rlyard.agents.starter_kit import StarterKitController, is_starter_kit_agent
from rlyard.learning.algorithm import Rule
from rlyard.learning.policy_folders import CONFIG, read_policy_config
from rlyard.system.errors import UserError, suggestion
from rlyard.system.file_notes import note_named_files
from rlyard.system.plugins import import_factory, is_reference, refusing_exit
from rlyard.tasks.features.definition import Features
from rlyard.tasks.features.streams import FeaturePolicy
from rlyard.tasks.interface import Context, Policy
from rlyard.tasks.logs.choices import ACTION_VALUES, Choices, ValuedPolicy
from rlyard.tasks.rollout import legal_actions

BUILT_IN: dict[str, type[Policy]] = {
    name: each.policy_class() for name, each in algorithms().items() if isinstance(each, Rule)
}
_SAVED_MODELS = ("netdefence_ppo", "tf_agents_ppo")


def load_policy(path: str | os.PathLike[str], device: str = "cpu") -> Policy:
    """Open a policy's folder as a batched controller, which takes the task's plain observations."""
    return policy_from(path, read_policy_config(path), device)


def policy_from(path: str | os.PathLike[str], config: dict[str, Any], device: str) -> Policy:
    """Open a policy's folder whose config.json has been read."""
    note_named_files(Path(path).absolute())  # Its weights are read by compiled code.
    algorithm = str(config.get("algorithm"))
    if algorithm in _SAVED_MODELS:
        raise UserError(
            f"{path} is a TensorFlow SavedModel. See docs/guides/tf-agents.md to play it."
        )
    if algorithm in BUILT_IN:  # A plain rule's folder only names it.
        return BUILT_IN[algorithm]()
    if algorithm not in (OWN, *trainable()):
        hint = suggestion(algorithm, trainable())
        raise UserError(f"{Path(path) / CONFIG}: unknown algorithm {algorithm}. {hint}")
    try:
        policy = find_algorithm(algorithm).load(Path(path), config, device)
    except KeyError as error:
        raise UserError(f"{Path(path) / CONFIG}: {error} is missing.") from None
    if values := (config.get("conditions") or {}).get(ACTION_VALUES):
        return ValuedPolicy(policy, Choices(values))
    features = Features.of_conditions(config.get("conditions") or {})
    return FeaturePolicy(policy, features) if features else policy


def can_play(name: str, context: Context) -> bool:
    """Return False if a built-in controller needs an observation that this task lacks."""
    algorithm = algorithms().get(name)
    return not algorithm or algorithm.needed_observations <= set(context.observation_names)


def check_policy_name(name: str, trained: Collection[str] = ()) -> None:
    """Refuse a name that `make_policy` couldn't resolve, without loading any weights."""
    if name in BUILT_IN or name in trained:
        return
    if Path(name).is_dir():
        read_policy_config(name)
    elif is_reference(name):
        import_factory(name)
    else:
        raise UserError(
            f"{name} is not a rule, a policy's folder or a module:factory. "
            + suggestion(name, [*BUILT_IN, *trained])
        )


def make_policy(name: str, trained: Mapping[str, Path] | None = None) -> Policy:
    """Make the controller that `name` names: a rule, one of `trained`, a folder or a factory."""
    trained = trained or {}
    check_policy_name(name, trained)
    if name in BUILT_IN:
        return BUILT_IN[name]()
    if name in trained or Path(name).is_dir():
        return load_policy(trained.get(name, name))
    with refusing_exit(name):
        controller = (make := import_factory(name))()
        if is_starter_kit_agent(controller) and not _is_controller(controller):
            controller = StarterKitController(name, controller, make)
        return UserController(name, controller)


def _is_controller(candidate: Any) -> bool:
    return all(callable(getattr(candidate, method, None)) for method in ("reset", "act"))


class UserController:
    """The user's own controller, whose `act` may leave out the rewards."""

    def __init__(self, name: str, controller: Any) -> None:
        if not _is_controller(controller):
            raise UserError(
                f"{name} must give an object with reset(context) and act(observations)."
            )
        self._name, self._controller = name, controller
        try:
            inspect.signature(controller.act).bind("observations", "rewards")
            self.ignores_rewards = False
        except TypeError:
            self.ignores_rewards = True

    def reset(self, context: Context) -> None:
        self._context = context
        with refusing_exit(self._name):
            self._controller.reset(context)

    def act(self, observations: np.ndarray, rewards: np.ndarray) -> np.ndarray:
        arguments = (observations,) if self.ignores_rewards else (observations, rewards)
        with refusing_exit(self._name):
            actions = self._controller.act(*arguments)
        try:
            legal_actions(actions, self._context)
        except UserError as error:
            raise UserError(f"{self._name}: {error}") from None
        return actions
