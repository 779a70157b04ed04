"""Small teams whose best returns are known. TF-Agents' side environment can import them too."""

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple
from pettingzoo import AECEnv, ParallelEnv

from rlyard.tasks.parallel import ParallelTeam
from rlyard.tasks.teams import episode_returns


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
MENAGERIE = {"iterations": 5, "environments": 1, "steps": 128, "width": 8, "learning_rate": 0.03}
MENAGERIE |= {"epochs": 4, "minibatches": 1, "initial_deviation": 1.0}


def assert_the_menagerie_has_learned(logged, acts_for):
    """Each agent must earn more than at first, though half of them want the opposite."""
    team = ParallelTeam(Menagerie())
    returns = episode_returns(team, acts_for(team.roles), 2**31)
    for r, name in enumerate(ACTION_SPACES):
        assert logged[-1][f"policy_{r}/reward"] > logged[0][f"policy_{r}/reward"], name
    assert (returns["agent_0"], returns["agent_1"]) == (1, -3)  # The best that these two can do.


class Recall(ParallelEnv):
    """Each agent sees a sign at its first step alone, and earns 1 for naming it at its last.

    `early` plays the steps 0 to 2, and is paid only after the episode's last step. `late` plays
    the steps 2 to 6. A mask forbids the third action. Without a memory each earns 0.5.
    """

    metadata = {"name": "recall"}  # noqa: RUF012
    possible_agents = ["early", "late"]  # noqa: RUF012
    spans = {"early": range(3), "late": range(2, 7)}  # noqa: RUF012

    def observation_space(self, agent):
        return Box(-1, 1, (2,))

    def action_space(self, agent):
        return Discrete(3)

    def action_masks(self, agent):
        return [1, 1, 0]

    def reset(self, seed=None, options=None):
        signs = np.random.default_rng(seed).integers(2, size=2)
        self.signs, self.time, self.earned = dict(zip(self.spans, signs, strict=True)), 0, {}
        return self.observe(), {}

    def observe(self):
        self.agents = [agent for agent, span in self.spans.items() if self.time in span]
        return {
            agent: np.float32(
                [(2 * self.signs[agent] - 1) * (self.time == span[0]), self.time == span[-1]]
            )
            for agent, span in self.spans.items()
        }

    def step(self, actions):
        assert set(actions) == set(self.agents) and 2 not in actions.values()
        self.earned |= {agent: float(own == self.signs[agent]) for agent, own in actions.items()}
        ended = {agent: self.time == self.spans[agent][-1] for agent in actions}
        self.time += 1
        return self.observe(), self.earned if self.time == 7 else {}, ended, {}, {}


RECALL = {"iterations": 14, "environments": 4, "steps": 45, "width": 16, "learning_rate": 0.01}
RECALL |= {"recurrent": True, "memory_size": 8, "sequence_length": 8, "minibatches": 2}
RECALL |= {"checkpoint_every": 4}


class Auction(AECEnv):
    """Two bidders move twice each. A move costs its mover 1, and in the end the first gets 5."""

    possible_agents, metadata, render_mode = ("a", "b"), {}, None

    def __init__(self, style):
        self.style = style

    def observation_space(self, agent):
        return Box(0, 9, (1,))

    def action_space(self, agent):
        return Discrete(2)

    def observe(self, agent):
        return np.float32([self.moves])

    def reset(self, seed=None, options=None):
        self.agents, self.agent_selection, self.moves = ["a", "b"], "a", 0
        self.rewards, self._cumulative_rewards = {"a": 0, "b": 0}, {"a": 0, "b": 0}
        self.terminations, self.truncations = ({"a": False, "b": False} for _ in "12")
        self.infos = {"a": {}, "b": {}}

    def step(self, action):
        mover = self.agent_selection
        if self.terminations[mover]:
            return self._was_dead_step(action)
        self.moves += 1
        paid = {"a": 5 * (self.moves == 4), "b": 0}
        paid[mover] -= 1
        if self.style != "never cleared":
            self._cumulative_rewards[mover] = 0
        if self.style != "tally alone":
            self.rewards = paid
        if self.style != "rewards alone":
            for agent, reward in paid.items():
                self._cumulative_rewards[agent] += reward
        self.terminations = dict.fromkeys(self.agents, self.moves == 4)
        self.agent_selection = "ab"[self.moves % 2]
