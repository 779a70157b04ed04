"""The district's settings. Imports nothing heavy, so that params are quick to check."""

from __future__ import annotations

from pydantic import Field

from rlyard.system.settings import Settings
from rlyard.tasks.district.rules import EngineName, RewardName, RulesName

SPLITS = ("train", "validation", "test")
CHANGED_BY_ACTIONS = ("electrical_storage_soc", "net_electricity_consumption")
MAIN_OBSERVATIONS = (
    *("hour", "non_shiftable_load", "solar_generation"),
    *(*CHANGED_BY_ACTIONS, "electricity_pricing", "carbon_intensity"),
)


class DistrictConfig(Settings):
    train: str = "citylearn_challenge_2022_phase_1"
    validation: str = "citylearn_challenge_2022_phase_2"
    test: str = "citylearn_challenge_2022_phase_3"
    days: int | None = Field(None, ge=2)
    rules: RulesName = "challenge-2022"
    engine: EngineName = "fast"
    reward: RewardName = "score"
