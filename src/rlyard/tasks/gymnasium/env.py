"""Any Gymnasium environment, as a batch of streams."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Self

import gymnasium
import numpy as np

from rlyard.system.errors import UserError
from rlyard.system.plugins import import_factory, import_own, is_reference
from rlyard.tasks.formulas import Formulas
from rlyard.tasks.interface import BatchEnv, Context, Step, not_finite


def env_maker(name: str) -> Callable[[], gymnasium.Env]:
    """A factory for the environment with this Gymnasium id or `module:factory`."""
    if is_reference(name):
        return import_factory(name)
    if ":" in name:  # Gymnasium's own `module:Id-v0`, where the module registers the id.
        module, _, name = name.partition(":")
        import_own(module, f"{module}:{name}")
    try:
        gymnasium.spec(name)
    except gymnasium.error.Error as error:
        raise UserError(f"{name} is not a Gymnasium environment: {error}") from None
    return partial(gymnasium.make, name)


class GymBatch:
    """`copies` sets of `count` parallel episodes. Episode i of each set is reset with seed + i."""

    def __init__(
        self,
        make: Callable[[], gymnasium.Env],
        count: int = 1,
        copies: int = 1,
        time_limit: int | None = None,
        first_seed: int = 0,
        name: str | None = None,
    ) -> None:
        self._first_seed = first_seed  # Added to every seed.
        self._count, self._envs = count, [make() for _ in range(count * copies)]
        if time_limit:
            self._envs = [gymnasium.wrappers.TimeLimit(env, time_limit) for env in self._envs]
        first = self._envs[0]
        self.context = Context(first.observation_space, first.action_space, len(self._envs))
        self.formulas = Formulas.of(first)
        self._name = name or (first.spec.id if first.spec else type(first.unwrapped).__name__)

    def _seed(self, seed: int, index: int) -> int:
        return self._first_seed + seed + index % self._count

    def reset(self, seed: int | None = None) -> np.ndarray:
        self._seeds = [
            None if seed is None else self._seed(seed, i) for i in range(len(self._envs))
        ]
        pairs = zip(self._envs, self._seeds, strict=True)
        self._observations, self._steps = np.stack([env.reset(seed=s)[0] for env, s in pairs]), 0
        self._check_finite("observation", self._observations)
        self._terminated, self._truncated = np.zeros((2, len(self._envs)), dtype=bool)
        self._returns = np.zeros(len(self._envs))
        return self._observations.copy()

    def step(self, actions: np.ndarray) -> Step:
        actions = actions.astype(self.context.action_space.dtype)
        rewards = np.zeros(len(self._envs))
        for i in np.flatnonzero(~(self._terminated | self._truncated)):
            self._observations[i], rewards[i], self._terminated[i], self._truncated[i], _ = (
                self._envs[i].step(actions[i])
            )
        self._steps += 1
        self._check_finite("reward", rewards)
        self._check_finite("observation", self._observations)
        self._returns += rewards
        return Step(
            self._observations.copy(), rewards, self._terminated.copy(), self._truncated.copy()
        )

    def _check_finite(self, what: str, values: np.ndarray) -> None:
        """Raise on NaN or infinity now, so that the error names the environment, not a policy."""
        if values.dtype.kind != "f" or np.isfinite(values).all():
            return
        stream, *index = np.argwhere(~np.isfinite(values))[0].tolist()
        what = f"{what}{index}" if index else what
        value = values[stream, *index]
        raise not_finite(self._name, what, value, self._steps, self._seeds[stream])

    def results(self) -> list[dict[str, float | None]]:
        return [{"score": float(total)} for total in self._returns]

    def close(self) -> None:
        for env in self._envs:
            env.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def as_batch(env: BatchEnv | gymnasium.Env | str) -> BatchEnv:
    """`env` as a `BatchEnv`. An environment, an id or a `module:factory` becomes one stream."""
    if isinstance(env, str):
        return GymBatch(env_maker(env))
    return GymBatch(lambda: env) if isinstance(env, gymnasium.Env) else env
