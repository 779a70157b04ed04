"""Checking a user's own team environment before training. It runs in a side environment too."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from typing import Any

import numpy as np

from rlyard.system.errors import UserError
from rlyard.system.seeding import stream
from rlyard.tasks.camera import renderer_of
from rlyard.tasks.environment_errors import explaining_errors
from rlyard.tasks.episode_counts import caveat, count_episodes
from rlyard.tasks.interface import FIRST_SEEDS
from rlyard.tasks.parallel import ParallelTeam, environment_factory, new_environment
from rlyard.tasks.repeatability import SeedCheck
from rlyard.tasks.teams import is_over, random_actions

_MOST_STEPS = 1000  # A checked episode is cut off after this many steps.


class _TeamProbe:
    """This plays one copy of a team's environment at random, and implements `Probe`."""

    def __init__(self, environment: str, make: Callable[[], Any] | None = None) -> None:
        with explaining_errors(environment):
            env = new_environment(make or environment_factory(environment), environment)
        self.team = ParallelTeam(env, time_limit=_MOST_STEPS)

    def play(self, seed: int, variant: int = 0) -> Iterator[np.ndarray]:
        rng, seen = stream(variant, "probe"), self.team.reset(seed)
        acts = [random_actions(role, rng) for role in self.team.roles]
        while True:
            yield np.concatenate([values.ravel() for each in seen for values in each])
            if is_over(seen):
                return
            pairs = zip(acts, seen, strict=True)
            seen = self.team.step([act(each.observations, each.masks) for act, each in pairs])

    def missed_seed(self, seed: int) -> bool:
        return False  # PettingZoo leaves seeding to each environment.

    def close(self) -> None:
        self.team.close()


def try_environment(
    environment: str,
    seedable: bool = True,
    key: str = "seedable",
    make: Callable[[], Any] | None = None,
) -> list[str]:
    """Play an environment at random, check that it follows its seed, and return its agents.

    `key` is the setting by which the user declares that it can't be seeded. With `make`, that is
    the factory, and `environment` is only its name.
    """
    open_probe = partial(_TeamProbe, environment, make)
    with closing(open_probe()) as probe, closing(open_probe()) as other:
        if probe.team.env.unwrapped is other.team.env.unwrapped:
            raise UserError(
                f"{environment} gives the same object each time, but episodes are played side by "
                "side. Build a new environment in each call."
            )
        agents = [agent for role in probe.team.roles for agent in role.agents]
        for _ in probe.play(0):
            pass
    check = SeedCheck(open_probe, environment, f"{key} to false")
    if seedable and check.keeps_state(0):
        raise check.refusal("An episode depends on those before it. Set all state anew in reset")
    return agents


def caveat_of(environment: str, episodes: int, seedable: bool) -> str:
    """Return what a reader of the test score must know of a split's episodes, if anything."""
    seeds = dict.fromkeys(FIRST_SEEDS, episodes)
    counts = count_episodes(lambda split: _TeamProbe(environment), seeds)
    return caveat(counts, seedable)


def has_renderer(environment: str) -> bool:
    """Return whether a team's environment has a `render` of its own."""
    with closing(new_environment(environment_factory(environment), environment)) as env:
        return renderer_of(env) is not None
