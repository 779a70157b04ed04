"""Analytic policy gradients for whole buildings: backpropagation through their LSTMs and stores."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

from rlyard.agents.apg.declaration import AnalyticPolicyGradients
from rlyard.agents.apg.heat.config import HeatAPGConfig

if TYPE_CHECKING:
    from rlyard.learning.job import TrainingJob
    from rlyard.learning.policy_step import PolicyStep
    from rlyard.learning.trainer import Trainer
    from rlyard.tasks.interface import Policy


class HeatAPG(AnalyticPolicyGradients):
    """Declares APG for whole buildings with cooling."""

    name, title, Config = "heat_apg", "APG", HeatAPGConfig
    needs = frozenset({"simulator", "cooling"})
    uses = ("agents/apg/declaration.py", "agents/apg/descent.py", "tasks/heat")
    starts_from = ("heat_apg",)
    checks = "rlyard.agents.apg.diagnosis:CHECKS"
    search_space = ("learning_rate=1e-3..2e-2:log", "weight_decay=0.0..0.5")

    def trainer(self, config: HeatAPGConfig, job: TrainingJob) -> Trainer:
        from rlyard.agents.apg.heat.training import HeatAPGTrainer

        return HeatAPGTrainer(job.training_env, config, job.seed, job.device)

    def load(self, folder: Path, stored: dict[str, Any], device: str) -> Policy:
        from rlyard.agents.apg.heat.policy import HeatAPGPolicy

        return HeatAPGPolicy.load(folder, stored, device)

    def export(self, policy: Any) -> PolicyStep:
        from rlyard.agents.apg.heat.policy import HeatStep

        return HeatStep(policy.networks)
