"""Analytic policy gradients for a district's batteries: backpropagation through its score.

Neither averaging the actions of several seeds nor learning on from the district's own past is
offered, since neither gained anything worth having on validation.
"""

from __future__ import annotations

from pathlib import Path
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

from rlyard.agents.apg.config import APGConfig
from rlyard.agents.apg.declaration import AnalyticPolicyGradients

if TYPE_CHECKING:
    from rlyard.learning.job import TrainingJob
    from rlyard.learning.policy_step import PolicyStep
    from rlyard.learning.trainer import Trainer
    from rlyard.tasks.interface import Policy


class DistrictAPG(AnalyticPolicyGradients):
    """Declares APG for the district."""

    name, title, Config = "apg", "APG", APGConfig
    defaults = MappingProxyType({"updates": 500, "evaluate_every": 5000})
    needs = frozenset({"simulator", "batteries", "charge actions"})
    uses = (
        "agents/apg/config.py",
        "agents/apg/declaration.py",
        "agents/apg/descent.py",
        "tasks/district",
    )
    starts_from = ("apg",)
    checks = "rlyard.agents.apg.diagnosis:CHECKS"
    search_space = ("learning_rate=3e-3..5e-2:log", "peak_weight=0.0..1.5")
    stage = "train_apg"
    curve_note = "Unless it says validation, APG's score is its loss on made-up districts."

    def trainer(self, config: APGConfig, job: TrainingJob) -> Trainer:
        from rlyard.agents.apg.district.training import APGTrainer

        with job.simulator.make_training_env() as env:
            return APGTrainer(env, config, job.seed, job.device)

    def load(self, folder: Path, stored: dict[str, Any], device: str) -> Policy:
        from rlyard.agents.apg.district.policy import APGPolicy

        return APGPolicy.load(folder, stored, device)

    def export(self, policy: Any) -> PolicyStep:
        from rlyard.agents.apg.district.exporting import APGStep

        return APGStep(policy)
