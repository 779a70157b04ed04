"""Small tasks on which a learner can be made to fail in a known way, or to succeed."""

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Discrete
from pettingzoo import ParallelEnv

from rlyard.data.episodes import Dataset, Episode


class Clocked(gymnasium.Env):
    """Shows a random cue from -1 to 1 for ten steps. Rewards are multiplied by `scale`."""

    observation_space = Box(-1.0, 1.0, (1,), np.float32)
    action_space = Box(-1.0, 1.0, (1,), np.float32)

    def __init__(self, scale=1.0):
        self.scale = scale

    def _show(self):
        self.cue = self.np_random.uniform(-1, 1)
        return np.array([self.cue], np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return self._show(), {}

    def step(self, action):
        reward, self.time = self.scale * float(self.pay(action)), self.time + 1
        return self._show(), reward, False, self.time == 10, {}


class Needle(Clocked):
    """Pays only for an action that nobody will hit."""

    def pay(self, action):
        return abs(action[0] - 0.123456) < 1e-12


class Follow(Clocked):
    """Pays 1 for an action that equals the cue, and less the farther off it is."""

    def pay(self, action):
        return 1 - abs(action[0] - self.cue)


class Sort(Clocked):
    """Pays 1 for naming the quarter of its range that the cue is in."""

    action_space = Discrete(4)

    def pay(self, action):
        return action == int(2 * self.cue + 2)


class Forbidding(Clocked):
    """Pays 1 for the action 1. That is allowed only while the cue is above 0.5."""

    action_space = Discrete(2)

    def action_masks(self):
        return np.array([True, self.cue > 0.5])

    def pay(self, action):
        return action


class Cliff(Clocked):
    """Pays more for a larger action, up to a cliff at 0.5."""

    def pay(self, action):
        return action[0] if action[0] < 0.5 else -3


class Pair(ParallelEnv):
    """Two agents, each of which plays its own copy of a task."""

    metadata = {"name": "pair"}  # noqa: RUF012
    possible_agents = ("left", "right")

    def __init__(self, task=Sort):
        self._envs = {agent: task() for agent in self.possible_agents}

    def observation_space(self, agent):
        return self._envs[agent].observation_space

    def action_space(self, agent):
        return self._envs[agent].action_space

    def reset(self, seed=None, options=None):
        self.agents, pairs = list(self._envs), enumerate(self._envs.items())
        seen = {agent: env.reset(seed=2 * (seed or 0) + n)[0] for n, (agent, env) in pairs}
        return seen, {agent: {} for agent in seen}

    def step(self, actions):
        steps = {agent: env.step(actions[agent]) for agent, env in self._envs.items()}
        self.agents = [agent for agent, step in steps.items() if not step[3]]
        return tuple({agent: step[part] for agent, step in steps.items()} for part in range(5))


def recorded(env, player_for, episodes=100):
    """Return a data set. `player_for(rng)` gives one episode's function of the cue."""
    rng, found = np.random.default_rng(0), []
    for number in range(episodes):
        seen, taken, rewards, act = [env.reset(seed=number)[0]], [], [], player_for(rng)
        for _ in range(10):
            taken.append(np.clip([act(env.cue)], -1, 1).astype(np.float32))
            observation, reward, *_ = env.step(taken[-1])
            seen.append(observation)
            rewards.append(reward)
        found.append(Episode(np.array(seen), np.array(taken), np.array(rewards)))
    return Dataset(found, env.observation_space, env.action_space)


def of_mixed_quality(rng):
    """Each episode's player follows the cue, does the opposite, or is somewhere between."""
    skill = rng.uniform(-1, 1)
    return lambda cue: skill * cue


def of_one_quality(rng):
    return lambda cue: 0.5 * cue + rng.normal(0, 0.1)


def far_from_the_cliff(rng):
    return lambda cue: rng.uniform(-1, 0.3)


def anywhere(rng):
    return lambda cue: rng.uniform(-1, 1)
