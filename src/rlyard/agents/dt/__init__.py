"""The Decision Transformer (Chen et al. 2021, arXiv 2106.01345)."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

from rlyard.agents.dt.config import DecisionTransformerConfig
from rlyard.learning.algorithm import Algorithm
from rlyard.learning.starting import GENTLER

if TYPE_CHECKING:
    from rlyard.learning.job import TrainingJob
    from rlyard.learning.policy_step import PolicyStep
    from rlyard.learning.trainer import Trainer
    from rlyard.tasks.interface import Policy


class DecisionTransformer(Algorithm):
    """Declares the Decision Transformer."""

    name, title, Config = "dt", "Decision Transformer", DecisionTransformerConfig
    # For minutes on one core, where the paper's settings take hours on a GPU.
    defaults = MappingProxyType(
        {
            "context": 24,
            "width": 64,
            "layers": 2,
            "heads": 2,
            "dropout": 0.0,
            "updates": 1500,
            "batch_size": 32,
            "learning_rate": 0.002,
            "warmup_updates": 100,
            "final_learning_rate_share": 0.05,
            "evaluate_every": 500,
            "target_quantiles": [0.05, 0.25, 0.6, 0.8, 0.92, 0.98],
        }
    )
    needs = frozenset({"data"})
    search_space = ("learning_rate=3e-4..1e-2:log", "dropout=0.0..0.2", "width=[32,64,96]")
    observation_keys = ("observations",)
    starts_from = ("dt",)
    stage = "train_dt"
    usual_seconds = 100
    checks = "rlyard.agents.dt.diagnosis:CHECKS"
    headlines = ("loss", "score", "target_return")

    def settings_of_start(self, stored: Mapping[str, Any], config: Any) -> dict[str, Any]:
        sizes = ("context", "horizon", "observations", "width", "layers", "heads")
        return {key: stored["model"][key] for key in sizes}

    def settings_for_fine_tuning(self, config: DecisionTransformerConfig) -> dict[str, Any]:
        return {"learning_rate": GENTLER * config.learning_rate, "keep_best": True}

    def trainer(self, config: DecisionTransformerConfig, job: TrainingJob) -> Trainer:
        from rlyard.agents.dt.training import trainer_for

        return trainer_for(config, job)

    def load(self, folder: Path, stored: dict[str, Any], device: str) -> Policy:
        from rlyard.agents.dt.policy import DecisionTransformerPolicy

        return DecisionTransformerPolicy.load(folder, stored, device)

    def export(self, policy: Any) -> PolicyStep:
        from rlyard.agents.dt.exporting import step_for

        return step_for(policy)


ALGORITHMS = (DecisionTransformer(),)
