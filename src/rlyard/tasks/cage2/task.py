"""The prepared task `cage2`. Its splits differ only in their dice."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from rlyard.tasks.cage2.config import Cage2Config
from rlyard.tasks.cage2.env import ScoringEnv, TrainingEnv
from rlyard.tasks.contract import Task, read_task
from rlyard.tasks.filming import Scene

_PREVIEW_EPISODES = 20


@dataclass(frozen=True)
class Cage2Task(Task):
    config: Cage2Config

    lower_is_better, has_training_batch = False, True

    @classmethod
    def load(cls, folder: Path) -> Self:
        return cls(Cage2Config.parse(read_task(folder)["config"], str(folder)))

    @property
    def conditions(self) -> dict[str, Any]:
        spaces = self.config.model_dump(include={"memory", "all_actions"})
        return {"task": "cage2", "action_mask": not self.config.all_actions} | spaces

    @property
    def is_batched(self) -> bool:
        return True

    def make_env(self, split: str, copies: int = 1) -> ScoringEnv:
        return ScoringEnv(self.config, split, getattr(self.config.episodes, split), copies)

    def make_preview_env(self, copies: int = 1) -> ScoringEnv:
        episodes = min(self.config.episodes.validation, _PREVIEW_EPISODES)
        return ScoringEnv(self.config, "validation", episodes, copies)

    def make_training_env(self) -> TrainingEnv:
        return self.make_training_batch(1)

    def make_training_batch(self, streams: int) -> TrainingEnv:
        return TrainingEnv(self.config, streams)

    def make_bulk_env(self, streams: int) -> TrainingEnv:
        return self.make_training_batch(streams)

    def make_scene(self, split: str) -> Scene:
        from rlyard.tasks.cage2.drawing import scene_of

        return scene_of(self.config, split)
