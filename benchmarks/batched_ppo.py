"""How fast `ppo` learns on a `VectorEnv` of arrays, at its defaults and on one core.

    python benchmarks/batched_ppo.py

It times all of `rlyard.train` in CPU seconds: the checks, playing, learning, validation and
checkpoints.
"""

from __future__ import annotations

import time
from typing import Any

import numpy as np
from figures import Reference, checking, new_parser
from gymnasium.spaces import Box, Discrete
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

import rlyard

GOAL, DEFAULT_STEPS = Reference("the goal", 30_000), 2_000_000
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
    arguments = new_parser(__doc__).parse_args()
    tasks = {"Repairs": (Repairs, {}, 50), "CartPole-v1": ("CartPole-v1", {"num_envs": 256}, 500)}
    rlyard.train("ppo", Repairs, steps=1, progress=False)  # Imports are not timed.
    with checking(__file__, arguments.publish) as figures:
        for name, (env, options, best) in tasks.items():
            started = time.process_time()
            task = rlyard.make_env(env, **options)
            policy = rlyard.train("ppo", task, device="cpu", progress=False)
            figures.speed(f"{name}/speed", DEFAULT_STEPS / (time.process_time() - started), GOAL)
            found = rlyard.evaluate(policy, task).mean()
            figures.score(f"{name}/return", found, Reference("the most", best))


if __name__ == "__main__":
    main()
