"""Controllers that follow a rule: the baselines, and the teachers that `collect` records."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

from rlyard.agents.rules import simple
from rlyard.agents.rules.config import HourlyRuleConfig
from rlyard.learning.algorithm import Algorithm, Rule

if TYPE_CHECKING:
    from rlyard.learning.job import Job
    from rlyard.learning.trainer import Trainer
    from rlyard.tasks.interface import Policy


class Idle(Rule):
    name, title = "no_control", "No control"
    needs = frozenset({"batteries", "charge actions"})
    uses = ("tasks/district",)

    def policy_class(self) -> type[Policy]:
        return simple.NoControl


class Greedy(Rule):
    name, title = "greedy_rule", "Greedy rule"
    needs = frozenset({"batteries", "charge actions"})
    needed_observations = frozenset({"non_shiftable_load", "solar_generation"})

    def policy_class(self) -> type[Policy]:
        return simple.GreedyRule


class Random(Rule):
    name, title = "random", "Random actions"

    def policy_class(self) -> type[Policy]:
        return simple.RandomActions


class Hourly(Algorithm):
    name, title, Config = "hourly_rule", "Hourly rule", HourlyRuleConfig
    needs = frozenset({"simulator", "batteries", "charge actions"})
    search_space = ("generations=20..150", "population=20..80")
    stage, seeded, is_rule = "tune_rules", False, True
    usual_seconds = 15
    needed_observations = frozenset({"hour"})
    curve_unit, curve_note = "generations", "The hourly rule's score is on train."

    def trainer(self, config: HourlyRuleConfig, job: Job) -> Trainer:
        from rlyard.agents.rules.hourly import CrossEntropySearch
        from rlyard.tasks.district.plant import Plant

        return CrossEntropySearch(Plant(job.training_env), config)

    def load(self, folder: Path, stored: dict[str, Any], device: str) -> Policy:
        from rlyard.agents.rules.hourly import load

        return load(folder, stored, device)


ALGORITHMS = (Idle(), Greedy(), Random(), Hourly())
