"""One small game, as a plain environment and as a `VectorEnv` in each autoreset mode.

A cue from 0 to 2 is shown. Naming it earns 1, and the action after it ends the episode. The third
action is forbidden on odd steps. Each episode has a time limit of its own, from 2 to 6 steps.
"""

from typing import ClassVar

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Dict, Discrete
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

SEEN = Dict({"cue": Discrete(3), "clock": Box(0, 9, (2,))})


def _mask(cues, steps):
    return (np.arange(3) != (cues[..., None] + 2) % 3) | (steps[..., None] % 2 == 0)


class Plain(gymnasium.Env):
    observation_space, action_space = SEEN, Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps, self.limit = np.array(0), self.np_random.integers(2, 7)
        return self._show(), {}

    def _show(self):
        self.cue = np.array(self.np_random.integers(3))
        return {"cue": self.cue, "clock": np.float32([self.steps, self.limit])}

    def action_masks(self):
        return _mask(self.cue, self.steps)

    def step(self, action):
        assert self.action_masks()[action]
        reward, has_lost = float(action == self.cue), bool(action == (self.cue + 1) % 3)
        self.steps = np.array(self.steps + 1)
        return self._show(), reward, has_lost, bool(self.steps >= self.limit), {}


class Arrays(VectorEnv):
    """Slot i draws as `Plain` does from the seed + i, unless all share one generator.

    It reuses its arrays, as fast environments do.
    """

    single_observation_space, single_action_space = SEEN, Discrete(3)
    made: ClassVar[list[int]] = []

    def __init__(self, num_envs, mode="NextStep", shares=False):
        self.num_envs, self.mode, self.shares = num_envs, AutoresetMode(mode), shares
        self.metadata = {"autoreset_mode": self.mode}
        self.observation_space = batch_space(SEEN, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)
        self.cues, self.clocks = np.zeros(num_envs, int), np.zeros((num_envs, 2), int)
        self.made.append(num_envs)

    def _start(self, slots):
        for slot in np.flatnonzero(slots):
            self.clocks[slot] = 0, self.randoms[slot].integers(2, 7)
        self._draw(slots)

    def _draw(self, slots):
        for slot in np.flatnonzero(slots):
            self.cues[slot] = self.randoms[slot].integers(3)

    def _answer(self):
        info = {"action_mask": _mask(self.cues, self.clocks[:, 0])}
        return {"cue": self.cues, "clock": self.clocks}, info

    def true_state(self):
        return self.clocks[:, :1]

    def reset(self, *, seed=None, options=None):
        if seed is not None:
            own = [np.random.default_rng(seed + slot) for slot in range(self.num_envs)]
            self.randoms = own[:1] * self.num_envs if self.shares else own
        self.ended = np.zeros(self.num_envs, bool)
        self._start((options or {}).get("reset_mask", ~self.ended))
        return self._answer()

    def step(self, actions):
        plays = ~self.ended
        assert plays.all() or self.mode is AutoresetMode.NEXT_STEP
        assert self._answer()[1]["action_mask"][np.arange(self.num_envs), actions][plays].all()
        rewards, lost = plays & (actions == self.cues), plays & (actions == (self.cues + 1) % 3)
        self.clocks[:, 0] += 1
        self._draw(plays)
        self._start(~plays)
        is_late = self.clocks[:, 0] >= self.clocks[:, 1]
        self.ended, more = lost | is_late, {}
        if self.mode is AutoresetMode.SAME_STEP:
            more["final_obs"] = {"cue": self.cues.copy(), "clock": self.clocks.copy()}
            self._start(self.ended)
            self.ended = np.zeros(self.num_envs, bool)
        observations, info = self._answer()
        return observations, rewards.astype("f"), lost, is_late, info | more


def fixed(mode="NextStep", shares=False):
    return Arrays(3, mode, shares)


def in_turn(mode="NextStep"):
    return gymnasium.vector.SyncVectorEnv([Plain] * 3, autoreset_mode=mode)


def in_processes(mode="NextStep"):
    return gymnasium.vector.AsyncVectorEnv([Plain] * 2, autoreset_mode=mode)


def pendulum():
    return gymnasium.make("Pendulum-v1", max_episode_steps=9)


def pendulums():
    return gymnasium.make_vec("Pendulum-v1", 2, max_episode_steps=9)
