"""Checking that an environment's episodes follow their seed, for one agent or for a team.

Gymnasium's and PettingZoo's own seed tests are too strict and too lax for this. They refuse
environments that work, such as one with no use for `np_random`, and they don't compare copies that
have different histories.
"""

from __future__ import annotations

import itertools
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from typing import Protocol

import numpy as np

from rlyard.system.errors import UserError

_MOST_SEEDS = 20
_SECONDS_FOR_SEEDS = 1  # After this long, no more seeds are tried.
_SECONDS_AN_EPISODE = 5  # Only the start of a longer episode is compared.

Trace = list[np.ndarray]


class Probe(Protocol):
    """A probe plays one copy of an environment with random actions, the same for every seed."""

    def play(self, seed: int, variant: int = 0) -> Iterator[np.ndarray]:
        """Yield the outcome of the reset and then of each step.

        Each variant takes other actions.
        """

    def missed_seed(self, seed: int) -> bool:
        """Return whether the last episode drew from an `np_random` that this seed didn't set."""

    def close(self) -> None: ...


class SeedCheck:
    """This checks that an environment follows its seed, by playing the same seeds on copies.

    `setting` tells the user, in error messages, how to declare the environment unseedable.
    """

    def __init__(self, open_probe: Callable[[], Probe], name: str, setting: str) -> None:
        self._open, self._name, self._setting = open_probe, name, setting

    def keeps_state(self, first_seed: int) -> bool:
        """Raise unless new copies follow their seed. Return whether play leaves state behind."""
        traces, deadline = {}, time.monotonic() + _SECONDS_FOR_SEEDS
        for seed in range(first_seed, first_seed + _MOST_SEEDS):
            traces[seed] = self._play_twice(seed)
            if len(traces) > 1 and time.monotonic() > deadline:
                break
        self._check_side_by_side(first_seed, traces[first_seed])
        if self._one_copy_repeats(traces):
            return False
        if all(_same(traces[first_seed], each) for each in traces.values()):
            raise self.refusal(
                "The seed has no effect: every new copy plays the same episode, and its next "
                "episode is another. In reset, call super().reset(seed=seed), set all state anew, "
                "and draw from self.np_random"
            )
        if not self._one_copy_starts_alike(traces):
            raise self.refusal(
                "An episode depends on the resets before it, as with a counter of episodes or "
                "running statistics. Let reset choose the episode from its seed alone"
            )
        return True

    def refusal(self, problem: str) -> UserError:
        return UserError(
            f"{self._name} doesn't follow its seed. {problem}. If it can't be seeded, set "
            f"{self._setting}."
        )

    def _play_twice(self, seed: int) -> Trace:
        with closing(self._open()) as probe:
            deadline = time.monotonic() + _SECONDS_AN_EPISODE
            trace = []
            for step in probe.play(seed):
                trace.append(step)
                if time.monotonic() > deadline:
                    break
        with closing(self._open()) as probe:
            if _same(trace, probe.play(seed)):
                return trace
            if probe.missed_seed(seed):
                raise self.refusal("Its reset must call super().reset(seed=seed)")
        raise self.refusal(
            "Two copies play different episodes from one seed. Make each of its generators from "
            "the seed that reset is given, and seed any space that it samples"
        )

    def _check_side_by_side(self, seed: int, trace: Trace) -> None:
        with closing(self._open()) as probe, closing(self._open()) as other:
            pairs = itertools.zip_longest(probe.play(seed), other.play(seed + 1, variant=1))
            if not _same(trace, (own for own, _ in pairs if own is not None)):
                raise UserError(
                    f"Copies of {self._name} share state, so one changes another's episode. Keep "
                    "all that changes in the environment's own attributes, not in its class or "
                    "module, and build a new environment in each call of its factory."
                )

    def _one_copy_repeats(self, traces: dict[int, Trace]) -> bool:
        with closing(self._open()) as probe:
            return all(_same(trace, probe.play(seed)) for seed, trace in traces.items())

    def _one_copy_starts_alike(self, traces: dict[int, Trace]) -> bool:
        """Return whether one copy, reset repeatedly, starts each episode as new copies do.

        The tolerance is for engines such as Box2D, which reuse their world.
        """
        with closing(self._open()) as probe:
            starts = ((trace[0], next(probe.play(seed))) for seed, trace in traces.items())
            return all(np.allclose(expected, found, atol=0.02) for expected, found in starts)


def _same(trace: Trace, steps: Iterable[np.ndarray]) -> bool:
    """Return whether `steps` begin with `trace`, to within rounding."""
    count = 0
    for expected, found in zip(trace, steps, strict=False):
        if not (np.array_equal(expected, found) or np.allclose(expected, found, 1e-6, 1e-9)):
            return False
        count += 1
    return count == len(trace)
