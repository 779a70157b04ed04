"""What worker processes gain on a Gymnasium environment that computes for 5 ms a step.

    python benchmarks/slow_environment.py

It plays 16 episodes of 200 steps with and without them, and needs a free core.
"""

from __future__ import annotations

import time
from typing import Any

import gymnasium
from figures import Reference, checking, new_parser

from rlyard.agents.rules.simple import RandomActions
from rlyard.system.cores import usable_cores
from rlyard.tasks.gymnasium.config import GymnasiumConfig
from rlyard.tasks.gymnasium.task import GymnasiumTask
from rlyard.tasks.rollout import play

STEP_SECONDS = 0.005


class SlowPendulum(gymnasium.Wrapper):
    def __init__(self) -> None:
        super().__init__(gymnasium.make("Pendulum-v1"))

    def step(self, action: Any) -> Any:
        end = time.thread_time() + STEP_SECONDS
        while time.thread_time() < end:
            pass
        return self.env.step(action)


def timed(workers: bool) -> tuple[float, list[Any]]:
    task = GymnasiumTask("slow_environment:SlowPendulum", GymnasiumConfig(workers=workers))
    started = time.perf_counter()
    with task.make_training_batch(16) as env:
        outcome = play(env, RandomActions())
    return outcome.env_steps / (time.perf_counter() - started), outcome.results


def main() -> None:
    with checking(__file__, new_parser(__doc__).parse_args().publish) as figures:
        (alone, expected), (shared, found) = timed(False), timed(True)
        figures.score("gain", shared / alone, Reference("the cores", usable_cores()), margin=0.2)
        figures.require(found == expected, "The returns differ.")


if __name__ == "__main__":
    main()
