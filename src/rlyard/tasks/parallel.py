"""Adapting any PettingZoo environment, or a Gymnasium one with several agents, to `Team`."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from pettingzoo import AECEnv, ParallelEnv

from rlyard.system.errors import UnsupportedSpaceError, UserError
from rlyard.system.plugins import import_factory, is_reference
from rlyard.tasks.environment_errors import explaining_errors
from rlyard.tasks.global_generators import CallerGenerators, OwnGenerators, make_repeatably
from rlyard.tasks.gymnasium.agents import GymnasiumAgents
from rlyard.tasks.gymnasium.masks import MASK, MASK_METHOD, allowed_choices, allows_an_action
from rlyard.tasks.gymnasium.observations import Misfit, typed
from rlyard.tasks.gymnasium.spaces import FlatActions
from rlyard.tasks.interface import not_finite
from rlyard.tasks.teams import Role, Seen, assign_roles
from rlyard.tasks.turns import Turns, as_parallel


def _flat_actions(agent: Any, space: spaces.Space) -> FlatActions | None:
    """Return the flat form of compound actions, or None for a `Discrete` or a `Box`."""
    try:
        return None if isinstance(space, spaces.Box | spaces.Discrete) else FlatActions(space)
    except UnsupportedSpaceError as error:
        raise UnsupportedSpaceError(f"{agent}: {error}") from None


def _role_of(agent: Any, seen: spaces.Space, done: Any) -> Role:
    if not seen.is_np_flattenable:
        raise UnsupportedSpaceError(f"{agent}: can't flatten the observations of {seen}.")
    own: dict[str, Any] = {"agents": (str(agent),), "observation_size": spaces.flatdim(seen)}
    if isinstance(done, spaces.Discrete):
        return Role(choices=int(done.n), **own)
    bounds = np.stack([done.low.ravel(), done.high.ravel()], axis=1).astype(float)
    # A Box of integers stores a missing bound as its type's extreme.
    is_bound = np.stack([done.bounded_below.ravel(), done.bounded_above.ravel()], axis=1)
    return Role(action_bounds=np.where(is_bound, bounds, None).tolist(), **own)  # type: ignore[call-overload]


def environment_factory(environment: str) -> Callable[..., Any]:
    """Return the factory of a team's environment, from its `module:factory` or Gymnasium id."""
    if is_reference(environment):
        return import_factory(environment)
    from rlyard.tasks.gymnasium.env import env_maker  # Here, since few teams need its imports.

    # Gymnasium's checker is for one agent, and would warn of a list of rewards.
    return partial(env_maker(environment), disable_env_checker=True)


def new_environment(make: Callable[[], Any], name: str = "The environment") -> Any:
    """Call a factory with seeded generators, and explain any missing package."""
    with explaining_errors(name):
        return make_repeatably(make)


