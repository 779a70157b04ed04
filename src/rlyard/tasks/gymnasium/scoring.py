"""What `evaluate` tells the report about the episodes of a Gymnasium task."""

from __future__ import annotations

from typing import Any

from rlyard.tasks.gymnasium.task import GymnasiumTask
from rlyard.tasks.scorer import Scorer


class GymnasiumScorer(Scorer):
    task: GymnasiumTask

    def describe(self) -> dict[str, Any]:
        return {"warning": self.task.caveat} if self.task.caveat else {}
