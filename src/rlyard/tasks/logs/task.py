"""A prepared task of logs, whose three splits are three ensembles."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from gymnasium.spaces import Box, Discrete
from safetensors.numpy import load_file

from rlyard.tasks.contract import Task, read_task
from rlyard.tasks.interface import Context
from rlyard.tasks.logs.choices import ACTION_VALUES, Choices
from rlyard.tasks.logs.config import MEMBERS
from rlyard.tasks.logs.env import Doubt, ModelEnv
from rlyard.tasks.logs.model import Model

ARRAYS = "model.safetensors"


def members_of(split: str) -> slice:
    first = sum(list(MEMBERS.values())[: list(MEMBERS).index(split)])
    return slice(first, first + MEMBERS[split])


@dataclass(frozen=True)
class LogsTask(Task):
    name: str
    facts: dict[str, Any]
    arrays: dict[str, np.ndarray]
    action_values: Sequence[Sequence[float]] = ()  # If not empty, the only allowed actions.
    lower_is_better: ClassVar[bool] = False
    is_estimated: ClassVar[bool] = True

    @classmethod
    def load(cls, folder: Path) -> LogsTask:
        stored = read_task(folder)
        arrays, values = load_file(folder / ARRAYS), stored.get(ACTION_VALUES, ())
        return cls(stored["task"], stored["learned_model"], arrays, values)

    @property
    def conditions(self) -> dict[str, Any]:
        return {"task": self.name}

    def _box(self, name: str) -> Box:
        low, high = self.arrays[f"{name}_low"], self.arrays[f"{name}_high"]
        return Box(low, high, dtype=low.dtype.type)

    def _env(self, members: str, split: str, episodes: int, copies: int = 1) -> ModelEnv:
        facts, model = self.facts, Model(self.arrays, members_of(members))
        choices = facts["action_choices"]
        context = Context(
            self._box("observation"),
            Discrete(choices[1], start=choices[0]) if choices else self._box("action"),
            copies * (model.members * episodes or 1),
            observation_names=tuple(facts["observation_names"]),
            periods=facts["periods"],
        )
        starts, doubt = self.arrays["starts"], Doubt(**facts["doubt"][members])
        allowed = Choices(self.action_values) if self.action_values else None
        return ModelEnv(model, context, starts, facts["horizon"], split, episodes, doubt, allowed)

    def make_env(self, split: str, copies: int = 1) -> ModelEnv:
        return self._env(split, split, self.facts["episodes"], copies)

    def make_training_env(self) -> ModelEnv:
        return self._env("train", "train", episodes=0)

    def make_scoring_env(self, split: str) -> ModelEnv:
        """Make the environment that scores a split.

        It never uses the members that learners train in.
        """
        members = "validation" if split == "train" else split
        return self._env(members, split, self.facts["episodes"])

    def make_preview_env(self, copies: int = 1) -> ModelEnv:
        return self._env("validation", "validation", min(self.facts["episodes"], 3), copies)
