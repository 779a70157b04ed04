"""The district as the pipeline sees it: three checked splits, the rules and the reward."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any, ClassVar, Self

from rlyard.tasks.contract import SPLITS, Task, read_task
from rlyard.tasks.district.config import set_name
from rlyard.tasks.district.coverage import CHARGE, NET
from rlyard.tasks.district.env import DistrictEnv
from rlyard.tasks.district.own_rewards.definition import ClassReward
from rlyard.tasks.district.own_rewards.finding import sources_of
from rlyard.tasks.district.rewarding import AnyReward, needs_real_engine, stored_reward
from rlyard.tasks.district.rules import rules_named
from rlyard.tasks.district.schema import District, read_district
from rlyard.tasks.district.sets import DistrictSets, as_one
from rlyard.tasks.district.thermal.coverage import beyond_any_fast_engine
from rlyard.tasks.features.definition import OF_LOAD, SHARED, Features

PREVIEW_DAYS = 28
FEATURES = Features(
    names=OF_LOAD + SHARED,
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
    reward: AnyReward
    lower_is_better: ClassVar[bool] = True
    offered_features: ClassVar[Features] = FEATURES

    @classmethod
    def load(cls, folder: Path) -> Self:
        stored = read_task(folder)
        reward = stored_reward(stored["reward"], rules_named(stored["rules"]), str(folder))
        return cls(folder, stored["rules"], stored["engine"], reward)

    @property
    def conditions(self) -> dict[str, Any]:
        reward = self.reward.model_dump(mode="json")
        return {"task": "district", "rules": self.rules, "reward": reward}

    @property
    def portable_reward(self) -> AnyReward:
        """Return the reward with any code of the user's, for a machine without our files."""
        if isinstance(self.reward, ClassReward):
            return self.reward.model_copy(update={"carried": sources_of(self.reward)})
        return self.reward

    def sets(self, split: str) -> list[District]:
        if split not in self._read:
            further = (self.folder / set_name(split, number) for number in itertools.count(2))
            folders = [self.folder / split, *itertools.takewhile(Path.is_dir, further)]
            self._read[split] = [read_district(folder) for folder in folders]
        return list(self._read[split])

    @cached_property
    def _read(self) -> dict[str, list[District]]:
        return {}

    @property
    def is_fast(self) -> bool:
        """Return whether our own engine plays the training split, so that copies cost little."""
        rules, sets = rules_named(self.rules), self.sets("train")
        if self.engine != "fast" or needs_real_engine(self.reward):
            return False
        return not any(beyond_any_fast_engine(s, rules) for s in sets)

    @property
    def features(self) -> Features | None:
        """Return the offered features, or None if a split can't give them.

        They need hourly rows, and certain observations in every building.
        """
        reads = {*self.offered_features.reads}
        for district in (each for split in SPLITS for each in self.sets(split)):
            observed = (district.active("observations", name) for name in district.buildings)
            if district.hours_per_row != 1 or any(reads - {*own} for own in observed):
                return None
        return self.offered_features

    def make_env(self, split: str, copies: int = 1, engine: str | None = None) -> Any:
        """Return a `DistrictEnv`, or `DistrictSets` where validation or test has several sets."""
        sets = self.sets(split)
        return self._open([as_one(sets)] if split == "train" else sets, copies, engine)

    def make_scoring_env(self, split: str) -> DistrictEnv | DistrictSets:
        return self._open(self.sets(split))

    def _open(
        self, sets: list[District], copies: int = 1, engine: str | None = None
    ) -> DistrictEnv | DistrictSets:
        settings = self.rules, engine or self.engine, self.reward, copies
        parts = [DistrictEnv(each, *settings) for each in sets]
        return parts[0] if len(parts) == 1 else DistrictSets(parts)

    def env_maker(self, split: str, copies: int = 1) -> Callable[[], DistrictEnv]:
        """Return a factory of environments that holds the data, for a machine without our files."""
        district = as_one(self.sets(split))
        return partial(DistrictEnv, district, self.rules, self.engine, self.portable_reward, copies)

    def make_training_env(self) -> DistrictEnv:
        return self.make_env("train")

    def make_preview_env(self, copies: int = 1) -> DistrictEnv:
        """Return an environment of validation's first weeks, for a quick look during training."""
        district = self.sets("validation")[0].first_days(PREVIEW_DAYS)
        return DistrictEnv(district, self.rules, self.engine, self.reward, copies)
