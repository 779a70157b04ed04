"""The site's baselines, and its rule with tuned charge targets."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

from rlyard.agents.rules.site import baselines
from rlyard.learning.algorithm import Algorithm, Rule

if TYPE_CHECKING:
    from rlyard.learning.job import TrainingJob
    from rlyard.learning.trainer import Trainer
    from rlyard.system.settings import Settings
    from rlyard.tasks.interface import Policy

_NEEDS = frozenset({"simulator", "batteries", "inverters"})


class NoBattery(Rule):
    """Declares the baseline of a home with no battery."""

    name, title, needs = "no_battery", "No battery", _NEEDS
    uses = ("tasks/site",)

    def policy_class(self) -> type[Policy]:
        return baselines.NoBattery


class SelfConsumption(Rule):
    """Declares the baseline of an inverter that is left to itself."""

    name, title, needs = "self_consumption", "Self-consumption", _NEEDS

    def policy_class(self) -> type[Policy]:
        return baselines.SelfConsumption


class ChargeTargets(Algorithm):
    """Declares the site's tuned rule."""

    name, title, needs = "site_rule", "Charge targets", _NEEDS
    seeded, is_rule = False, True
    curve_unit, curve_note = "rounds", "The hourly rule's score is on train."

    def trainer(self, config: Settings, job: TrainingJob) -> Trainer:
        from rlyard.agents.rules.site.targets import TargetSearch

        return TargetSearch(job.training_env)

    def load(self, folder: Path, stored: dict[str, Any], device: str) -> Policy:
        from rlyard.agents.rules.site.targets import TargetRule

        return TargetRule.load(folder, stored, device)
