"""Any Gymnasium environment, as a batch of streams."""

from __future__ import annotations

import contextlib
import importlib
import inspect
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, Self

import gymnasium
import numpy as np

from rlyard.system.errors import UserError
from rlyard.system.plugins import import_factory, import_own, is_reference
from rlyard.tasks.environment_errors import explaining_errors
from rlyard.tasks.formulas import Formulas
from rlyard.tasks.gymnasium.copies import Recipe, Reset
from rlyard.tasks.gymnasium.rendering import mujoco_rendering
from rlyard.tasks.gymnasium.workers import Streams
from rlyard.tasks.gymnasium.wrappers import adapter_of
from rlyard.tasks.interface import BatchEnv, Context, Step, check_finite
from rlyard.tasks.rollout import allowed_actions

SIZE = "num_envs"  # The argument that gives a `VectorEnv` its number of sub-environments.
# For each prefix of an id: the module that registers it, and the package to install.
_REGISTERED_BY = {
    "dm_control/": ("shimmy", "rlyard's extra dm-control"),
    "MiniGrid-": ("minigrid", "the package minigrid"),
    "BabyAI-": ("minigrid", "the package minigrid"),
    "ALE/": ("ale_py", "the package ale-py"),
}


def _register(name: str) -> None:
    for start, (module, package) in _REGISTERED_BY.items():
        if name.startswith(start) and name not in gymnasium.registry:
            with contextlib.suppress(ImportError):
                importlib.import_module(module)
            if not any(known.startswith(start) for known in gymnasium.registry):
                raise UserError(
                    f"{name} needs {package}. See docs/tasks/gymnasium.md to install it."
                )


def _is_vector_id(name: str, arguments: Mapping[str, Any]) -> bool:
    """Return whether an id means its vector entry point: it has no other, or is given a size."""
    spec = gymnasium.spec(name)
    return bool(spec.vector_entry_point) and (SIZE in arguments or not spec.entry_point)


def takes_size(make: Callable[..., Any], arguments: Mapping[str, Any]) -> bool:
    """Return whether a factory can be told how many sub-environments to make."""
    if isinstance(make, partial) and make.func is _make:
        return _is_vector_id(make.args[0], arguments)
    try:
        return SIZE in arguments or SIZE in inspect.signature(make).parameters
    except ValueError:  # Compiled code may have no signature.
        return False


@mujoco_rendering()
def _make(name: str, **arguments: Any) -> Any:
    try:
        if _is_vector_id(name, arguments):
            return gymnasium.make_vec(name, **arguments)
        return gymnasium.make(name, **arguments)
    except (gymnasium.error.DependencyNotInstalled, ModuleNotFoundError):
        family = str(gymnasium.spec(name).entry_point)
        extra = next((each for each in ("mujoco", "box2d") if f".{each}." in family), None)
        if not extra:
            raise
        raise UserError(
            f"{name} needs a package that is not installed: rlyard's extra {extra}. "
            "See docs/tasks/gymnasium.md to install it."
        ) from None


@mujoco_rendering()
def env_maker(name: str) -> Callable[..., gymnasium.Env]:
    """Return a factory for the environment with this Gymnasium id or `module:factory`."""
    with explaining_errors(name):
        if is_reference(name):
            return import_factory(name)
        if ":" in name:  # Gymnasium's own `module:Id-v0`, where the module registers the id.
            module, _, name = name.partition(":")
            import_own(module, f"{module}:{name}")
        _register(name)
    try:
        gymnasium.spec(name)
    except gymnasium.error.Error as error:
        raise UserError(f"{name} is not a Gymnasium environment: {error}") from None
    return partial(_make, name)


def _limited(make: Callable[[], gymnasium.Env], steps: int) -> gymnasium.Env:
    return gymnasium.wrappers.TimeLimit(make(), steps)