class ParallelTeam:
    """This presents a multi-agent environment as a `Team`, with flat observations and actions.

    A mask is read from an observation, its info or an `action_masks` method. Agents that share a
    role get a one-hot id appended to their observation, since they may see the same and have
    opposite goals. In a game of turns, each move is a step for all agents. An agent gets its
    rewards whether or not it is in play.
    """

    copies = 1

    def __init__(self, env: Any, share: bool = True, time_limit: int | None = None) -> None:
        if isinstance(env, gymnasium.Env):
            env = GymnasiumAgents(env)
        if not isinstance(env, ParallelEnv | AECEnv):
            raise UserError(
                f"Expected a PettingZoo ParallelEnv or AECEnv, not {type(env).__name__}."
            )
        if not getattr(env, "possible_agents", None):
            raise UserError("The environment must list its possible_agents.")
        owners = () if isinstance(env, GymnasiumAgents) else (env, env.unwrapped)
        methods = (getattr(each, MASK_METHOD, None) for each in owners)
        self._mask_method: Any = next(filter(callable, methods), None)
        self.env = env = as_parallel(env)
        self._turns = env if isinstance(env, Turns) and env.is_one_move_a_step else None
        self._name, self._time_limit = type(env.unwrapped).__name__, time_limit
        agents = env.possible_agents
        self._spaces = {a: (env.observation_space(a), env.action_space(a)) for a in agents}
        self._compound = {a: _flat_actions(a, done) for a, (_, done) in self._spaces.items()}
        self._has_choices = any(not isinstance(d, spaces.Box) for _, d in self._spaces.values())
        each = [
            _role_of(agent, seen, flat.space if (flat := self._compound[agent]) else done)
            for agent, (seen, done) in self._spaces.items()
        ]
        roles, places = assign_roles(each, share)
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
        self._playing: set[Any] = set()
        self._allowed: dict[Any, np.ndarray | None] = {}  # Each agent's latest mask.
        with CallerGenerators():
            self._generators = OwnGenerators()

    def reset(self, seed: int | None = None) -> list[Seen]:
        with explaining_errors(self._name), CallerGenerators():
            answer = self._generators.reset(seed, partial(self.env.reset, seed=seed))
        if not (isinstance(answer, tuple) and len(answer) == 2 and self.env.agents):
            raise UserError("The environment's reset must set agents, and return two dicts.")
        self._seed, self._steps, self._playing = seed, 0, set(self.env.agents)
        self._last = dict(self._blank)
        return self._seen(*answer, acted=(), rewards={}, terminated={})

    def reset_within(self, share: float) -> None:
        return None

    def step(self, actions: Sequence[np.ndarray]) -> list[Seen]:
        given = {
            agent: self._in_space(agent, action)
            for agents, (own,) in zip(self._agents, actions, strict=True)
            for agent, action in zip(agents, own, strict=True)
            if agent in self._playing
        }
        with explaining_errors(self._name), CallerGenerators():
            answer = self._generators.step(self.env.step, given)
        if len(answer) != 5 or not all(isinstance(each, Mapping) for each in answer):
            raise UserError(
                f"The step of {self._name} must return five dicts by agent: observations, rewards, "
                "terminations, truncations and infos."
            )
        observations, rewards, terminated, truncated, infos = answer
        self._steps += 1
        self._playing = {
            agent
            for agent in self.env.agents
            if not (terminated.get(agent) or truncated.get(agent))
            and self._steps != self._time_limit
        }
        rewards = {agent: self._reward(agent, rewards.get(agent, 0.0)) for agent in self._spaces}
        return self._seen(observations, infos, given, rewards, terminated)

    def _reward(self, agent: Any, reward: Any) -> float:
        values = np.ravel(reward)
        if values.size != 1 or values.dtype.kind not in "biuf":
            raise UserError(f"The reward of {agent} is {reward}, but should be one finite number.")
        self._check_finite(f"reward of {agent}", values)
        return float(values[0])

    def _check_finite(self, what: str, values: np.ndarray) -> None:
        if not np.isfinite(values).all():
            value = values[~np.isfinite(values)][0]
            raise not_finite(self._name, what, value, self._steps, self._seed)

    def _in_space(self, agent: Any, action: np.ndarray) -> Any:
        space = self._spaces[agent][1]
        if compound := self._compound[agent]:
            return compound.nested(action, self._allowed.get(agent))
        if isinstance(space, spaces.Discrete):
            return int(space.start) + int(action)
        values = action if space.dtype.kind == "f" else action.round()
        return values.astype(space.dtype).reshape(space.shape)

    def _seen(
        self,
        observations: Mapping,
        infos: Mapping,
        acted: Collection,
        rewards: Mapping,
        terminated: Mapping,
    ) -> list[Seen]:
        if missing := self._playing - set(observations):
            agent = min(missing, key=str)
            raise UserError(f"The environment gave no observation for {agent}, which is in play.")
        for agent in self._playing | (set(acted) & set(observations)):
            self._last[agent] = self._read(agent, observations[agent], infos.get(agent))
        movers = self._playing & {self._turns.agent_selection} if self._turns else self._playing
        return [
            Seen(
                np.hstack([[self._last[agent][0] for agent in agents], names])[None],
                np.stack([self._last[agent][1] for agent in agents])[None],
                np.array([[agent in self._playing for agent in agents]]),
                np.array([[rewards.get(agent, 0.0) for agent in agents]], np.float32),
                np.array([[bool(terminated.get(agent)) for agent in agents]]),
                np.array([[agent in movers for agent in agents]]),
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
            values = np.asarray(spaces.flatten(space, typed(space, observation)), np.float32)
        except Misfit as error:
            raise UserError(f"{agent}: {error}") from None
        except (LookupError, TypeError, ValueError):
            raise UserError(f"The observation of {agent} doesn't fit its space, {space}.") from None
        self._check_finite(f"observation of {agent}", values)
        if is_waiting:  # Its action is not played, so it gets no choice to learn from.
            return values, np.arange(allowed.size) == 0
        mask = self._allowed[agent] = self._mask(agent, holders) if agent in self._playing else None
        return values, np.ones_like(allowed) if mask is None or not allowed.size else mask

    def _mask(self, agent: Any, holders: list[Mapping]) -> np.ndarray | None:
        """Return the agent's mask, or None if it has no mask or the mask allows nothing."""
        mask: Any = next((each[MASK] for each in holders if MASK in each), None)
        if method := self._mask_method:
            takes_agent = bool(inspect.signature(method).parameters)
            mask = method(agent) if takes_agent else method()
            if not takes_agent and isinstance(mask, Mapping):
                mask = mask.get(agent)
            elif not (takes_agent or self._turns) and np.ndim(mask) > 1:
                mask = mask[self.env.possible_agents.index(agent)]
        # A mixed team may hand its mask to all, though it is for the agents that make choices.
        is_for_others = self._has_choices and isinstance(self._spaces[agent][1], spaces.Box)
        if mask is None or is_for_others:
            return None
        try:
            allowed = allowed_choices(mask, self._spaces[agent][1], self._compound[agent])
        except UserError as error:
            raise UserError(f"{agent}: {error}") from None
        return allowed if allows_an_action(allowed, self._compound[agent]) else None

    def close(self) -> None:
        self.env.close()
