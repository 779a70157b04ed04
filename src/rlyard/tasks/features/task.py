"""A task as a learner with features sees it."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from rlyard.tasks.contract import Task
from rlyard.tasks.features.definition import KEY, Features
from rlyard.tasks.features.streams import FeatureEnv
from rlyard.tasks.interface import BatchEnv


class FeatureTask:
    """This wraps a task so that its environments add the features.

    Other attributes pass through.
    """

    def __init__(self, task: Task, features: Features) -> None:
        self._task, self._features = task, features

    def __getattr__(self, name: str) -> Any:
        return getattr(self._task, name)

    @property
    def conditions(self) -> dict[str, Any]:
        return self._task.conditions | {KEY: self._features.model_dump(mode="json")}

    def make_env(self, split: str, copies: int = 1) -> FeatureEnv:
        return FeatureEnv(self._task.make_env(split, copies), self._features)

    def make_training_env(self) -> FeatureEnv:
        return FeatureEnv(self._task.make_training_env(), self._features)

    def make_preview_env(self, copies: int = 1) -> FeatureEnv:
        return FeatureEnv(self._task.make_preview_env(copies), self._features)

    def env_maker(self, split: str, copies: int = 1) -> Callable[[], FeatureEnv]:
        make = self._task.env_maker(split, copies)  # type: ignore[attr-defined]
        return partial(_made_with, make, self._features)


def _made_with(make: Callable[[], BatchEnv], features: Features) -> FeatureEnv:
    return FeatureEnv(make(), features)
