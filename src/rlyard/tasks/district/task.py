"""The district as the pipeline sees it: three checked splits, the rules and the reward."""

from __future__ import annotations

import logging
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

from rlyard.system.errors import UserError
from rlyard.system.files import atomic_folder, read_versioned, write_json
from rlyard.tasks.district.config import DistrictConfig
from rlyard.tasks.district.coverage import beyond_fast_engine
from rlyard.tasks.district.env import DistrictEnv
from rlyard.tasks.district.reward import Reward
from rlyard.tasks.district.schema import read_district
from rlyard.tasks.district.splitting import read_splits

log = logging.getLogger(__name__)

FORMAT_VERSION = 1
PREVIEW_DAYS = 28


@dataclass(frozen=True)
class DistrictTask:
    folder: Path
    rules: str
    engine: str
    reward: Reward
    lower_is_better: ClassVar[bool] = True

    @classmethod
    def load(cls, folder: Path) -> DistrictTask:
        stored = read_versioned(folder / "task.json", FORMAT_VERSION)
        return cls(folder, stored["rules"], stored["engine"], Reward(**stored["reward"]))

    @property
    def conditions(self) -> dict[str, Any]:
        """What data and policies made on this task carry with them."""
        return {"task": "district", "rules": self.rules, "reward": self.reward.model_dump()}

    @property
    def is_fast(self) -> bool:
        """Whether our own engine plays the training split, so that copies cost little."""
        return self.engine == "fast" and not beyond_fast_engine(
            read_district(self.folder / "train")
        )

    def make_env(self, split: str, copies: int = 1, engine: str | None = None) -> DistrictEnv:
        return DistrictEnv(
            self.folder / split, self.rules, engine or self.engine, self.reward, copies
        )

    def env_maker(self, split: str, copies: int = 1) -> Callable[[], DistrictEnv]:
        """It holds the data, so it works on a machine that has none of our files."""
        district = read_district(self.folder / split)
        return partial(DistrictEnv, district, self.rules, self.engine, self.reward, copies)

    def make_training_env(self) -> DistrictEnv:
        return self.make_env("train")

    def make_preview_env(self, copies: int = 1) -> DistrictEnv:
        """The first weeks of validation, for a quick look during training."""
        district = read_district(self.folder / "validation").first_days(PREVIEW_DAYS)
        return DistrictEnv(district, self.rules, self.engine, self.reward, copies)


def prepare(config: DistrictConfig, folder: Path) -> dict[str, dict[str, int]]:
    """Fetch and check each split, and write the task to `folder`. Returns the splits' sizes."""
    (districts, notes), sizes = read_splits(config), {}
    for note in notes:
        log.warning("%s", note)
    with atomic_folder(folder, marker="task.json") as draft:
        for split, district in districts.items():
            if config.days:
                district = district.first_days(config.days)
            with DistrictEnv(district, config.rules) as env:  # Finds faults in the equipment.
                names = (env.context.observation_names, env.context.action_names)
                if split == "train":
                    train_names, reward = names, Reward.fitted(config.reward, env.scorer)
                if not any(env.scorer.idle):
                    raise UserError(f"{district.path}: the {split} split has nothing to score.")
            if names != train_names:
                raise UserError(
                    f"{district.path}: the {split} split must have the same observations and "
                    "actions as train, in the same order."
                )
            district.write(draft / split)
            sizes[split] = {"buildings": len(district.buildings), "rows": district.rows}
        task = DistrictTask(folder, config.rules, config.engine, reward)
        stored = {"format_version": FORMAT_VERSION, "engine": config.engine} | task.conditions
        write_json(draft / "task.json", stored)
    return sizes
