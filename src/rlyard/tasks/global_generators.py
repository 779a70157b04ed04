"""Giving each copy of an environment its own state of `random` and `np.random`.

An environment that draws from those modules then follows its episode's seed, whatever the other
copies and the controller draw, and in whichever process it runs.
"""

from __future__ import annotations

import random
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from numpy.random.mtrand import get_bit_generator, set_bit_generator

from rlyard.system.seeding import stream_seed

Result = TypeVar("Result")

_FOR_ENVIRONMENTS = np.random.MT19937(0)  # `np.random` draws from this while environments run.


class CallerGenerators:
    """This context manager saves the caller's global generators, and restores them at its end."""

    def __enter__(self) -> None:
        self._python, self._numpy = random.getstate(), get_bit_generator()
        set_bit_generator(_FOR_ENVIRONMENTS)

    def __exit__(self, *_: object) -> None:
        random.setstate(self._python)
        set_bit_generator(self._numpy)


class OwnGenerators:
    """This holds the global random state of one environment. Use it within `CallerGenerators`.

    Reading a generator's state takes several times as long as a quick environment's step. So the
    states are saved only in an episode that has drawn from them.
    """

    _states: tuple[Any, Any] | None  # None until the episode has drawn.
    _first_draw: tuple[float, float]  # What the generators give next if the episode has not drawn.

    def __init__(self, seed: int = 0) -> None:
        self._seed(seed)

    @property
    def has_drawn(self) -> bool:
        return self._states is not None

    def reset(self, seed: int | None, reset: Callable[[], Result]) -> Result:
        """Call an environment's `reset`. With no seed, the generators keep their state."""
        if seed is not None:
            self._seed(seed)
        self._restore()
        result = reset()
        # The states are saved before the trial draw below, so an environment that seeds the
        # generators itself gets its usual numbers.
        states = _states()
        if self._states or _draw() != self._first_draw:
            self._states = states
        return result

    def step(self, step: Callable[[Any], Result], action: Any) -> Result:
        """Call an environment's `step`."""
        self._restore()
        result = step(action)
        if self._states or _draw() != self._first_draw:
            self._states = _states()
        return result

    def _seed(self, seed: int) -> None:
        self._states = None
        self._numpy_seed = stream_seed(seed, "numpy", "environment")
        np.random.seed(self._numpy_seed)
        random.seed(stream_seed(seed, "python", "environment"))
        self._python_start = random.getstate()
        self._first_draw = _draw()

    def _restore(self) -> None:
        if self._states:
            random.setstate(self._states[0])
            np.random.set_state(self._states[1])
        else:
            random.setstate(self._python_start)
            np.random.seed(self._numpy_seed)


def _draw() -> tuple[float, float]:
    return random.random(), np.random.random()


def _states() -> tuple[Any, Any]:
    state: Any = np.random.get_state()
    name, keys, *rest = state
    return random.getstate(), (name, keys.tolist(), *rest)  # NumPy restores a list much faster.


def make_repeatably(make: Callable[[], Result]) -> Result:
    """Call a factory with seeded global generators, so that all its copies are alike."""
    with CallerGenerators():
        return OwnGenerators().reset(None, make)
