"""The copies of a Gymnasium environment that one process steps."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from contextlib import nullcontext
from functools import partial
from typing import Any, NamedTuple

import gymnasium

from rlyard.system.errors import UserError
from rlyard.tasks.environment_errors import EXPLAINABLE, explaining_errors, explanation
from rlyard.tasks.global_generators import CallerGenerators, OwnGenerators, make_repeatably
from rlyard.tasks.gymnasium.masks import MASK
from rlyard.tasks.gymnasium.spaces import layers
from rlyard.tasks.gymnasium.wrappers import ActionRepeat, FlatSpaces, adapted


class Recipe(NamedTuple):
    """How to make the copies of an environment. It must be picklable to reach a worker."""

    make: Callable[[], gymnasium.Env]
    name: str | None = None  # For messages. By default, the environment's id or class.
    renews: bool = False  # Whether each seeded episode is played on a new copy.


class Reset(NamedTuple):
    seed: int | None


class Answer(NamedTuple):
    observation: Any
    mask: Any
    reward: float = 0.0
    terminated: bool = False
    truncated: bool = False


class Copies:
    """A copy of the environment for each of some streams, each with its own global generators."""

    def __init__(self, recipe: Recipe, streams: Iterable[int]) -> None:
        self._recipe = recipe
        self.envs = {stream: self._make() for stream in streams}
        self._used: set[int] = set()
        first = next(iter(self.envs.values()))
        base = first.unwrapped
        self.name = recipe.name or (base.spec.id if base.spec else type(base).__name__)
        if len({id(env.unwrapped) for env in self.envs.values()}) < len(self.envs):
            raise UserError(
                f"{self.name} gives the same object each time, but episodes are played side by "
                "side. Build a new environment in each call."
            )
        self._generators: dict[int, OwnGenerators] = {}
        if not _is_all_gymnasium(first):
            with CallerGenerators():
                self._generators = {stream: OwnGenerators() for stream in self.envs}

    def _make(self) -> FlatSpaces | ActionRepeat:
        with explaining_errors(self._recipe.name or "The environment"):
            return adapted(make_repeatably(self._recipe.make))

    def ask(self, requests: Mapping[int, Reset | Any]) -> dict[int, Answer]:
        """Reset each of these streams, or step it with an action."""
        try:
            with CallerGenerators() if self._generators else nullcontext():
                return {
                    stream: self._reset(stream, each.seed)
                    if isinstance(each, Reset)
                    else self._step(stream, each)
                    for stream, each in requests.items()
                }
        except EXPLAINABLE as error:
            if known := explanation(self.name, error):
                raise known from None
            raise

    def _reset(self, stream: int, seed: int | None) -> Answer:
        if self._recipe.renews and seed is not None and stream in self._used:
            self.envs[stream].close()
            self.envs[stream] = self._make()
        self._used.add(stream)
        reset, own = partial(self.envs[stream].reset, seed=seed), self._generators.get(stream)
        observation, info = own.reset(seed, reset) if own else reset()
        return Answer(observation, info.get(MASK))

    def _step(self, stream: int, action: Any) -> Answer:
        step, own = self.envs[stream].step, self._generators.get(stream)
        observation, reward, terminated, truncated, info = (
            own.step(step, action) if own else step(action)
        )
        return Answer(observation, info.get(MASK), reward, terminated, truncated)

    def close(self) -> None:
        for env in self.envs.values():
            env.close()


def _is_all_gymnasium(env: gymnasium.Env) -> bool:
    """Return whether only Gymnasium's code runs, which never draws from the global generators."""
    return all(
        type(layer).__module__.startswith(("gymnasium.", "rlyard.tasks.gymnasium."))
        and not hasattr(layer, "func")  # The user's function, in a Transform wrapper.
        for layer in layers(env)
    )
