"""Adding features to observations as they come: in an environment, or in front of a policy."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from gymnasium.spaces import Box

from rlyard.system.errors import UserError
from rlyard.tasks.features.definition import Features
from rlyard.tasks.formulas import Formulas
from rlyard.tasks.interface import BatchEnv, Context, Policy, Step


def columns_read(features: Features, names: Sequence[str]) -> dict[str, int]:
    if missing := [name for name in features.reads if name not in names]:
        raise UserError(f"The policy was trained on other observations, {missing[0]} among them.")
    return {name: names.index(name) for name in features.reads}


def widened(space: Any, features: Features) -> Box:
    return Box(-np.inf, np.inf, (space.shape[0] + len(features.names),), np.float32)


def extended(context: Context, features: Features) -> Context:
    """Return the context with the features appended to its observations."""
    columns_read(features, context.observation_names)
    buildings = tuple(
        replace(each, observation_names=each.observation_names + features.names)
        if each.observation_names
        else each
        for each in context.buildings
    )
    return replace(
        context,
        observation_space=widened(context.observation_space, features),
        observation_names=context.observation_names + features.names,
        buildings=buildings,
    )


class FeatureStream:
    """This computes an episode's features step by step, for a `shape` of (districts, buildings)."""

    remembers = ("_memory",)

    def __init__(self, features: Features, names: Sequence[str], shape: tuple[int, int]) -> None:
        from rlyard.tasks.features import compiled  # Here, since Numba is slow to import.

        self._advance = compiled.advance
        columns, self._shape = columns_read(features, names), shape
        # Any column will do for an observation that no wanted feature reads.
        self._reads = np.array([columns.get(getattr(features, n), 0) for n in compiled.READS])
        self._wanted = np.array([compiled.NAMES.index(name) for name in features.names], int)
        self._memory = compiled.new_memory(shape, features.steps_a_day)

    @classmethod
    def of(cls, features: Features, context: Context) -> FeatureStream:
        """Return a stream for the context's batch.

        Repeated building names mark copies of a district.
        """
        size = len({each.name for each in context.buildings}) or context.batch_size
        return cls(features, context.observation_names, (context.batch_size // size, size))

    def add_to(self, observations: np.ndarray) -> np.ndarray:
        """Return the observations with the features appended. Call this once for each step."""
        table = np.ascontiguousarray(observations, np.float32).reshape(*self._shape, -1)
        result = self._advance(table, self._reads, self._wanted, *self._memory)
        return result.reshape(*np.shape(observations)[:-1], -1)


class FeatureEnv:
    """This wraps an environment, and appends the features to its observations."""

    def __init__(self, env: BatchEnv, features: Features) -> None:
        self.env, self._features = env, features
        self.context = extended(env.context, features)

    @property
    def formulas(self) -> Formulas:
        """Return the task's own formulas, which still apply since their columns don't move."""
        return getattr(self.env, "formulas", Formulas())

    def reset(self, seed: int | None = None) -> np.ndarray:
        self._stream = FeatureStream.of(self._features, self.env.context)
        return self._stream.add_to(self.env.reset(seed))

    def step(self, actions: np.ndarray) -> Step:
        step = self.env.step(actions)
        return step._replace(observations=self._stream.add_to(step.observations))

    def results(self) -> list[dict[str, float | None]]:
        return self.env.results()

    def as_team(self, share: bool) -> Any:
        return self.env.as_team(share, self._features)  # type: ignore[attr-defined]

    def close(self) -> None:
        self.env.close()

    def __enter__(self) -> FeatureEnv:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class FeaturePolicy:
    """This wraps a policy that was trained with features, so that it takes plain observations.

    Any other attribute, such as `target_return` or `save`, is the inner policy's.
    """

    policy: Any
    features: Features
    remembers = ("policy", "_stream")

    def __init__(self, policy: Policy, features: Features) -> None:
        vars(self).update(policy=policy, features=features)

    def reset(self, context: Context) -> None:
        self.policy.reset(extended(context, self.features))
        vars(self)["_stream"] = FeatureStream.of(self.features, context)

    def act(self, observations: np.ndarray, *rewards: Any, **named: Any) -> np.ndarray:
        return self.policy.act(self._stream.add_to(observations), *rewards, **named)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.policy, name)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self.policy, name, value)

    def __reduce__(self) -> tuple[Any, ...]:
        return FeaturePolicy, (self.policy, self.features), vars(self)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
