"""Gymnasium environments with the habits that users' own have. Their right scores are known."""

import random

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Discrete

from rlyard.tasks.gymnasium.config import GymnasiumConfig
from rlyard.tasks.gymnasium.task import GymnasiumTask, prepare

STEPS = 4


class Boiler(gymnasium.Env):
    """Reads about 40 or 60 degrees. Naming which earns 25 a step, so 100 at best."""

    observation_space, action_space = Box(0, 100, (1,), np.float32), Discrete(2)

    def start(self):
        self.is_hot = int(self.np_random.integers(2))

    def observe(self):
        return np.float32([40 + 20 * self.is_hot + self.np_random.random()])

    def pay(self, action):
        return 25.0 * (action == self.is_hot)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        self.start()
        return self.observe(), {}

    def step(self, action):
        reward, self.time = self.pay(action), self.time + 1
        return self.observe(), reward, self.time == STEPS, False, {}


def boiler_with(**members):
    return type("Variant", (Boiler,), members)


class Thermometer:
    """The best controller of a `Boiler`, on its raw readings."""

    def reset(self, context):
        pass

    def act(self, observations, rewards):
        return observations.reshape(len(observations), -1)[:, -1] > 50


class GlobalLuck(Boiler):
    """Draws from `random` and `np.random`, but only in the last step."""

    def observe(self):
        return np.float32([50])

    def pay(self, action):
        return np.random.normal() + random.gauss() if self.time == STEPS - 1 else 0.0


class Series(Boiler):
    """Replays one of `choices` series from `first` on, as an environment of recorded data does."""

    def __init__(self, first=0, choices=1):
        self.first, self.choices = first, choices

    def start(self):
        self.is_hot, self.series = 0, self.first + self.np_random.integers(self.choices)

    def observe(self):
        return np.float32([self.series + self.time / 10])


current = Boiler  # What `make` makes.


def make(**arguments):
    return current(**arguments)


def prepared(folder, factory, episodes=(4, 4, 8), **options):
    """Prepare a task of the factory's environment. Returns the task, and its splits' sizes."""
    globals()["current"] = factory
    counts = dict(zip(("train", "validation", "test"), episodes, strict=True))
    block = {"environments": {"it": {"id": "env_toys:make"} | options}, "episodes": counts}
    sizes = prepare("it", GymnasiumConfig.parse(block, "test"), folder / "task")
    return GymnasiumTask.load(folder / "task"), sizes
