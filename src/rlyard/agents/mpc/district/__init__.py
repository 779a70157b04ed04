"""Model-predictive control of a district's batteries, on forecasts that learn as they go."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

from rlyard.agents.mpc.district.config import MPCConfig
from rlyard.learning.algorithm import Algorithm

if TYPE_CHECKING:
    from rlyard.learning.job import TrainingJob
    from rlyard.learning.trainer import Trainer
    from rlyard.tasks.interface import Policy


class DistrictMPC(Algorithm):
    """Declares MPC for the district."""

    name, title, Config = "mpc", "MPC", MPCConfig
    needs = frozenset({"simulator", "batteries", "charge actions"})
    uses = ("tasks/district",)
    search_space = ("spread=0.2..1.2", "peak_weight=0.0..0.6", "scenarios=8..48")
    stage, seeded, usual_seconds = "fit_mpc", False, 5

    def trainer(self, config: MPCConfig, job: TrainingJob) -> Trainer:
        from rlyard.agents.mpc.district.policy import MPCTrainer

        return MPCTrainer(job.training_env, config)

    def load(self, folder: Path, stored: dict[str, Any], device: str) -> Policy:
        from rlyard.agents.mpc.district.policy import MPCPolicy

        return MPCPolicy.load(folder, stored, device)
