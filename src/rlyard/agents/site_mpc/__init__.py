"""Model-predictive control of a site's inverters, on scenarios from days like the present one."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import Field

from rlyard.learning.algorithm import Algorithm
from rlyard.system.settings import Settings

if TYPE_CHECKING:
    from rlyard.learning.job import Job
    from rlyard.learning.trainer import Trainer
    from rlyard.tasks.interface import Policy


class SiteMPCConfig(Settings):
    horizon: int = Field(default=24, ge=2, le=24)  # Hours in a plan.
    scenarios: int = Field(default=32, ge=1, le=365)


class SiteMPC(Algorithm):
    name, title, Config = "site_mpc", "MPC", SiteMPCConfig
    needs = frozenset({"simulator", "batteries", "inverters"})
    uses = ("tasks/site",)
    search_space = ("scenarios=8..48",)
    stands_in_for, seeded = "mpc", False

    def trainer(self, config: SiteMPCConfig, job: Job) -> Trainer:
        from rlyard.agents.site_mpc.fitting import Fitting

        return Fitting(job.simulator, config)

    def load(self, folder: Path, stored: dict[str, Any], device: str) -> Policy:
        from rlyard.agents.site_mpc.policy import load

        return load(folder, stored)


ALGORITHMS = (SiteMPC(),)
