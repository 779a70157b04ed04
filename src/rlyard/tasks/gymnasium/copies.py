"""The copies of a Gymnasium environment that one process steps."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any, NamedTuple

import gymnasium

from rlyard.system.errors import UserError
from rlyard.tasks.environment_errors import explaining_errors, explanation
from rlyard.tasks.global_generators import CallerGenerators, OwnGenerators, make_repeatably
from rlyard.tasks.gymnasium.masks import MASK
from rlyard.tasks.gymnasium.spaces import layers
from rlyard.tasks.gymnasium.wrappers import ActionRepeat, FlatSpaces, adapted


class Recipe(NamedTuple):
    """A recipe says how to make an environment's copies. It must be picklable to reach a worker."""

    make: Callable[[], gymnasium.Env]
    name: str | None = None  # For messages. By default, the environment's id or class.
    renews: bool = False  # Whether each seeded episode is played on a new copy.
    repeats: bool = False  # Whether its episodes are known to follow their seed.


class Reset(NamedTuple):
    seed: int | None


class Answer(NamedTuple):
    observation: Any
    mask: Any
    reward: float = 0.0
    terminated: bool = False
    truncated: bool = False


class Copies:
    """This holds one copy of an environment for each stream, with its own global random state.

    Switching the global generators takes as long as a quick step. So copies that are known to
    follow their seed share one set of generators, until any of them draws from it. Their episodes
    so far are then replayed, each with its own set, which gives the same result as if they had
    never shared.
    """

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
        self._may_draw = not is_all_gymnasium(first)
        self._generators: dict[int, OwnGenerators] = {}
        self._episodes: dict[int, list[Any]] = {}  # Each stream's requests, while they share a set.
        with CallerGenerators():
            self._shared = OwnGenerators()
            if self._may_draw and not (recipe.repeats and len(self.envs) > 1):
                self._give_own_generators()

    def _make(self) -> FlatSpaces | ActionRepeat:
        with explaining_errors(self._recipe.name or "The environment"):
            return adapted(make_repeatably(self._recipe.make))

    def ask(self, requests: Mapping[int, Reset | Any]) -> dict[int, Answer]:
        """Reset or step each of these streams, and return the answers by stream."""
        try:
            self._renew(requests)
            if not self._may_draw:
                return self._answers(requests)
            with CallerGenerators():
                return self._answers(requests) if self._generators else self._ask_shared(requests)
        except Exception as error:
            if known := explanation(self.name, error):
                raise known from None
            raise

    def _renew(self, requests: Mapping[int, Reset | Any]) -> None:
        """Replace each used copy that is about to start a seeded episode, if the recipe asks."""
        for stream, request in requests.items() if self._recipe.renews else ():
            if isinstance(request, Reset):
                if request.seed is not None and stream in self._used:
                    self.envs[stream].close()
                    self.envs[stream] = self._make()
                self._used.add(stream)

    def _ask_shared(self, requests: Mapping[int, Reset | Any]) -> dict[int, Answer]:
        if any(isinstance(each, Reset) and each.seed is None for each in requests.values()):
            self._give_own_generators()  # An episode with no seed can't be played again.
            return self._answers(requests)
        for stream, request in requests.items():
            if isinstance(request, Reset):
                self._episodes[stream] = []
            self._episodes[stream].append(request)
        answers = self._shared.step(self._answers, requests)
        if self._shared.has_drawn:
            self._give_own_generators()
            for stream in requests:
                for request in self._episodes[stream]:
                    self._renew({stream: request})
                    answers |= self._answers({stream: request})
        return answers

    def _give_own_generators(self) -> None:
        seeds = {stream: requests[0].seed for stream, requests in self._episodes.items()}
        self._generators = {stream: OwnGenerators(seeds.get(stream, 0)) for stream in self.envs}

    def _answers(self, requests: Mapping[int, Reset | Any]) -> dict[int, Answer]:
        return {
            stream: self._reset(stream, each.seed)
            if isinstance(each, Reset)
            else self._step(stream, each)
            for stream, each in requests.items()
        }

    def _reset(self, stream: int, seed: int | None) -> Answer:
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


def is_all_gymnasium(env: gymnasium.Env) -> bool:
    """Return whether only Gymnasium's code runs, which never draws from the global generators."""
    return all(
        type(layer).__module__.startswith(("gymnasium.", "rlyard.tasks.gymnasium."))
        and not hasattr(layer, "func")  # The user's function, in a Transform wrapper.
        and not hasattr(layer, "runs_other_code")
        for layer in layers(env)
    )
