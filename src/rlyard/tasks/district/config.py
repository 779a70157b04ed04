"""The district's settings. Imports nothing heavy, so that params are quick to check."""

from __future__ import annotations

from typing import Annotated, Literal, Self

from pydantic import ConfigDict, Field, field_validator, model_validator

from rlyard.system.plugins import is_reference
from rlyard.system.settings import Names, Settings
from rlyard.tasks.contract import SPLITS as SPLITS
from rlyard.tasks.district.meters.config import MetersConfig
from rlyard.tasks.district.rules import EngineName, RulesName

CHANGED_BY_ACTIONS = ("electrical_storage_soc", "net_electricity_consumption")
MAIN_OBSERVATIONS = (
    *("hour", "non_shiftable_load", "solar_generation"),
    *(*CHANGED_BY_ACTIONS, "electricity_pricing", "carbon_intensity"),
)

REWARD_CHOICES = ("auto", "schema", "score", "citylearn")  # Beside `module:Class`.

Share = Annotated[float, Field(gt=0, le=1e6)]


class Split(Settings):
    """How `data` is cut into train, validation and test."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    by: Literal["time", "building"] = "time"
    shares: tuple[Share, Share, Share] = (0.6, 0.2, 0.2)
    validation: Names = ()  # Buildings' names, as an alternative to `shares`.
    test: Names = ()

    @model_validator(mode="after")
    def _names_both_or_neither(self) -> Self:
        if (self.validation or self.test) and not (
            self.validation and self.test and self.by == "building"
        ):
            raise ValueError("to name buildings, give validation and test, and set by to building")
        return self


def set_name(split: str, number: int) -> str:
    """Return the name of one of a split's sets, which are counted from 1."""
    return split if number == 1 else f"{split}-{number}"


def split_of(name: str) -> str:
    return name.partition("-")[0]


class DistrictConfig(Settings):
    # Each is one set, or several whose scores are averaged.
    train: str | Names = "citylearn_challenge_2022_phase_1"
    validation: str | Names = "citylearn_challenge_2022_phase_2"
    test: str | Names = "citylearn_challenge_2022_phase_3"
    days: int | None = Field(None, ge=2)
    rules: RulesName = "challenge-2022"
    engine: EngineName = "fast"
    reward: str = "auto"
    # A single source to be split, as an alternative to train, validation and test.
    data: Names | None = None
    split: Split = Split()
    meters: MetersConfig = MetersConfig()
    currency: str | None = Field(default=None, max_length=8)  # For the report.

    @property
    def sources(self) -> dict[str, tuple[str, ...]]:
        """Return each district's sources, under `data` or under the name of its set."""
        if self.data:
            return {"data": self.data}
        return {
            set_name(split, number): (source,)
            for split in SPLITS
            for number, source in enumerate(self.sets(split), 1)
        }

    def sets(self, split: str) -> tuple[str, ...]:
        given = getattr(self, split)
        return (given,) if isinstance(given, str) else given

    @field_validator("reward")
    @classmethod
    def _is_a_choice_or_a_class(cls, reward: str) -> str:
        if reward not in REWARD_CHOICES and not is_reference(reward):
            raise ValueError("should be module:Class, 'auto', 'schema', 'score' or 'citylearn'")
        return reward

    @model_validator(mode="after")
    def _reject_ignored_keys(self) -> Self:
        for key in SPLITS if self.data else ():
            if getattr(self, key) != DistrictConfig.model_fields[key].default:
                raise ValueError(f"data takes the place of {key}, so set only one of them")
        if empty := [split for split in SPLITS if not self.sets(split)]:
            raise ValueError(f"{empty[0]} should name at least one set")
        if not self.data and self.split != Split():
            raise ValueError("split is for data, which is not set")
        return self
