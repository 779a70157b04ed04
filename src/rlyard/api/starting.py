"""Working out what a policy is about to play, at the first observation of an episode."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, Protocol

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Discrete, Space

from rlyard.agents.stored_spaces import Spaces
from rlyard.api.episodes import Episode, SingleEpisode
from rlyard.api.streams import StreamObservations
from rlyard.system.errors import UserError
from rlyard.tasks.gymnasium.config import GymnasiumConfig
from rlyard.tasks.gymnasium.masks import MASK, MASK_METHOD
from rlyard.tasks.gymnasium.normalisers import observation_normalisers
from rlyard.tasks.gymnasium.spaces import layers
from rlyard.tasks.gymnasium.task import GymnasiumTask
from rlyard.tasks.gymnasium.wrappers import FlatSpaces
from rlyard.tasks.interface import Context, Policy
from rlyard.tasks.loading import task_kinds


class Player(Protocol):
    """A player plays one episode, an observation at a time."""

    def predict(self, observation: Any, reward: Any, mask: Any) -> Any: ...


def start_episode(
    controller: Policy,
    config: Mapping[str, Any],
    spaces: Spaces | None,
    observation: Any,
    env: Any,
    seed: int,
) -> Player:
    """Reset the controller, and return its player. `env` is an environment, a context or None."""
    conditions = config.get("conditions") or {}
    if isinstance(observation, StreamObservations) and observation.context:
        return Episode(controller, observation.context, seed)
    if hasattr(env, "possible_agents") or (spaces and spaces.are_by_agent):
        from rlyard.api.teams import TeamPlayer  # Here, since it imports PettingZoo.

        return TeamPlayer(controller, spaces, env)
    single = partial(SingleEpisode, controller, seed=seed, expects_mask=bool(conditions.get(MASK)))
    if context := _context_of(env):
        has_rows = np.ndim(observation) > len(context.observation_space.shape or ())
        if has_rows or context.batch_size > 1:
            return Episode(controller, context, seed)
        return single(Spaces.of_context(context), read_mask=context.action_mask, base=context)
    if env is not None:
        return single(_spaces_of(env, conditions), read_mask=_mask_reader(env))
    kind = task_kinds().get(conditions.get("task", ""))
    if kind and kind.main_observations and "environment" not in conditions:
        raise UserError(
            f"A policy for the task {kind.name} must know which buildings it controls. Give "
            "predict the observations just as rlyard.make_env's environment returns them, or give "
            "it that environment once, with policy.reset(env)."
        )
    if spaces := spaces or _spaces_of_registered_id(conditions):
        return single(spaces)
    return single(_flat_spaces_in(config, observation))


def _context_of(env: Any) -> Context | None:
    """Return the context of an environment that has one, such as a `BatchEnv` or `FlatSpaces`."""
    found = (getattr(each, "context", None) for each in (env, layers(env)[-1]))
    return next((each for each in (env, *found) if isinstance(each, Context)), None)


def _spaces_of(env: Any, conditions: Mapping[str, Any]) -> Spaces:
    if not isinstance(env, gymnasium.Env):
        raise UserError(f"reset takes an environment or a Context, not a {type(env).__name__}.")
    is_raw = any(isinstance(each, FlatSpaces) for each in layers(env))
    if conditions.get("raw_observations") and observation_normalisers(env) and not is_raw:
        raise UserError(
            "The policy takes raw observations, but this environment normalises them. Play "
            "rlyard.make_env(env), in which NormalizeObservation is switched off."
        )
    return Spaces(env.observation_space, env.action_space)


def _mask_reader(env: gymnasium.Env) -> Callable[[], Any] | None:
    """Return a function that gives the environment's present action mask, if it offers one."""
    for layer in layers(env):
        for name in (MASK_METHOD, "allowed_mask"):
            if hasattr(layer, name):
                return partial(_read_attribute, layer, name)
    return None


def _read_attribute(owner: Any, name: str) -> Any:
    value = getattr(owner, name)
    return value() if callable(value) else value


def _spaces_of_registered_id(conditions: Mapping[str, Any]) -> Spaces | None:
    """Return the spaces of the environment that a folder names, unless it names code to import."""
    name = conditions.get("environment")
    if name not in gymnasium.registry:
        return None
    options = {key: conditions[key] for key in ("kwargs", "wrappers") if key in conditions}
    config = GymnasiumConfig.parse(options, "The policy's conditions")
    if any(":" in wrapper for wrapper, _ in config.each_wrapper()):
        return None
    return Spaces.of_task(GymnasiumTask(str(name), config))


def _flat_spaces_in(config: Mapping[str, Any], observation: Any) -> Spaces:
    """Return the flat spaces that a network stores, for a folder that lacks the environment's."""
    stored = config.get("interface") or config.get("actions")
    if not (isinstance(stored, dict) and isinstance(observation, np.ndarray | list)):
        raise UserError(
            "This policy's folder doesn't hold its environment's spaces. Give it the environment "
            "once, with policy.reset(env)."
        )
    values = np.asarray(observation)
    shape = stored.get("observation_shape", values.shape)
    seen = Box(0, 255, shape, np.uint8) if values.dtype == np.uint8 else Box(-np.inf, np.inf, shape)
    done: Space
    if listed := (config.get("conditions") or {}).get("action_values"):
        done = Box(np.min(listed, axis=0).astype("f"), np.max(listed, axis=0).astype("f"))
    elif choices := stored["action_choices"]:
        done = Discrete(choices[1], start=choices[0])
    elif bounds := stored["action_bounds"]:
        low, high = np.array(bounds, np.float32).T.reshape(2, *stored["action_shape"])
        done = Box(low, high)
    else:
        done = Box(-np.inf, np.inf, stored["action_shape"])
    return Spaces(seen, done, tuple(stored.get("observation_names", ())))
