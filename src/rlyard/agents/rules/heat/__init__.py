"""The baselines for whole buildings: a thermostat, and the same with tuned gains and storage."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

from rlyard.agents.rules.cross_entropy import SearchConfig
from rlyard.agents.rules.heat.thermostat import Thermostat
from rlyard.learning.algorithm import Algorithm, Rule

if TYPE_CHECKING:
    from rlyard.learning.job import TrainingJob
    from rlyard.learning.trainer import Trainer
    from rlyard.tasks.interface import Context, Policy

_NEEDS = frozenset({"simulator", "cooling"})


class PlainThermostat(Rule):
    """Declares the thermostat with its untuned settings."""

    name, title, needs = "thermostat", "Thermostat", _NEEDS
    uses = ("agents/rules/cross_entropy.py", "tasks/district")

    def policy_class(self) -> type[Policy]:
        return Thermostat


class TunedThermostat(Algorithm):
    """Declares the thermostat whose settings are tuned on made-up districts."""

    name, title, Config, needs = "tuned_thermostat", "Tuned thermostat", SearchConfig, _NEEDS
    search_space = ("generations=20..150", "population=20..80")
    seeded, is_rule = False, True
    curve_unit = "generations"

    def check_spaces(self, context: Context) -> None:
        Thermostat().reset(context)

    def trainer(self, config: SearchConfig, job: TrainingJob) -> Trainer:
        from rlyard.agents.rules.heat.search import ThermostatSearch
        from rlyard.tasks.district.env import DistrictEnv, reward_class

        env = job.keep_open(job.simulator.make_env("train", config.population))
        # The search goes by the score, so it skips the user's reward, which may be slow.
        if isinstance(env, DistrictEnv):
            env.reward = reward_class(env.rules).model_validate({})
        return ThermostatSearch(env, config)

    def load(self, folder: Path, stored: dict[str, Any], device: str) -> Policy:
        return Thermostat.load(folder, stored, device)
