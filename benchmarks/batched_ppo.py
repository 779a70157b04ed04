"""How fast `ppo` learns on a `VectorEnv` of arrays, at its defaults and on one core.

    python benchmarks/batched_ppo.py

It times all of `rlyard.train` in CPU seconds: the checks, playing, learning, validation and
checkpoints. Each policy must also have learned its task.
"""

from __future__ import annotations

import sys
import time
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Discrete
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

import rlyard

LEAST_STEPS_A_SECOND, DEFAULT_STEPS = 30_000, 2_000_000
OBSERVATIONS, ACTIONS, LENGTH = 52, 42, 50


class Repairs(VectorEnv):
    """Repairing a broken part earns 1. A fifth of the parts are broken, and half are in reach."""

    metadata = {"autoreset_mode": AutoresetMode.SAME_STEP}  # noqa: RUF012
    single_observation_space = Box(0, 1, (OBSERVATIONS,))
    single_action_space = Discrete(ACTIONS)

    def __init__(self, num_envs: int) -> None:
        self.num_envs = num_envs
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)

    def _draw(self) -> tuple[np.ndarray, dict[str, Any]]:
        draws = self.np_random.random((self.num_envs, OBSERVATIONS + ACTIONS), np.float32)
        self._broken, self._in_reach = draws[:, :OBSERVATIONS] < 0.2, draws[:, OBSERVATIONS:] < 0.5
        self._in_reach[:, 0] = True
        return self._broken.astype(np.float32), {"action_mask": self._in_reach}

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        super().reset(seed=seed)
        self._steps = 0
        return self._draw()

    def step(self, actions: np.ndarray) -> Any:
        slots = np.arange(self.num_envs)
        assert self._in_reach[slots, actions].all()
        rewards, self._steps = self._broken[slots, actions], (self._steps + 1) % LENGTH
        (observations, info), ends = self._draw(), np.full(self.num_envs, self._steps == 0)
        info |= {"final_obs": observations} if ends.any() else {}
        return observations, rewards, np.zeros_like(ends), ends, info


def main() -> None:
    tasks = {"Repairs": (Repairs, {}, 45), "CartPole-v1": ("CartPole-v1", {"num_envs": 256}, 475)}
    rlyard.train("ppo", Repairs, steps=1, progress=False)  # Imports are not timed.
    faults = []
    for name, (env, arguments, least_return) in tasks.items():
        started = time.process_time()
        task = rlyard.make_env(env, **arguments)
        policy = rlyard.train("ppo", task, device="cpu", progress=False)
        speed = DEFAULT_STEPS / (time.process_time() - started)
        found = rlyard.evaluate(policy, task).mean()
        print(f"{name}: {speed:,.0f} steps/s, and a test return of {found:.1f}", flush=True)
        if speed < LEAST_STEPS_A_SECOND:
            faults.append(f"{name} trains at less than {LEAST_STEPS_A_SECOND:,} steps/s.")
        if found < least_return:
            faults.append(f"{name} has a return below {least_return}.")
    if faults:
        sys.exit("\n".join(faults))


if __name__ == "__main__":
    main()
