"""Refusing logs that were recorded on the days that a site is scored on."""

from __future__ import annotations

from typing import Any

import numpy as np

from rlyard.system.errors import UserError
from rlyard.tasks.shared_stretches import overlaps
from rlyard.tasks.site.calendar import date_of
from rlyard.tasks.site.observations import LOAD
from rlyard.tasks.site.task import SiteTask


def check_logs(logs: Any, task: SiteTask) -> None:
    """Raise a `UserError` if a `Dataset` has a home's load on days of validation or test."""
    logged = [episode.observations[:, LOAD] for episode in logs.episodes]
    homes = range(task.period.load.shape[1])
    for split in ("test", "validation"):
        days = task.days[split]
        blocks = np.split(days, np.flatnonzero(np.diff(days) > 1) + 1)
        loads = [task.period.load[task.period.rows_of(b), home] for b in blocks for home in homes]
        if found := next(overlaps(logged, loads, task.site.steps_a_day), None):
            first_day = date_of(blocks[found.second // len(homes)][0])
            raise UserError(
                f"logs.site: episode {found.first + 1} has the load of the {split} days from "
                f"{first_day}, so learners would be scored on data that they trained on. Set "
                "site.split to dates after the logs' end, or remove those days from the logs."
            )
