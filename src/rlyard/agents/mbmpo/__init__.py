"""Model-based meta-policy optimisation (Clavera et al. 2018)."""

from __future__ import annotations

import math
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rlyard.agents.mbmpo.config import MBMPOConfig
from rlyard.agents.mbmpo.spaces import check_spaces
from rlyard.learning.algorithm import Algorithm
from rlyard.learning.starting import GENTLER

if TYPE_CHECKING:
    from rlyard.learning.job import TrainingJob
    from rlyard.learning.policy_step import PolicyStep
    from rlyard.learning.trainer import Trainer
    from rlyard.tasks.interface import Context, Policy


class ModelBasedMetaPolicyOptimisation(Algorithm):
    """Declares MB-MPO."""

    name, title, Config = "mbmpo", "MB-MPO", MBMPOConfig
    needs = frozenset({"data", "simulator"})
    uses = ("tasks/gymnasium",)
    can_do_without_data = True
    search_space = ("initial_deviation=0.03..0.5:log", "gae_lambda=0.7..1.0")
    observation_keys = ("observations", "predicted")
    starts_from = ("mbmpo",)
    stage = "train_mbmpo"
    usual_seconds = 130
    checks = "rlyard.agents.mbmpo.diagnosis:CHECKS"
    headlines = ("validation/score", "real/return", "model/disagreement")
    curve_unit = "environment steps"

    def settings_for_steps(self, config: MBMPOConfig, steps: int, streams: int) -> dict[str, Any]:
        return {"steps": math.ceil(steps / config.iterations)}

    def settings_of_start(self, stored: Mapping[str, Any], config: Any) -> dict[str, Any]:
        return {key: stored["model"][key] for key in ("observations", "width", "layers")}

    def settings_for_fine_tuning(self, config: MBMPOConfig) -> dict[str, Any]:
        return {"meta_learning_rate": GENTLER * config.meta_learning_rate, "novelty_share": 0.0}

    def check_spaces(self, context: Context) -> None:
        check_spaces(context)

    def trainer(self, config: MBMPOConfig, job: TrainingJob) -> Trainer:
        from rlyard.agents.mbmpo.training import MBMPOTrainer

        return MBMPOTrainer(job.training_env, config, job.any_data, job.seed, job.device)

    def load(self, folder: Path, stored: dict[str, Any], device: str) -> Policy:
        from rlyard.agents.mbmpo.policy import MBMPOPolicy

        return MBMPOPolicy.load(folder, stored, device)

    def export(self, policy: Any) -> PolicyStep:
        from rlyard.agents.mbmpo.exporting import MBMPOStep

        return MBMPOStep(policy)


ALGORITHMS = (ModelBasedMetaPolicyOptimisation(),)
