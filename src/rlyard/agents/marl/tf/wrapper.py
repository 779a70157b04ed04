"""Any PettingZoo ParallelEnv as one of TF-Agents' Python environments."""

from __future__ import annotations

from typing import Any

import numpy as np
from pettingzoo import ParallelEnv
from tf_agents.environments import PyEnvironment
from tf_agents.specs import ArraySpec
from tf_agents.trajectories import StepType, TimeStep

from rlyard.agents.marl.tf.specs import spec_of, to_space, to_spec
from rlyard.system.errors import UserError


class PettingZooToTFAgentsWrapper(PyEnvironment):
    """This wraps a `ParallelEnv`. Observations, actions and rewards are dicts by possible agent.

    An agent that is not in play keeps its last observation, gets any reward that is paid to it,
    and has its action ignored. The episode ends when no agent is left. Its last discount is zero
    only if all who were still playing truly ended; a time limit keeps the discount.
    """

    def __init__(self, pz_env: ParallelEnv, discount: float = 0.99) -> None:
        super().__init__(handle_auto_reset=True)
        if not isinstance(pz_env, ParallelEnv):
            raise UserError(
                f"Expected a PettingZoo ParallelEnv, not {type(pz_env).__name__}. "
                "For a game of turns, use pettingzoo.utils.turn_based_aec_to_parallel."
            )
        if not hasattr(pz_env, "possible_agents"):
            raise UserError("The environment must list its possible_agents: specs can't grow.")
        if not 0 <= discount <= 1:
            raise UserError(f"discount is {discount}, but should be from 0 to 1.")
        self.pz_env, self._discount, agents = pz_env, discount, pz_env.possible_agents
        self._observation_spec = {
            agent: spec_of(pz_env.observation_space(agent), f"observation/{agent}")
            for agent in agents
        }
        self._action_spec = {
            a: spec_of(pz_env.action_space(a), f"action/{a}", finite=True) for a in agents
        }
        self._reward_spec = {a: ArraySpec((), np.float32, f"reward/{a}") for a in agents}
        self._seed: int | None = None
        self._infos: dict[Any, Any] = {}

    def observation_spec(self) -> dict[Any, Any]:
        return self._observation_spec

    def action_spec(self) -> dict[Any, Any]:
        return self._action_spec

    def reward_spec(self) -> dict[Any, Any]:
        return self._reward_spec

    def get_current_info(self) -> dict[Any, Any]:
        """Return the infos of the last reset or step, by agent."""
        return self._infos

    get_info = get_current_info  # TF-Agents' own name for it.

    def seed(self, seed: int | None) -> None:
        """Set the next reset's seed. Later episodes continue from that one's random state."""
        self._seed = seed

    def _reset(self) -> TimeStep:
        observations, self._infos = self.pz_env.reset(seed=self._seed)
        self._seed = None
        self._seen = dict.fromkeys(self._observation_spec)
        return self._time_step(StepType.FIRST, {}, 1.0, observations)

    def _step(self, action: dict[Any, Any]) -> TimeStep:
        env, playing = self.pz_env, list(self.pz_env.agents)
        if missing := [str(agent) for agent in playing if agent not in action]:
            raise UserError(f"There is no action for {', '.join(missing)}.")
        actions = {agent: to_space(action[agent], env.action_space(agent)) for agent in playing}
        observations, rewards, terminated, truncated, self._infos = env.step(actions)
        present = {*playing, *env.agents}
        observations = {agent: each for agent, each in observations.items() if agent in present}
        if any(not (terminated.get(agent) or truncated.get(agent)) for agent in env.agents):
            return self._time_step(StepType.MID, rewards, self._discount, observations)
        discount = 0.0 if all(terminated.get(agent) for agent in playing) else self._discount
        return self._time_step(StepType.LAST, rewards, discount, observations)

    def _time_step(
        self, kind: np.ndarray, rewards: dict[Any, Any], discount: float, seen: dict[Any, Any]
    ) -> TimeStep:
        # Built directly: TF-Agents' helpers guess a batch size from the rewards.
        self._seen = to_spec(self._seen | seen, self._observation_spec)
        reward = {a: to_spec(rewards.get(a, 0), spec) for a, spec in self._reward_spec.items()}
        return TimeStep(kind, reward, np.array(discount, np.float32), self._seen)

    def render(self, mode: str = "rgb_array") -> Any:
        """Return what the environment's own `render_mode` gives."""
        return self.pz_env.render()

    def close(self) -> None:
        self.pz_env.close()
