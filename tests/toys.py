"""Environments small enough to learn in seconds, whose best behaviour is known."""

from functools import partial

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Discrete

from rlyard.data.episodes import Dataset, Episode
from rlyard.tasks.gymnasium.env import GymBatch
from rlyard.tasks.rollout import play

STEPS = 6


class Match(gymnasium.Env):
    """Shows a sign. An action at the matching end of its range earns 1, and at the other 0."""

    observation_space = Box(-1.0, 1.0, (1,), np.float32)

    def __init__(self, config=None, discrete=False):
        self.action_space = Discrete(2, start=3) if discrete else Box(1.0, 5.0, (1,), np.float32)

    def _show(self):
        self.sign = self.np_random.choice([-1.0, 1.0])
        return np.array([self.sign], np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return self._show(), {}

    def step(self, action):
        assert self.action_space.contains(action), action
        high = action - 3 if isinstance(self.action_space, Discrete) else (action[0] - 1) / 4
        reward = float(high if self.sign > 0 else 1 - high)
        self.time += 1
        return self._show(), reward, False, self.time == STEPS, {}


class Count(gymnasium.Env):
    """Observes its seed and the time, pays the time, and truly ends after 3 + seed % 5 steps."""

    observation_space = Box(0.0, np.inf, (2,), np.float64)
    action_space = Box(-1.0, 3.0, (1,), np.float32)

    def reset(self, *, seed=None, options=None):
        self.state = np.array([seed, 0.0])
        return self.state.copy(), {}

    def step(self, action):
        self.state[1] += 1
        return self.state.copy(), self.state[1], self.state[1] == 3 + self.state[0] % 5, False, {}


def match_data(discrete=False, episodes=200, skill=None):
    """Each episode's player is right with its own chance, so plain imitation earns half."""
    env, rng, recorded = Match(discrete=discrete), np.random.default_rng(0), []
    for number in range(episodes):
        chance, observations, actions, rewards = (
            skill or rng.random(),
            [env.reset(seed=number)[0]],
            [],
            [],
        )
        for _ in range(STEPS):
            high = (env.sign > 0) == (rng.random() < chance)
            actions.append(np.int64(3 + high) if discrete else np.float32([1 + 4 * high]))
            observation, reward, *_ = env.step(actions[-1])
            observations.append(observation)
            rewards.append(reward)
        recorded.append(Episode(np.array(observations), np.array(actions), np.array(rewards)))
    return Dataset(recorded, env.observation_space, env.action_space)


def match_return(policy, discrete=False):
    return play(GymBatch(partial(Match, discrete=discrete), 20), policy, 10_000).returns.mean()


class Recall(gymnasium.Env):
    """Shows a sign, then nothing for three steps. The last action earns 1 if it matches."""

    observation_space = Box(-1.0, 1.0, (2,), np.float32)

    def __init__(self, discrete=True):
        self.action_space = Discrete(2, start=3) if discrete else Box(1.0, 5.0, (1,), np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.sign, self.time = self.np_random.choice([-1.0, 1.0]), 0
        return np.float32([self.sign, 0]), {}

    def step(self, action):
        assert self.action_space.contains(action), action
        high = action - 3 if isinstance(self.action_space, Discrete) else (action[0] - 1) / 4
        self.time += 1
        reward = (self.time == 4) * float(high if self.sign > 0 else 1 - high)
        return np.float32([0, self.time / 4]), reward, self.time == 4, False, {}


def tiny_dreamer(**changes):
    """Too small to learn much, and quick."""
    from rlyard.agents.dreamer.config import DreamerConfig, merged

    head = {"layers": 1, "units": 8}
    base = {
        "setting": "small",
        "rssm": {"hidden": 8, "deter": 8, "stoch": 2, "discrete": 3},
        "dataset": {"batch": 4, "length": 6},
        **dict.fromkeys(("reward_head", "discount_head", "actor", "critic", "expl_head"), head),
        **{"imag_horizon": 3, "steps": 40, "prefill": 10, "pretrain": 2, "log_every": 15},
    }
    return DreamerConfig.parse(merged(base, changes), "test")


class Drift(gymnasium.Env):
    """A point that the action pushes, and that pays minus its distance from 0 for 8 steps.

    Standing still earns -6 on average, random pushes about the same, and the best about -1.
    """

    observation_space = Box(-np.inf, np.inf, (1,), np.float32)

    def __init__(self, discrete=False, formulas=False):
        self.action_space = Discrete(3, start=2) if discrete else Box(1.0, 5.0, (1,), np.float32)
        if formulas:
            self.reward = lambda obs, action, next_obs: -np.abs(next_obs[:, 0])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place, self.time = self.np_random.choice([-1, 1]) * self.np_random.uniform(0.5, 1), 0
        return np.float32([self.place]), {}

    def step(self, action):
        assert self.action_space.contains(action), action
        push = action - 3 if isinstance(self.action_space, Discrete) else (action[0] - 3) / 2
        self.place, self.time = self.place + 0.3 * push, self.time + 1
        return np.float32([self.place]), -abs(self.place), False, self.time == 8, {}


def tiny_mbmpo(**changes):
    """Just big enough for the toys."""
    from rlyard.agents.mbmpo.config import MBMPOConfig

    ensemble = {"members": 3, "width": 16, "batch_size": 32, "max_updates": 100}
    ensemble |= {"learning_rate": 0.01} | changes.pop("ensemble", {})
    base = {"iterations": 2, "steps": 150, "width": 16, "meta_steps": 6, "starts": 16}
    base |= {"horizon": 6, "discount": 0.8, "meta_learning_rate": 0.01, "meta_epochs": 3}
    return MBMPOConfig.parse(base | changes | {"ensemble": ensemble}, "test")


class Cued(gymnasium.Env):
    """Shows one of three cues, pays for naming it, and forbids the next one."""

    action_space = Discrete(3)
    observation_space = gymnasium.spaces.Dict(
        cue=Discrete(3),
        action_mask=gymnasium.spaces.MultiBinary(3),
        picture=Box(0, 255, (4, 4, 3), np.uint8),
        order=gymnasium.spaces.Text(9),
    )

    def _show(self):
        self.cue = int(self.np_random.integers(3))
        self.mask = (np.arange(3) != (self.cue + 1) % 3).astype(np.int8)
        picture = np.full((4, 4, 3), 100 * self.cue, np.uint8)
        return {"cue": self.cue, "action_mask": self.mask, "picture": picture, "order": "go"}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return self._show(), {}

    def step(self, action):
        assert self.mask[action], "A masked action."
        self.time, reward = self.time + 1, float(action == self.cue)
        return self._show(), reward, False, self.time == 10, {}


class Free(gymnasium.Env):
    """Pays for an action near 3, in a Box with no bounds."""

    observation_space, action_space = Box(0, 1, (1,)), Box(-np.inf, np.inf, (1,))

    def reset(self, *, seed=None, options=None):
        return np.zeros(1, np.float32), {}

    def step(self, action):
        return np.zeros(1, np.float32), -abs(float(action[0]) - 3), True, False, {}
