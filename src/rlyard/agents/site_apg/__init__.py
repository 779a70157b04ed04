"""Analytic policy gradients for a site's inverters: backpropagation through the bill."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import Field

from rlyard.learning.algorithm import Algorithm
from rlyard.system.settings import Settings

if TYPE_CHECKING:
    from rlyard.learning.job import Job
    from rlyard.learning.policy_step import PolicyStep
    from rlyard.learning.trainer import Trainer
    from rlyard.tasks.interface import Policy


class SiteAPGConfig(Settings):
    width: int = Field(default=64, ge=1)
    updates: int = Field(default=500, ge=1)
    batch_size: int = Field(default=96, ge=1)  # Days in an update.
    learning_rate: float = Field(default=0.005, gt=0, le=1)
    weight_decay: float = Field(default=0.1, ge=0)
    augment: bool = True
    evaluate_every: int = Field(default=100, ge=1)
    log_every: int = Field(default=50, ge=1)


class SiteAPG(Algorithm):
    name, title, Config = "site_apg", "APG", SiteAPGConfig
    needs = frozenset({"simulator", "batteries", "inverters"})
    uses = ("tasks/site",)
    search_space = ("learning_rate=1e-3..2e-2:log", "weight_decay=0.0..0.5")
    stands_in_for = "apg"

    def trainer(self, config: SiteAPGConfig, job: Job) -> Trainer:
        from rlyard.agents.site_apg.training import SiteAPGTrainer

        return SiteAPGTrainer(job.training_env, config, job.seed, job.device)

    def load(self, folder: Path, stored: dict[str, Any], device: str) -> Policy:
        from rlyard.agents.site_apg.policy import load

        return load(folder, stored, device)

    def export(self, policy: Any) -> PolicyStep:
        from rlyard.agents.site_apg.policy import SiteStep

        return SiteStep(policy.networks)


ALGORITHMS = (SiteAPG(),)
