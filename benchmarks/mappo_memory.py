"""MAPPO with and without a memory, as a team of two on POPGym's RepeatPreviousEasy.

    uv pip install popgym && python benchmarks/mappo_memory.py DIR

Each agent has its own deck, and must name the suit of the card that it saw three steps before.
Its return is from -1 to 1, and -0.5 by chance. Finished runs in DIR are not repeated.
"""

from __future__ import annotations

from functools import partial
from pathlib import Path
from typing import Any

import gymnasium
from figures import Reference, checking, new_parser
from gymnasium.spaces import Tuple
from popgym.envs.repeat_previous import RepeatPreviousEasy
from runs import SEEDS, Result, each_seed, once

import rlyard
from rlyard.system.local_ray import local_ray

AGENTS, STEPS, CHANCE, MARGIN = 2, 100_000, -0.5, 0.05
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


def run(recurrent: bool, seed: int) -> Result:
    policy = rlyard.train("mappo", Table, recurrent=recurrent, steps=STEPS, seed=seed, **SETTINGS)
    return {"last": float(rlyard.evaluate(policy, Table).mean() / AGENTS)}


def returns(folder: Path, recurrent: bool, seeds: list[int]) -> list[float]:
    runs = [once(folder / f"{recurrent}-{n}.json", partial(run, recurrent, n)) for n in seeds]
    return each_seed(runs, "last")


def main() -> None:
    parser = new_parser(__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seeds", type=int, nargs="+", default=SEEDS)
    arguments = parser.parse_args()
    with checking(__file__, arguments.publish) as figures, local_ray():  # One Ray serves all runs.
        recurrent, plain = (returns(arguments.folder, r, arguments.seeds) for r in (True, False))
        figures.score("recurrent", recurrent, Reference("the most", 1))
        figures.note("plain", plain)
        figures.require(max(plain) < CHANCE + MARGIN, "The task can be learned without a memory.")


if __name__ == "__main__":
    main()
