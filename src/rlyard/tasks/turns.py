"""Adapting a PettingZoo `AECEnv`, in which agents take turns, to a `ParallelEnv`.

PettingZoo's own conversions read only `rewards`. They miss what an environment pays through
`last()` alone, and what it pays while agents that are done take their final turn.
"""

from __future__ import annotations

import copy
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import Space
from pettingzoo import AECEnv, ParallelEnv
from pettingzoo.utils import conversions

from rlyard.system.errors import UserError

_CONVERSIONS = (conversions.aec_to_parallel_wrapper, conversions.turn_based_aec_to_parallel_wrapper)


def as_parallel(env: ParallelEnv | AECEnv) -> ParallelEnv:
    """Return the environment as a `ParallelEnv`, in place of any conversion by PettingZoo."""
    if type(env) in _CONVERSIONS:
        return Turns(env.aec_env, is_one_move_a_step=type(env) is _CONVERSIONS[1])
    if not isinstance(env, AECEnv):
        return env
    if getattr(env, "metadata", {}).get("is_parallelizable"):
        return as_parallel(conversions.aec_to_parallel(env))
    return Turns(env, is_one_move_a_step=True)


class _Payouts:
    """This tracks each agent's return in an episode, both by `last()` and by summing `rewards`.

    `last()` is PettingZoo's usual way. `rewards` is used if an environment never fills that in.
    """

    def __init__(self, env: AECEnv) -> None:
        self._env = env
        self._by_last = defaultdict[Any, float](float, _copied(env._cumulative_rewards))
        self._by_rewards = defaultdict[Any, float](float)
        self._reported: dict[Any, float] = {}
        self._pays_by_last = False

    def step(self, action: Any) -> None:
        """Step the selected agent, and note what everyone is paid."""
        env = self._env
        mover, before, stale = env.agent_selection, _copied(env._cumulative_rewards), {}
        if action is None:  # A final turn may leave the last move's rewards in place.
            stale = _copied(env.rewards)
        env.step(action)
        paid = {a: r for a, r in _copied(env.rewards).items() if r != stale.get(a, 0)}
        for agent, reward in paid.items():
            self._by_rewards[agent] += reward
            if agent not in env._cumulative_rewards:
                self._by_last[agent] += reward
        for agent, after in _copied(env._cumulative_rewards).items():
            earlier = before.get(agent, 0.0)
            # A move should clear the mover's tally. Some that pay through `rewards` never do.
            is_kept = bool(self._by_rewards) and after == earlier + paid.get(agent, 0.0)
            is_cleared = agent == mover and action is not None and not is_kept
            self._by_last[agent] += after if is_cleared else after - earlier

    def take(self) -> dict[Any, Any]:
        """Return what each agent has been paid since the last call."""
        self._pays_by_last |= any(self._by_last.values())
        totals = dict(self._by_last if self._pays_by_last else self._by_rewards)
        agents, reported = totals.keys() | self._reported.keys(), self._reported
        self._reported = totals
        return {agent: totals.get(agent, 0.0) - reported.get(agent, 0.0) for agent in agents}


def _copied(rewards: Mapping[Any, Any]) -> dict[Any, float]:
    return {agent: _number(agent, reward) for agent, reward in rewards.items()}


def _number(agent: Any, reward: Any) -> float:
    if isinstance(reward, float | int):
        return float(reward)
    if np.size(reward) != 1 or reward is None:
        raise UserError(f"The reward of {agent} is {reward}, but should be one finite number.")
    return float(np.ravel(reward)[0])


class Turns(ParallelEnv):
    """This adapts a game of turns.

    A step is one move, or a round in which each agent moves once.
    """

    def __init__(self, env: AECEnv, is_one_move_a_step: bool) -> None:
        self._env, self.is_one_move_a_step = env, is_one_move_a_step
        self.possible_agents = env.possible_agents

    @property
    def unwrapped(self) -> Any:
        return self._env.unwrapped

    @property
    def agent_selection(self) -> Any:
        return self._env.agent_selection

    def observation_space(self, agent: Any) -> Space:
        return self._env.observation_space(agent)

    def action_space(self, agent: Any) -> Space:
        return self._env.action_space(agent)

    def reset(self, seed: int | None = None, options: dict | None = None) -> tuple[dict, dict]:
        self._env.reset(seed=seed, options=options)
        self._payouts = _Payouts(self._env)
        observations, _, _, infos = self._finish_step([{}, {}, {}, {}])
        return observations, infos

    def step(self, actions: dict) -> tuple[dict, dict, dict, dict, dict]:
        env, waiting = self._env, dict(actions)
        seen: list[dict] = [{}, {}, {}, {}]  # Observations, terminations, truncations and infos.
        while env.agents and env.agent_selection in waiting:
            self._payouts.step(waiting.pop(env.agent_selection))
            self._retire(seen)
            if self.is_one_move_a_step:
                break
        observations, terminations, truncations, infos = self._finish_step(seen)
        return observations, self._payouts.take(), terminations, truncations, infos

    def _retire(self, seen: list[dict]) -> None:
        """Give agents that are done their final turn, after noting what they saw last."""
        env = self._env
        done = [agent for agent in env.agents if self._is_done(agent)]
        for agent in done:
            self._note(agent, seen)
        while env.agents and self._is_done(agent := env.agent_selection):
            if agent not in done:
                self._note(agent, seen)
            self._payouts.step(None)

    def _is_done(self, agent: Any) -> bool:
        return bool(self._env.terminations[agent] or self._env.truncations[agent])

    def _note(self, agent: Any, seen: list[dict]) -> None:
        env = self._env
        own = copy.deepcopy(env.observe(agent)), env.terminations[agent], env.truncations[agent]
        for each, value in zip(seen, (*own, env.infos.get(agent, {})), strict=True):
            each[agent] = value

    def _finish_step(self, seen: list[dict]) -> list[dict]:
        self.agents = list(self._env.agents)
        for agent in self.agents:
            self._note(agent, seen)
        return seen

    def close(self) -> None:
        self._env.close()
