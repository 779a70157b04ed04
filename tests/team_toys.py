"""Small teams whose best returns are known. They need only PettingZoo and its dependencies."""

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple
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


ACTION_SPACES = {
    "choice": Discrete(3, start=-1),
    "choices": MultiDiscrete([3, 2], start=[1, 5]),
    "many_choices": MultiDiscrete([[9, 9], [9, 2]]),
    "switches": MultiBinary((2, 2)),
    "many_switches": MultiBinary(10),
    "number": Box(-2, 3, ()),
    "matrix": Box(0, 0.1, (2, 2), np.float64),
    "counts": Box(-1, 4, (2,), np.int8),
    "open_counts": Box(0, np.inf, (2,), np.int64),
    "flags": Box(0, 1, (2,), bool),
    "nested": Dict(move=Tuple([Discrete(2), Box(0, 3, (1,), int)]), push=Box(-1, 1, (2,))),
    "pair": Tuple([Discrete(2), MultiBinary(2)]),
}


class Menagerie(gymnasium.Env):
    """A Gymnasium team with an agent for each kind of action space, and a list of rewards.

    For one step, an even agent earns the mean of its action's numbers, and an odd one loses it.
    """

    observation_space = Tuple([Discrete(2)] * len(ACTION_SPACES))
    action_space = Tuple(ACTION_SPACES.values())

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return tuple(self.np_random.integers(2, size=len(ACTION_SPACES))), {}

    def step(self, actions):
        assert actions in self.action_space, actions
        rewards = [(-1) ** n * np.mean(_numbers(own)) for n, own in enumerate(actions)]
        return (0,) * len(actions), rewards, True, False, {}


def _numbers(action):
    parts = action.values() if isinstance(action, dict) else action
    if isinstance(action, dict | tuple):
        return np.concatenate([_numbers(part) for part in parts])
    return np.ravel(action).astype(float)


gymnasium.register("Menagerie-v0", Menagerie)
MENAGERIE = {"iterations": 6, "environments": 2, "steps": 32, "width": 8, "learning_rate": 0.03}
MENAGERIE |= {"epochs": 2, "minibatches": 1}
