"""A task that has only logs. Its environments are learned models, so its scores are estimates."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from rlyard.tasks.contract import Sizes, TaskKind, write_task


class Logs(TaskKind):
    name = "logs"
    task = "rlyard.tasks.logs.task:LogsTask"
    scorer = "rlyard.tasks.logs.scoring:LogsScorer"
    is_estimated = True
    precedence = -2

    def claims(self, task: str, config: Any, has_logs: bool) -> bool:
        return has_logs

    def recognises(self, stored: Mapping[str, Any]) -> bool:
        return "learned_model" in stored

    def prepare(self, task: str, config: Any, folder: Path) -> Sizes:
        prepare(task, folder)
        return {}

    def fit_to_logs(self, logs: Any, settings: Any, folder: Path) -> None:
        from rlyard.tasks.logs.preparing import add_model

        add_model(logs, settings.model, folder)


def prepare(name: str, folder: Path) -> None:
    """Write the task's file, marking it as having no simulator until a model is fitted."""
    write_task(folder, name, simulator=False)


KIND = Logs()
