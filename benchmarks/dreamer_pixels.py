"""DreamerV2 learns to catch a falling ball from pixels alone, through the dreamerv2 interface.

    python benchmarks/dreamer_pixels.py [--seed 0] [--logdir DIR]

An episode has one ball: +1 if the paddle catches it, and -1 if not. The agent sees a 32 by 32
picture, which it shrinks to 16 by 16. The logdir gets videos of the policy and the predictions.
"""

from __future__ import annotations

import tempfile
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
from figures import Reference, checking, new_parser
from runs import for_this_code

import rlyard.compat.dreamerv2 as dv2
from rlyard.agents.rules.simple import RandomActions
from rlyard.system.cores import limit_threads
from rlyard.tasks.gymnasium.env import GymBatch
from rlyard.tasks.interface import Policy
from rlyard.tasks.rollout import play

CELLS, PIXELS_A_CELL, EPISODES = 8, 4, 500
SETTINGS = {
    "steps": 14_000,
    "replay.minlen": 8,
    "dataset.batch": 16,
    "imag_horizon": 8,
    "imag_starts": 0,
    "actor_opt.lr": 1e-3,
    "actor_ent": 2e-2,
    "log_every": 2000,
    "eval_eps": 0,
}


class Catch(gymnasium.Env):
    observation_space = gymnasium.spaces.Box(0, 255, (CELLS * PIXELS_A_CELL,) * 2 + (3,), np.uint8)
    action_space = gymnasium.spaces.Discrete(3, start=-1)

    def _picture(self) -> np.ndarray:
        cells = np.zeros((CELLS, CELLS, 3), np.uint8)
        cells[self.height, self.ball, :2] = cells[-1, self.paddle, 1:] = 255  # Yellow, and cyan.
        return cells.repeat(PIXELS_A_CELL, 0).repeat(PIXELS_A_CELL, 1)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        self.height, (self.ball, self.paddle) = 0, self.np_random.integers(CELLS, size=2)
        return self._picture(), {}

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict]:
        self.height, self.paddle = self.height + 1, np.clip(self.paddle + action, 0, CELLS - 1)
        landed = self.height == CELLS - 1
        reward = landed * (1.0 if self.ball == self.paddle else -1.0)
        return self._picture(), reward, landed, False, {}


def mean_return(player: Policy) -> float:
    return float(play(GymBatch(Catch, EPISODES), player, seed=2**31).returns.mean())


def main() -> None:
    parser = new_parser(__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--logdir", type=Path)
    arguments = parser.parse_args()
    limit_threads(1)
    with checking(__file__, arguments.publish) as figures, tempfile.TemporaryDirectory() as scratch:
        logdir = str(for_this_code(arguments.logdir)) if arguments.logdir else scratch
        config = dv2.defaults.update(dv2.configs["small_pixels"]).update(SETTINGS)
        config = config.update(logdir=logdir, seed=arguments.seed)
        outputs = [dv2.TerminalOutput(seconds=30), dv2.TensorBoardOutput(logdir)]
        policy = dv2.train(Catch(), config, outputs)
        figures.note("random", mean_return(RandomActions()))
        figures.score("dreamer", mean_return(policy), Reference("the most", 1), margin=0.3)


if __name__ == "__main__":
    main()
