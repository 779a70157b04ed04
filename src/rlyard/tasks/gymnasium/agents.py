"""Adapting a Gymnasium environment with several agents, such as lbforaging, to PettingZoo."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv

from rlyard.system.errors import UserError
from rlyard.tasks.environment_errors import OLD_INTERFACE
from rlyard.tasks.gymnasium.masks import MASK, MASK_METHOD


def _parts(space: Any) -> dict[Any, gymnasium.Space]:
    if isinstance(space, spaces.Tuple):
        return dict(enumerate(space.spaces))
    return dict(space.spaces) if isinstance(space, spaces.Dict) else {}


def _rows(space: Any) -> dict[Any, gymnasium.Space]:
    """Return the space of each row of an array, or nothing for any other space."""
    if not getattr(space, "shape", None):
        return {}
    if isinstance(space, spaces.Box):
        pairs = zip(space.low, space.high, strict=True)
        return {
            row: spaces.Box(np.array(low), np.array(high), dtype=low.dtype.type)
            for row, (low, high) in enumerate(pairs)
        }
    if isinstance(space, spaces.MultiBinary):
        space = spaces.MultiDiscrete(np.full(space.shape, 2))
    if not isinstance(space, spaces.MultiDiscrete):
        return {}
    return {row: space[row] for row in range(space.shape[0])}


def spaces_by_agent(env: gymnasium.Env) -> tuple[dict[Any, Any], dict[Any, Any]] | None:
    """Return each agent's observation and action spaces, or None if they are not a team's."""
    seen, done = _parts(env.observation_space), _parts(env.action_space)
    if not (seen or done) and len(env.observation_space.shape or ()) > 1:
        seen, done = _rows(env.observation_space), _rows(env.action_space)
    return (seen, done) if done and seen.keys() == done.keys() else None


def _clear_foragers(env: Any) -> None:
    """Take lbforaging's players off its field, as they are in a new environment.

    Its reset avoids the cells where they last stood, so one seed would give several episodes.
    """
    if any(each.__module__.partition(".")[0] == "lbforaging" for each in type(env).__mro__):
        for player in env.players:
            player.position = None


class GymnasiumAgents(ParallelEnv):
    """This is a `ParallelEnv` with one agent for each entry of the `Tuple` or `Dict` spaces.

    The environment may give its rewards and end flags for each agent, or once for all of them.
    Its observations and actions may also be arrays with a row for each agent. A single agent's can
    look the same, so it must then give a reward for each agent.
    """

    def __init__(self, env: gymnasium.Env) -> None:
        self._env, self._name = env, type(env.unwrapped).__name__
        if not (by_agent := spaces_by_agent(env)):
            raise self._not_a_team()
        self._seen, self._done = by_agent
        self._is_dict = isinstance(env.action_space, spaces.Dict)
        self._is_array = not _parts(env.action_space)
        self._keys = {key if self._is_dict else f"agent_{key}": key for key in self._done}
        self.possible_agents = list(self._keys)
        self._last_actions: dict[Any, Any] = {}

    def _not_a_team(self) -> UserError:
        return UserError(
            f"{self._name} is a Gymnasium environment with one agent, so list it in tasks. For a "
            "team, both spaces must be a Tuple or a Dict with an entry for each agent. Or both "
            "must be arrays with a row for each agent, and the reward a list."
        )

    @property
    def unwrapped(self) -> Any:
        return self._env.unwrapped

    def observation_space(self, agent: Any) -> gymnasium.Space:
        return self._seen[self._keys[agent]]

    def action_space(self, agent: Any) -> gymnasium.Space:
        return self._done[self._keys[agent]]

    def reset(self, seed: int | None = None, options: dict | None = None) -> tuple[dict, dict]:
        _clear_foragers(self._env.unwrapped)
        answer = self._env.reset(seed=seed)
        if not (isinstance(answer, tuple) and len(answer) == 2 and isinstance(answer[1], dict)):
            raise UserError(f"{self._name} {OLD_INTERFACE}")
        self.agents = list(self.possible_agents)
        return self._by_agent(answer[0], "observations"), self._infos(answer[1])

    def step(self, actions: dict) -> tuple[dict, dict, dict, dict, dict]:
        self._last_actions |= actions  # A tuple needs an entry for an agent that has left, too.
        own: Any = actions if self._is_dict else tuple(map(self._last_actions.get, self._keys))
        if self._is_array:
            own = np.array(own, self._env.action_space.dtype)
        observations, rewards, terminated, truncated, info = self._env.step(own)
        if self._is_array and not np.asarray(rewards).ndim:
            raise self._not_a_team()
        info = info or {}
        ends = [self._end_by_agent(each) for each in (terminated, truncated)]
        self.agents = [agent for agent in self.agents if not any(each.get(agent) for each in ends)]
        seen, paid = self._by_agent(observations, "observations"), self._shared(rewards, "rewards")
        return seen, paid, ends[0], ends[1], self._infos(info)

    def _by_agent(self, values: Any, what: str) -> dict[Any, Any]:
        if isinstance(values, Mapping):
            return {agent: values[key] for agent, key in self._keys.items() if key in values}
        if len(values) != len(self._keys):
            raise UserError(f"{self._name} has {len(self._keys)} agents, but {len(values)} {what}.")
        return dict(zip(self._keys, values, strict=True))

    def _shared(self, values: Any, what: str) -> dict[Any, Any]:
        if isinstance(values, Mapping | list | tuple) or np.ndim(values):
            return self._by_agent(values, what)
        return dict.fromkeys(self._keys, values)

    def _end_by_agent(self, ends: Any) -> dict[Any, Any]:
        is_for_all = isinstance(ends, Mapping) and ends.get("__all__")  # RLlib's convention.
        return self._shared(True if is_for_all else ends, "ends")

    def _infos(self, info: dict[Any, Any]) -> dict[Any, dict[str, Any]]:
        """Return an info for each agent, which holds its part of any mask."""
        masks = info.get(MASK)
        if self.agents and self._env.has_wrapper_attr(MASK_METHOD):
            masks = self._env.get_wrapper_attr(MASK_METHOD)()
        if masks is None:
            return {agent: info.get(key, {}) for agent, key in self._keys.items()}
        return {agent: {MASK: mask} for agent, mask in self._by_agent(masks, "masks").items()}

    def close(self) -> None:
        self._env.close()
