"""Analytic policy gradients for a site's inverters: backpropagation through the bill."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

from rlyard.agents.apg.declaration import AnalyticPolicyGradients
from rlyard.agents.apg.site.config import SiteAPGConfig

if TYPE_CHECKING:
    from rlyard.learning.job import TrainingJob
    from rlyard.learning.policy_step import PolicyStep
    from rlyard.learning.trainer import Trainer
    from rlyard.tasks.interface import Policy


class SiteAPG(AnalyticPolicyGradients):
    """Declares APG for a site's inverters."""

    name, title, Config = "site_apg", "APG", SiteAPGConfig
    needs = frozenset({"simulator", "batteries", "inverters"})
    uses = ("agents/apg/declaration.py", "agents/apg/descent.py", "tasks/site")
    starts_from = ("site_apg",)
    checks = "rlyard.agents.apg.diagnosis:CHECKS"
    search_space = ("learning_rate=1e-3..2e-2:log", "weight_decay=0.0..0.5")

    def trainer(self, config: SiteAPGConfig, job: TrainingJob) -> Trainer:
        from rlyard.agents.apg.site.training import SiteAPGTrainer

        return SiteAPGTrainer(job.training_env, config, job.seed, job.device)

    def load(self, folder: Path, stored: dict[str, Any], device: str) -> Policy:
        from rlyard.agents.apg.site.policy import SiteAPGPolicy

        return SiteAPGPolicy.load(folder, stored, device)

    def export(self, policy: Any) -> PolicyStep:
        from rlyard.agents.apg.site.policy import SiteStep

        return SiteStep(policy.networks)
