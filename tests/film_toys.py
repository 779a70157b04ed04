"""Environments that draw themselves in each of the ways that users' do, or that fail to."""

import os
import signal
import time
from typing import ClassVar

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Discrete
from pettingzoo import ParallelEnv

LENGTH = 6


class Blind(gymnasium.Env):
    """A walk along a corridor, in which each step to the right earns 1. It can't render."""

    observation_space, action_space = Box(0, LENGTH, (1,)), Discrete(2)

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.place, self.time, self.bonus = 0, 0, self.np_random.integers(1000) / 1000
        return np.float32([self.place]), {}

    def step(self, action):
        self.place, self.time = self.place + int(action), self.time + 1
        reward = int(action) + self.bonus * (self.time == 1)
        return np.float32([self.place]), reward, self.time == LENGTH, False, {}


def corridor(place):
    picture = np.full((40, 40 * (LENGTH + 1), 3), 255, np.uint8)
    picture[:, 40 * place : 40 * (place + 1)] = 255, 0, 0
    return picture


class Drawn(Blind):
    metadata: ClassVar = {"render_modes": ["human", "rgb_array"], "render_fps": 5}

    def __init__(self, render_mode=None):
        self.render_mode, self.can_draw = render_mode, render_mode == "rgb_array"

    def render(self):
        return corridor(self.place) if self.can_draw else None


class Undeclared(Blind):
    def render(self):
        return corridor(self.place)


class OldStyle(Blind):
    metadata: ClassVar = {"render.modes": ["human", "rgb_array"]}

    def render(self, mode="human"):
        return corridor(self.place) if mode == "rgb_array" else None


class Printing(Blind):
    metadata: ClassVar = {"render_modes": ["human"]}

    def render(self):
        print("." * self.place + "\x1b[41m@\x1b[0m" + "." * (LENGTH - self.place))


class Windowed(Blind):
    metadata: ClassVar = {"render_modes": ["human"]}

    def render(self):
        import pygame

        picture = corridor(self.place).swapaxes(0, 1)
        pygame.surfarray.blit_array(pygame.display.set_mode(picture.shape[:2]), picture)


class LacksPictures(Blind):
    metadata: ClassVar = {"render_modes": ["rgb_array", "ansi"]}

    def render(self):
        if self.render_mode == "rgb_array":
            import a_package_that_is_not_installed  # noqa: F401
        return "." * self.place + "@"


class Silent(Blind):
    def render(self):
        return None


class Raising(Blind):
    def render(self):
        return 1 / (3 - self.time) and corridor(self.place)


class Crashing(Blind):
    def render(self):
        os.kill(os.getpid(), signal.SIGSEGV)


class Hanging(Blind):
    def render(self):
        time.sleep(1000)


class Slow(Undeclared):
    def render(self):
        time.sleep(0.1)
        return super().render()


def cart_pole():
    return gymnasium.make("CartPole-v1")


class Right:
    """A controller of the user's own."""

    def reset(self, context):
        pass

    def act(self, observations):
        return np.ones(len(observations))


class Pair(ParallelEnv):
    """Two agents push a block along the corridor, and each earns its own push."""

    metadata: ClassVar = {"render_modes": ["rgb_array"]}
    possible_agents = ("a", "b")

    def __init__(self, render_mode=None):
        self.render_mode = render_mode

    def observation_space(self, agent):
        return Blind.observation_space

    def action_space(self, agent):
        return Blind.action_space

    def reset(self, seed=None, options=None):
        self.agents, self.place, self.time = list(self.possible_agents), 0, 0
        return self._for_all(np.float32([0])), self._for_all({})

    def step(self, actions):
        self.place, self.time = self.place + min(actions.values()), self.time + 1
        self.agents = self.agents if self.time < LENGTH else []
        ends = self._for_all(not self.agents), self._for_all(False)
        return self._for_all(np.float32([self.place])), dict(actions), *ends, self._for_all({})

    def _for_all(self, value):
        return dict.fromkeys(self.possible_agents, value)

    def render(self):
        return corridor(self.place)
