"""A `DistrictEnv` behind Gymnasium's and PettingZoo's interfaces."""

from __future__ import annotations

from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space
from pettingzoo import ParallelEnv

from rlyard.system.errors import UserError
from rlyard.tasks.district.env import DistrictEnv
from rlyard.tasks.teams import Team


def _one_copy(env: DistrictEnv) -> DistrictEnv:
    if env.copies != 1:
        raise UserError("This interface plays one copy of a district. Use DistrictVectorEnv.")
    return env


class DistrictVectorEnv(VectorEnv):
    """A Gymnasium vector environment with a sub-environment for each building of each copy.

    The step after an episode's last one resets them all.
    """

    def __init__(self, env: DistrictEnv) -> None:
        self.district_env = env
        self.metadata = {"autoreset_mode": AutoresetMode.NEXT_STEP}
        self.num_envs = env.context.batch_size
        self.single_observation_space = env.context.observation_space
        self.single_action_space = env.context.action_space
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)
        self._ended = False

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        self._ended = False
        return self.district_env.reset(), {}

    def step(self, actions: np.ndarray) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        if self._ended:
            no = np.zeros(self.num_envs, dtype=bool)
            return self.reset()[0], np.zeros(self.num_envs), no, no.copy(), {}
        step = self.district_env.step(actions)
        self._ended = bool(step.truncated[0])
        return (*step, {})

    def close_extras(self, **kwargs: Any) -> None:
        self.district_env.close()


class DistrictCentralEnv(gymnasium.Env):
    """A Gymnasium environment in which one agent controls the whole district.

    The buildings' observations and actions are concatenated, and the reward is their mean.
    """

    def __init__(self, env: DistrictEnv) -> None:
        self.district_env = _one_copy(env)
        size = env.context.batch_size
        self.observation_space, self.action_space = (
            gymnasium.spaces.flatten_space(batch_space(space, size))
            for space in (env.context.observation_space, env.context.action_space)
        )

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        return self.district_env.reset().ravel(), {}

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        step = self.district_env.step(
            np.reshape(action, (self.district_env.context.batch_size, -1))
        )
        ended = bool(step.truncated[0])
        info = self.district_env.results()[0] if ended else {}
        return step.observations.ravel(), float(step.rewards.mean()), False, ended, info

    def close(self) -> None:
        self.district_env.close()


class DistrictParallelEnv(ParallelEnv):
    """A PettingZoo environment with an agent for each building, each with its own spaces.

    The last step's infos hold the score.
    """

    def __init__(self, env: DistrictEnv) -> None:
        self.district_env = _one_copy(env)
        self.metadata = {"name": "district_v0", "render_modes": []}
        self.render_mode = None
        self.possible_agents = list(env.district.buildings)
        self.agents: list[str] = []
        self.observation_spaces, self.action_spaces = {}, {}
        engine = env.engine
        for b, agent in enumerate(self.possible_agents):
            size, own = len(engine.observations.columns[b]), list(engine.actions.columns[b])
            self.observation_spaces[agent] = Box(-np.inf, np.inf, (size,), np.float32)
            self.action_spaces[agent] = Box(
                engine.action_low[b, own].astype(np.float32),
                engine.action_high[b, own].astype(np.float32),
            )

    def as_team(self, share: bool) -> Team:
        """Return the buildings as a `Team`, which has names for its observations and actions."""
        return self.district_env.as_team(share)

    def observation_space(self, agent: str) -> Box:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> Box:
        return self.action_spaces[agent]

    def _by_agent(self, values: Any) -> dict[str, Any]:
        return dict(zip(self.possible_agents, values, strict=True))

    def _own(self, observations: np.ndarray) -> dict[str, np.ndarray]:
        columns = self.district_env.engine.observations.columns
        return self._by_agent(
            row[list(own)] for row, own in zip(observations, columns, strict=True)
        )

    def reset(
        self, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[dict[str, np.ndarray], dict[str, dict[str, Any]]]:
        self.agents = list(self.possible_agents)
        return self._own(self.district_env.reset()), {agent: {} for agent in self.agents}

    def step(self, actions: dict[str, Any]) -> tuple[dict[str, Any], ...]:
        if missing := [agent for agent in self.possible_agents if agent not in actions]:
            raise UserError(f"There is no action for {', '.join(missing)}.")
        layout = self.district_env.engine.actions
        step = self.district_env.step(layout.spread([actions[a] for a in self.possible_agents]))
        info: dict[str, Any] = {}
        if step.truncated[0]:
            self.agents, info = [], self.district_env.results()[0]
        return (
            self._own(step.observations),
            self._by_agent(step.rewards.tolist()),
            self._by_agent(step.terminated.tolist()),
            self._by_agent(step.truncated.tolist()),
            {agent: dict(info) for agent in self.possible_agents},
        )

    def close(self) -> None:
        self.district_env.close()
