"""CAGE Challenge 2: an abstract simulation in which blue defends a network of 13 hosts."""

from __future__ import annotations

from pathlib import Path

from rlyard.tasks.cage2.config import Cage2Config
from rlyard.tasks.cage2.scenario import CASES
from rlyard.tasks.contract import Sizes, TaskKind


class Cage2(TaskKind):
    name, Config = "cage2", Cage2Config
    task = "rlyard.tasks.cage2.task:Cage2Task"
    scorer = "rlyard.tasks.cage2.scoring:Cage2Scorer"
    report = "rlyard.tasks.cage2.report.sections:Cage2Report"
    attack = "rlyard.tasks.cage2.attack:Cage2Attack"

    provides = frozenset({"simulator", "flagged hosts"})
    baselines = ("sleep", "random", "restore_rule")
    side_environments = ("cyborg",)
    streams, can_be_filmed = 1, True

    def prepare(self, task: str, config: Cage2Config, folder: Path) -> Sizes:
        super().prepare(task, config, folder)
        return {split: {"episodes": len(CASES) * count} for split, count in config.episodes}


KIND = Cage2()
