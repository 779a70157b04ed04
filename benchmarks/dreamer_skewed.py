"""Dreamer 3 maximises the mean return on tasks whose rewards are skewed.

    python benchmarks/dreamer_skewed.py [--seeds 0 1] [--tasks crash lottery]

It uses the stage's settings for a Gymnasium task, with 4,000 steps and no offline data. A
learner that averages in symlog units, or that misjudges how often the rare outcome comes, prefers
a worse policy.
"""

from __future__ import annotations

import tempfile
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
from figures import Reference, checking, new_parser
from gymnasium.spaces import Box, Discrete

from rlyard.agents.dreamer import Dreamer
from rlyard.agents.dreamer.config import DreamerConfig
from rlyard.agents.dreamer.standalone import train
from rlyard.learning.validation import Judge
from rlyard.system.cores import limit_threads
from rlyard.tasks.gymnasium.env import GymBatch
from rlyard.tasks.rollout import mean_score, play

STEPS, EPISODES = 10, 1000
SETTINGS = {"version": 3, "steps": 4000}


class Bets(gymnasium.Env):
    """An episode is ten bets.

    The observation is whether the last outcome was rare, and the time.
    """

    observation_space = Box(0, 1, (2,), np.float32)
    action_space: gymnasium.Space = Discrete(2)
    best: float  # The highest expected return.
    margin: float  # How far a score may fall by chance.

    def bet(self, action: Any) -> tuple[float, float, float]:
        """Return the usual reward, the rare one, and the probability of the rare one."""
        raise NotImplementedError

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        self.time = 0
        return np.zeros(2, np.float32), {}

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict]:
        usual, rare, chance = self.bet(action)
        is_rare, self.time = self.np_random.random() < chance, self.time + 1
        seen = np.array([is_rare, self.time / STEPS], np.float32)
        return seen, rare if is_rare else usual, False, self.time == STEPS, {}


class Crash(Bets):
    """Driving slowly pays 2. Speeding pays 20, but one time in 20 costs 1,000: a mean of -31."""

    best, margin = 20, 1

    def bet(self, action: Any) -> tuple[float, float, float]:
        return (20, -1000, 0.05) if action else (2, 0, 0)


class Lottery(Bets):
    """Saving pays 1. A ticket costs 2, but one time in ten pays 98: a mean of 8."""

    best, margin = 80, 16

    def bet(self, action: Any) -> tuple[float, float, float]:
        return (-2, 98, 0.1) if action else (1, 0, 0)


class FairBet(Bets):
    """Declining pays 1. The bet pays 5, but one time in ten costs 15: a mean of 3."""

    best, margin = 30, 2

    def bet(self, action: Any) -> tuple[float, float, float]:
        return (5, -15, 0.1) if action else (1, 0, 0)


class Stake(Bets):
    """A load from 0 to 1 pays ten times itself, but fails with a chance of 0.4 times its square.

    A failure costs 50. The mean is highest at a load of about 0.23, and is -14 at the full load.
    """

    action_space = Box(0, 1, (1,), np.float32)
    best, margin = 11.9, 5

    def bet(self, action: Any) -> tuple[float, float, float]:
        load = float(action[0])
        return 10 * load, -50, 0.4 * load**2


TASKS = {"crash": Crash, "lottery": Lottery, "fair_bet": FairBet, "stake": Stake}


def score_of(task: type[Bets], seed: int) -> float:
    """Train, keep the policy that is best on validation, and score it on other episodes."""
    config = DreamerConfig(**{**Dreamer().defaults_given(SETTINGS), **SETTINGS})
    validation = GymBatch(task, 200)
    judge = Judge(lambda policy: mean_score(validation, policy), lower_is_better=False)
    with tempfile.TemporaryDirectory() as folder:
        policy = train(GymBatch(task), config, Path(folder), None, judge, seed, "cpu").policy
    return float(play(GymBatch(task, EPISODES), policy, 2**31).returns.mean())


def main() -> None:
    parser = new_parser(__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0])
    parser.add_argument("--tasks", choices=TASKS, nargs="+", default=list(TASKS))
    arguments = parser.parse_args()
    limit_threads(1)
    with checking(__file__, arguments.publish) as figures:
        for name in arguments.tasks:
            task = TASKS[name]
            scores = [score_of(task, seed) for seed in arguments.seeds]
            figures.score(name, scores, Reference("the best expectation", task.best), task.margin)


if __name__ == "__main__":
    main()
