"""The district as the pipeline sees it: three checked splits, the rules and the reward."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

from rlyard.tasks.contract import SPLITS, Task, read_task
from rlyard.tasks.district.coverage import CHARGE, NET, beyond_fast_engine
from rlyard.tasks.district.env import DistrictEnv
from rlyard.tasks.district.reward import Reward
from rlyard.tasks.district.schema import read_district
from rlyard.tasks.features.definition import OWN, SHARED, Features

PREVIEW_DAYS = 28
FEATURES = Features(
    names=OWN + SHARED,
    steps_a_day=24,
    hour="hour",
    load="non_shiftable_load",
    pv="solar_generation",
    net=NET,
    charge=CHARGE,
)


@dataclass(frozen=True)
class DistrictTask(Task):
    folder: Path
    rules: str
    engine: str
    reward: Reward
    lower_is_better: ClassVar[bool] = True

    @classmethod
    def load(cls, folder: Path) -> DistrictTask:
        stored = read_task(folder)
        return cls(folder, stored["rules"], stored["engine"], Reward(**stored["reward"]))

    @property
    def conditions(self) -> dict[str, Any]:
        return {"task": "district", "rules": self.rules, "reward": self.reward.model_dump()}

    @property
    def is_fast(self) -> bool:
        """Whether our own engine plays the training split, so that copies cost little."""
        return self.engine == "fast" and not beyond_fast_engine(
            read_district(self.folder / "train")
        )

    @property
    def features(self) -> Features | None:
        """None unless every building of every split has the observations that they come from."""
        for split in SPLITS:
            district = read_district(self.folder / split)
            observed = (district.active("observations", name) for name in district.buildings)
            if district.hours_per_row != 1 or any({*FEATURES.reads} - {*own} for own in observed):
                return None
        return FEATURES

    def make_env(self, split: str, copies: int = 1, engine: str | None = None) -> DistrictEnv:
        return DistrictEnv(
            self.folder / split, self.rules, engine or self.engine, self.reward, copies
        )

    def env_maker(self, split: str, copies: int = 1) -> Callable[[], DistrictEnv]:
        """A factory that holds the data, so that it works on a machine without our files."""
        district = read_district(self.folder / split)
        return partial(DistrictEnv, district, self.rules, self.engine, self.reward, copies)

    def make_training_env(self) -> DistrictEnv:
        return self.make_env("train")

    def make_preview_env(self, copies: int = 1) -> DistrictEnv:
        """The first weeks of validation, for a quick look during training."""
        district = read_district(self.folder / "validation").first_days(PREVIEW_DAYS)
        return DistrictEnv(district, self.rules, self.engine, self.reward, copies)
