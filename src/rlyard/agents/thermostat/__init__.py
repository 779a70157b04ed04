"""The baselines for whole buildings: a thermostat, and the same with tuned gains and storage."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import Field

from rlyard.agents.thermostat import rule
from rlyard.learning.algorithm import Algorithm, Rule
from rlyard.system.settings import Seed, Settings

if TYPE_CHECKING:
    from rlyard.learning.job import Job
    from rlyard.learning.trainer import Trainer
    from rlyard.tasks.interface import Context, Policy

_NEEDS = frozenset({"simulator", "cooling"})


class SearchConfig(Settings):
    generations: int = Field(default=60, ge=1)
    population: int = Field(default=40, ge=4)
    seed: Seed = 0


class Plain(Rule):
    name, title, needs = "thermostat", "Thermostat", _NEEDS
    uses = ("tasks/district",)

    def policy_class(self) -> type[Policy]:
        return rule.Thermostat


class Tuned(Algorithm):
    name, title, Config, needs = "tuned_thermostat", "Tuned thermostat", SearchConfig, _NEEDS
    search_space = ("generations=20..150", "population=20..80")
    stands_in_for, seeded, is_rule = "hourly_rule", False, True
    curve_unit = "generations"

    def check_spaces(self, context: Context) -> None:
        rule.Thermostat().reset(context)

    def trainer(self, config: SearchConfig, job: Job) -> Trainer:
        from rlyard.agents.thermostat.search import ThermostatSearch
        from rlyard.tasks.district.env import DistrictEnv, reward_class

        env = job.keep_open(job.simulator.make_env("train", config.population))
        if isinstance(
            env, DistrictEnv
        ):  # The search goes by the score, and a user's reward is slow.
            env.reward = reward_class(env.rules).model_validate({})
        return ThermostatSearch(env, config)

    def load(self, folder: Path, stored: dict[str, Any], device: str) -> Policy:
        return rule.load(folder, stored)


ALGORITHMS = (Plain(), Tuned())
