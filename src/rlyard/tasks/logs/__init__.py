"""A task that has logs and no simulator. Learners can train on it, but nothing can be scored."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from rlyard.tasks.contract import Sizes, TaskKind, write_task


class Logs(TaskKind):
    name = "logs"
    provides = frozenset()
    baselines = ()
    precedence = -2

    def claims(self, task: str, config: Any, has_logs: bool) -> bool:
        return has_logs

    def prepare(self, task: str, config: Any, folder: Path) -> Sizes:
        print(f"{task} has logs and no simulator, so its learners will not be scored.")
        prepare(task, folder)
        return {}


def prepare(name: str, folder: Path) -> None:
    write_task(folder, name, simulator=False)


KIND = Logs()
