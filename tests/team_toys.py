"""Small ParallelEnvs whose best returns are known. They need only NumPy and PettingZoo."""

import numpy as np
from gymnasium.spaces import Box, Dict, Discrete
from pettingzoo import ParallelEnv


class Crew(ParallelEnv):
    """Two pickers name the sign that they see, and leave at different times. A dial follows its.

    Of a picker's actions 5, 6 and 7, the mask forbids 7. The dial's bounds are lopsided.
    At best the returns are 4, 8 and 0; at random they are 2, 4 and about -10.
    """

    metadata = {"name": "crew"}  # noqa: RUF012
    possible_agents = ["early", "late", "dial"]  # noqa: RUF012

    def observation_space(self, agent):
        return Box(99, 101, (1,)) if agent == "dial" else Dict({"sign": Discrete(2)})

    def action_space(self, agent):
        return Box(2, 6, (1,)) if agent == "dial" else Discrete(3, start=5)

    def reset(self, seed=None, options=None):
        self.rng, self.time = np.random.default_rng(seed), 0
        self.agents = list(self.possible_agents)
        return self.observe()

    def observe(self):
        self.signs = {agent: int(self.rng.integers(2)) for agent in self.agents}
        seen = {agent: {"sign": sign} for agent, sign in self.signs.items()}
        seen["dial"] = np.float32([99 + 2 * self.signs["dial"]])
        return seen, {agent: {"action_mask": np.int8([1, 1, 0])} for agent in self.agents}

    def step(self, actions):
        assert set(actions) == set(self.agents)
        assert all(action in self.action_space(agent) for agent, action in actions.items())
        assert actions["late"] != 7
        rewards = {a: float(actions[a] == 5 + self.signs[a]) for a in actions if a != "dial"}
        rewards["dial"] = -abs(float(actions["dial"][0]) - 3 - 2 * self.signs["dial"])
        self.time += 1
        seen, infos = self.observe()
        terminated = {agent: agent == "early" and self.time == 4 for agent in actions}
        truncated = dict.fromkeys(actions, self.time == 8)
        self.agents = [a for a in actions if not (terminated[a] or truncated[a])]
        return seen, rewards, terminated, truncated, infos


CREW = {"iterations": 12, "environments": 4, "steps": 32, "width": 16, "learning_rate": 0.01}
CREW |= {"minibatches": 2, "discount": 0.5, "checkpoint_every": 4}
