"""Model-predictive control of a site's inverters, on scenarios from days like the present one."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

from rlyard.agents.mpc.site.config import SiteMPCConfig
from rlyard.learning.algorithm import Algorithm

if TYPE_CHECKING:
    from rlyard.learning.job import TrainingJob
    from rlyard.learning.trainer import Trainer
    from rlyard.tasks.interface import Policy


class SiteMPC(Algorithm):
    """Declares MPC for a site's inverters."""

    name, title, Config = "site_mpc", "MPC", SiteMPCConfig
    needs = frozenset({"simulator", "batteries", "inverters"})
    uses = ("tasks/site",)
    search_space = ("scenarios=8..48",)
    seeded = False

    def trainer(self, config: SiteMPCConfig, job: TrainingJob) -> Trainer:
        from rlyard.agents.mpc.site.fitting import SiteMPCTrainer

        return SiteMPCTrainer(job.simulator, config)

    def load(self, folder: Path, stored: dict[str, Any], device: str) -> Policy:
        from rlyard.agents.mpc.site.policy import MPCPolicy

        return MPCPolicy.load(folder, stored, device)
