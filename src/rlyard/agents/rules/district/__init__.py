"""The district's hourly rule, which takes a tuned action at each hour of the day."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

from rlyard.agents.rules.cross_entropy import SearchConfig
from rlyard.learning.algorithm import Algorithm

if TYPE_CHECKING:
    from rlyard.learning.job import TrainingJob
    from rlyard.learning.trainer import Trainer
    from rlyard.tasks.interface import Policy


class Hourly(Algorithm):
    """Declares the district's hourly rule."""

    name, title, Config = "hourly_rule", "Hourly rule", SearchConfig
    needs = frozenset({"simulator", "batteries", "charge actions"})
    uses = ("agents/rules/cross_entropy.py", "agents/rules/simple.py", "tasks/district")
    search_space = ("generations=20..150", "population=20..80")
    stage, seeded, is_rule = "tune_rules", False, True
    usual_seconds = 15
    needed_observations = frozenset({"hour"})
    curve_unit, curve_note = "generations", "The hourly rule's score is on train."

    def trainer(self, config: SearchConfig, job: TrainingJob) -> Trainer:
        from rlyard.agents.rules.district.hourly import HourlySearch
        from rlyard.tasks.district.plant import Plant

        return HourlySearch(Plant(job.training_env), config)

    def load(self, folder: Path, stored: dict[str, Any], device: str) -> Policy:
        from rlyard.agents.rules.district.hourly import HourlyRule

        return HourlyRule.load(folder, stored, device)
