"""The site as the pipeline sees it: its description, its data, and the days of each split."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from rlyard.system.durations import DAY
from rlyard.tasks.contract import Task, read_task
from rlyard.tasks.features.definition import OF_LOAD, Features
from rlyard.tasks.site.description import Site
from rlyard.tasks.site.env import SiteEnv
from rlyard.tasks.site.period import Period

PERIOD = "period.safetensors"
PREVIEW_DAYS = 14


@dataclass(frozen=True)
class SiteTask(Task):
    site: Site
    period: Period
    days: dict[str, np.ndarray]  # By split, counted from 1970.
    lower_is_better: ClassVar[bool] = True

    @classmethod
    def load(cls, folder: Path) -> SiteTask:
        stored = read_task(folder)
        days = {split: np.array(own) for split, own in stored["days"].items()}
        return cls(Site.of_conditions(stored), Period.read(folder / PERIOD), days)

    @property
    def conditions(self) -> dict[str, Any]:
        return {"task": "site", "site": self.site.model_dump(mode="json")}

    @property
    def is_fast(self) -> bool:
        return True

    @property
    def features(self) -> Features:
        """Return the features, which each home computes from its own past alone."""
        steps = max(DAY // self.site.step, 24)
        return Features(names=OF_LOAD, steps_a_day=steps, hour="hour", load="load", pv="pv")

    def rows(self, split: str) -> np.ndarray:
        return self.period.rows_of(self.days[split])

    def make_env(self, split: str, copies: int = 1) -> SiteEnv:
        return SiteEnv(self.site, self.period, self.rows(split), copies)

    def make_preview_env(self, copies: int = 1) -> SiteEnv:
        rows = self.period.rows_of(self.days["validation"][:PREVIEW_DAYS])
        return SiteEnv(self.site, self.period, rows, copies)
