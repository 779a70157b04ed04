"""Made-up environments. They are stored with the policies, so that those can always be played."""

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Discrete
from pettingzoo import ParallelEnv


class Tank(gymnasium.Env):
    """A valve moves a level, and the reward is minus its distance from a target, for 8 steps."""

    observation_space = Box(-np.inf, np.inf, (2,), np.float32)

    def __init__(self, discrete=False):
        self.action_space = Discrete(3) if discrete else Box(-2.0, 2.0, (1,), np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state, self.time = self.np_random.uniform(9, 11, 2).astype(np.float32), 0
        return self.state.copy(), {}

    def step(self, action):
        flow = action - 1 if isinstance(self.action_space, Discrete) else action[0] / 2
        self.state[0] += 0.3 * flow
        self.time += 1
        reward = -abs(float(self.state[0] - self.state[1]))
        return self.state.copy(), reward, False, self.time == 8, {}


class Pair(ParallelEnv):
    """A switch and a dial each see a sign, and are paid for following it, for 4 steps."""

    metadata = {"name": "pair"}
    possible_agents = ["switch", "dial"]
    _observations = Box(-1.0, 1.0, (1,), np.float32)
    _actions = {"switch": Discrete(2), "dial": Box(-1.0, 1.0, (1,), np.float32)}

    def observation_space(self, agent):
        return self._observations

    def action_space(self, agent):
        return self._actions[agent]

    def _show(self):
        self.signs = {a: self.rng.uniform(-1, 1, 1).astype(np.float32) for a in self.agents}
        return dict(self.signs), {agent: {} for agent in self.agents}

    def reset(self, seed=None, options=None):
        self.rng, self.time = np.random.default_rng(seed), 0
        self.agents = list(self.possible_agents)
        return self._show()

    def step(self, actions):
        rewards = {
            "switch": float(actions["switch"] == (self.signs["switch"][0] > 0)),
            "dial": -abs(float(actions["dial"][0] - self.signs["dial"][0])),
        }
        self.time += 1
        seen, infos = self._show()
        truncated = dict.fromkeys(actions, self.time == 4)
        self.agents = [agent for agent in actions if not truncated[agent]]
        return seen, rewards, dict.fromkeys(actions, False), truncated, infos
