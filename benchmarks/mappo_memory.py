"""MAPPO with and without a memory, as a team of two on POPGym's RepeatPreviousEasy.

    uv pip install popgym && python benchmarks/mappo_memory.py DIR

Each agent has its own deck, and must name the suit of the card that it saw three steps before.
Its return is from -1 to 1, and -0.5 by chance. Finished runs in DIR are not repeated.
"""

from __future__ import annotations

import argparse
import sys
import time
from functools import partial
from pathlib import Path
from typing import Any

import gymnasium
from gymnasium.spaces import Tuple
from popgym.envs.repeat_previous import RepeatPreviousEasy
from runs import SEEDS, Result, once

import rlyard
from rlyard.system.local_ray import local_ray

AGENTS, LEARNED, CHANCE, MARGIN = 2, 0.9, -0.5, 0.05
# Both policies get these. An action decides only its own reward, so the horizon is short.
SETTINGS = {"discount": 0.3, "learning_rate": 0.005, "sequence_length": 8, "progress": False}


class Table(gymnasium.Env):
    """This seats a player at each of several games, whose episodes are of one length."""

    def __init__(self) -> None:
        self._games = [RepeatPreviousEasy() for _ in range(AGENTS)]
        self.observation_space = Tuple(each.observation_space for each in self._games)
        self.action_space = Tuple(each.action_space for each in self._games)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict]:
        super().reset(seed=seed)
        seeds = self.np_random.integers(2**31, size=AGENTS).tolist()
        return tuple(g.reset(seed=s)[0] for g, s in zip(self._games, seeds, strict=True)), {}

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, dict]:
        steps = [game.step(action) for game, action in zip(self._games, actions, strict=True)]
        observations, rewards, terminated, truncated, _ = zip(*steps, strict=True)
        return observations, list(rewards), terminated, truncated, {}


def run(recurrent: bool, steps: int, seed: int) -> Result:
    started = time.process_time()
    policy = rlyard.train("mappo", Table, recurrent=recurrent, steps=steps, seed=seed, **SETTINGS)
    seconds = time.process_time() - started
    return {"last": float(rlyard.evaluate(policy, Table).mean() / AGENTS), "cpu_seconds": seconds}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--steps", type=int, default=100_000)
    parser.add_argument("--seeds", type=int, nargs="+", default=SEEDS)
    arguments, missed = parser.parse_args(), []
    for seed in arguments.seeds:
        for name, recurrent in (("recurrent", True), ("plain", False)):
            file = arguments.folder / f"{name}-{arguments.steps}-{seed}.json"
            result = once(file, partial(run, recurrent, arguments.steps, seed))
            score, seconds = result["last"], result["cpu_seconds"]
            print(f"{name}, seed {seed}: {score:.3f}, in {seconds:.0f} CPU seconds", flush=True)
            if score < LEARNED if recurrent else abs(score - CHANCE) > MARGIN:
                missed.append(f"The {name} policy of seed {seed} scored {score:.3f}.")
    sys.exit(" ".join(missed) or None)


if __name__ == "__main__":
    with local_ray():  # One Ray serves all runs.
        main()
