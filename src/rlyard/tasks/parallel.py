"""Any PettingZoo environment as a `Team`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces
from pettingzoo import AECEnv, ParallelEnv
from pettingzoo.utils.conversions import aec_to_parallel, turn_based_aec_to_parallel

from rlyard.system.errors import UnsupportedSpaceError, UserError
from rlyard.tasks.interface import not_finite
from rlyard.tasks.teams import Role, Seen, assign_roles


def _role_of(env: ParallelEnv, agent: Any) -> Role:
    seen, done = env.observation_space(agent), env.action_space(agent)
    if not seen.is_np_flattenable:
        raise UnsupportedSpaceError(f"{agent}: can't flatten the observations of {seen}.")
    own: dict[str, Any] = {"agents": (str(agent),), "observation_size": spaces.flatdim(seen)}
    if isinstance(done, spaces.Discrete):
        return Role(choices=int(done.n), **own)
    if not (isinstance(done, spaces.Box) and np.issubdtype(done.dtype, np.floating)):
        raise UnsupportedSpaceError(
            f"{agent}: actions must be Discrete or a Box of floats, not {done}."
        )
    bounds = np.stack([done.low.ravel(), done.high.ravel()], axis=1).astype(float)
    return Role(action_bounds=np.where(np.isfinite(bounds), bounds, None).tolist(), **own)  # type: ignore[call-overload]


class ParallelTeam:
    """A ParallelEnv as a `Team`, with flattened observations.

    An `action_mask` is read from an observation or from its info. Agents that share a role get a
    one-hot id appended to their observation, since they may see the same and have opposite goals.
    In a game of turns, each move is a step for all agents.
    """

    copies = 1

    def __init__(self, env: Any, share: bool = True, time_limit: int | None = None) -> None:
        if not isinstance(env, ParallelEnv | AECEnv):
            raise UserError(
                f"Expected a PettingZoo ParallelEnv or AECEnv, not {type(env).__name__}."
            )
        if not getattr(env, "possible_agents", None):
            raise UserError("The environment must list its possible_agents.")
        self._turns = None  # The environment in which agents take turns, if this is one.
        if isinstance(env, AECEnv) and getattr(env, "metadata", {}).get("is_parallelizable"):
            env = aec_to_parallel(env)
        elif isinstance(env, AECEnv):
            self._turns, env = env, turn_based_aec_to_parallel(env)
        self.env, self._time_limit, agents = env, time_limit, env.possible_agents
        roles, places = assign_roles([_role_of(env, agent) for agent in agents], share)
        self._names = [np.eye(n, n * (n > 1), dtype=np.float32) for n in map(len, places)]
        self.roles = [
            role.model_copy(update={"observation_size": role.observation_size + names.shape[1]})
            for role, names in zip(roles, self._names, strict=True)
        ]
        self._blank = {
            agents[place]: (
                np.zeros(role.observation_size, np.float32),
                np.ones(role.choices, bool),
            )
            for role, own in zip(roles, places, strict=True)
            for place in own
        }
        self._agents = [[agents[place] for place in own] for own in places]
        self._spaces = {a: (env.observation_space(a), env.action_space(a)) for a in agents}
        self._playing: set[Any] = set()

    def reset(self, seed: int | None = None) -> list[Seen]:
        answer = self.env.reset(seed=seed)
        if not (isinstance(answer, tuple) and len(answer) == 2 and self.env.agents):
            raise UserError("The environment's reset must set agents, and return two dicts.")
        self._seed, self._steps, self._playing = seed, 0, set(self.env.agents)
        self._last = dict(self._blank)
        return self._seen(*answer, rewards={}, terminated={})

    def reset_within(self, share: float) -> None:
        return None

    def step(self, actions: Sequence[np.ndarray]) -> list[Seen]:
        given = {
            agent: self._in_space(agent, action)
            for agents, (own,) in zip(self._agents, actions, strict=True)
            for agent, action in zip(agents, own, strict=True)
            if agent in self._playing
        }
        observations, rewards, terminated, truncated, infos = self.env.step(given)
        self._steps += 1
        self._playing = {
            agent
            for agent in self.env.agents
            if not (terminated.get(agent) or truncated.get(agent))
            and self._steps != self._time_limit
        }
        rewards = {agent: self._reward(agent, rewards.get(agent, 0.0)) for agent in given}
        return self._seen(observations, infos, rewards, terminated)

    def _reward(self, agent: Any, reward: Any) -> float:
        values = np.ravel(reward)
        if values.size != 1 or values.dtype.kind not in "biuf":
            raise UserError(f"The reward of {agent} is {reward}, but should be one finite number.")
        self._check_finite(f"reward of {agent}", values)
        return float(values[0])

    def _check_finite(self, what: str, values: np.ndarray) -> None:
        if not np.isfinite(values).all():
            name, value = type(self.env.unwrapped).__name__, values[~np.isfinite(values)][0]
            raise not_finite(name, what, value, self._steps, self._seed)

    def _in_space(self, agent: Any, action: np.ndarray) -> Any:
        space = self._spaces[agent][1]
        if isinstance(space, spaces.Discrete):
            return int(space.start) + int(action)
        return action.astype(space.dtype).reshape(space.shape)

    def _seen(
        self, observations: Mapping, infos: Mapping, rewards: Mapping, terminated: Mapping
    ) -> list[Seen]:
        if missing := self._playing - set(observations):
            agent = min(missing, key=str)
            raise UserError(f"The environment gave no observation for {agent}, which is in play.")
        for agent in self._playing | (set(rewards) & set(observations)):
            self._last[agent] = self._read(agent, observations[agent], infos.get(agent))
        return [
            Seen(
                np.hstack([[self._last[agent][0] for agent in agents], names])[None],
                np.stack([self._last[agent][1] for agent in agents])[None],
                np.array([[agent in self._playing for agent in agents]]),
                np.array([[rewards.get(agent, 0.0) for agent in agents]], np.float32),
                np.array([[bool(terminated.get(agent)) for agent in agents]]),
            )
            for agents, names in zip(self._agents, self._names, strict=True)
        ]

    def _read(self, agent: Any, observation: Any, info: Any) -> tuple[np.ndarray, np.ndarray]:
        before, allowed = self._last[agent]
        is_waiting = self._turns is not None and agent != self._turns.agent_selection
        if is_waiting and observation is None:
            return before, np.arange(allowed.size) == 0
        holders = [each for each in (observation, info) if isinstance(each, Mapping)]
        space = self._spaces[agent][0]
        try:
            if isinstance(observation, Mapping) and not isinstance(space, spaces.Dict):
                observation = observation["observation"]  # The space leaves the mask out.
            values = np.asarray(spaces.flatten(space, observation), np.float32).reshape(
                before.shape
            )
        except (LookupError, TypeError, ValueError):
            raise UserError(f"The observation of {agent} doesn't fit its space, {space}.") from None
        self._check_finite(f"observation of {agent}", values)
        if is_waiting:  # Its action is not played, so it gets no choice to learn from.
            return values, np.arange(allowed.size) == 0
        mask = next((each["action_mask"] for each in holders if "action_mask" in each), None)
        if mask is None or not allowed.size or not np.any(mask):
            return values, np.ones_like(allowed)
        if np.shape(mask) != allowed.shape:
            raise UserError(f"The action_mask of {agent} must have {allowed.size} entries.")
        return values, np.array(mask, bool)

    def close(self) -> None:
        self.env.close()