class GymBatch:
    """This plays `copies` sets of `count` parallel episodes. Episode i is reset with seed + i.

    With `renews`, each seeded episode is played on a new copy, so nothing is left over from an
    earlier one. With `has_mask`, there is a mask even before the environment has given one.
    `repeats` says that episodes are known to follow their seed, which allows quicker steps.
    """

    def __init__(
        self,
        make: Callable[[], gymnasium.Env],
        count: int = 1,
        copies: int = 1,
        time_limit: int | None = None,
        first_seed: int = 0,
        name: str | None = None,
        may_use_workers: bool = False,
        renews: bool = False,
        has_mask: bool = False,
        repeats: bool = False,
    ) -> None:
        self._first_seed = first_seed  # Added to every seed.
        make = partial(_limited, make, time_limit) if time_limit else make
        self._count, self._size = count, count * copies
        self.streams = Streams(Recipe(make, name, renews, repeats), self._size, may_use_workers)
        self._name, first = self.streams.copies.name, self.streams.copies.envs[0]
        adapter = adapter_of(first)
        self.context = Context(
            *(first.observation_space, first.action_space, self._size),
            observation_parts=adapter.observations.parts if adapter.observations else (),
            action_mask=self._action_mask,
            own_spaces=(adapter.env.observation_space, adapter.env.action_space),
        )
        self._masks: np.ndarray | None = None
        if has_mask and isinstance(first.action_space, gymnasium.spaces.Discrete):
            self._masks = np.ones((self._size, int(first.action_space.n)), dtype=bool)
        is_as_given = first is adapter and not (adapter.observations or adapter.actions)
        self.formulas = Formulas.of(adapter.env) if is_as_given else Formulas()

    def _action_mask(self) -> np.ndarray | None:
        return None if self._masks is None else self._masks.copy()

    def _note_mask(self, stream: int, mask: np.ndarray | None) -> None:
        if self._masks is None and mask is not None:
            self._masks = np.ones((self._size, len(mask)), dtype=bool)
        if self._masks is not None:
            self._masks[stream] = True if mask is None else mask

    def _seed(self, seed: int, index: int) -> int:
        return self._first_seed + seed + index % self._count

    def reset(self, seed: int | None = None) -> np.ndarray:
        self._seeds = [None if seed is None else self._seed(seed, i) for i in range(self._size)]
        answers = self.streams.ask(dict(enumerate(map(Reset, self._seeds))))
        self._observations = np.stack([answers[each].observation for each in range(len(answers))])
        self._steps = np.zeros(len(answers), int)
        for stream, answer in answers.items():
            self._note_mask(stream, answer.mask)
        self._check_finite("observation", self._observations)
        self._terminated, self._truncated = np.zeros((2, self._size), dtype=bool)
        self._returns = np.zeros(self._size)
        return self._observations.copy()

    def restart(self, stream: int, seed: int) -> np.ndarray:
        """Start a new episode in one stream, and return its observation."""
        answer = self.streams.ask({stream: Reset(seed)})[stream]
        self._seeds[stream], self._observations[stream] = seed, answer.observation
        for values in (self._steps, self._terminated, self._truncated, self._returns):
            values[stream] = 0
        self._note_mask(stream, answer.mask)
        self._check_finite("observation", self._observations)
        return self._observations[stream].copy()

    def step(self, actions: np.ndarray) -> Step:
        actions = actions.astype(self.context.action_space.dtype)
        if self._masks is not None:
            actions = allowed_actions(actions, self.context)
        rewards = np.zeros(self._size)
        running = np.flatnonzero(~(self._terminated | self._truncated)).tolist()
        for i, answer in self.streams.ask({each: actions[each] for each in running}).items():
            self._observations[i], mask, rewards[i], self._terminated[i], self._truncated[i] = (
                answer
            )
            self._note_mask(i, mask)
        self._steps += 1
        self._check_finite("reward", rewards)
        self._check_finite("observation", self._observations)
        self._returns += rewards
        return Step(
            self._observations.copy(), rewards, self._terminated.copy(), self._truncated.copy()
        )

    def _check_finite(self, what: str, values: np.ndarray) -> None:
        check_finite(self._name, what, values, self._steps, self._seeds)

    def results(self) -> list[dict[str, float | None]]:
        return [{"score": float(total)} for total in self._returns]

    def close(self) -> None:
        self.streams.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def as_batch(env: BatchEnv | gymnasium.Env | str) -> BatchEnv:
    """Return `env` as a `BatchEnv`.

    An environment, an id or a `module:factory` gives one stream.
    """
    if isinstance(env, str):
        return GymBatch(env_maker(env))
    return GymBatch(lambda: env) if isinstance(env, gymnasium.Env) else env
