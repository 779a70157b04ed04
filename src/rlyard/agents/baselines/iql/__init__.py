"""Implicit Q-learning (Kostrikov et al. 2021, arXiv 2110.06169)."""

from __future__ import annotations

from types import MappingProxyType
from typing import TYPE_CHECKING, Any

from rlyard.agents.baselines.declaration import FeedForwardAlgorithm
from rlyard.agents.baselines.iql.config import IQLConfig

if TYPE_CHECKING:
    from rlyard.learning.job import TrainingJob
    from rlyard.learning.trainer import Trainer


class ImplicitQLearning(FeedForwardAlgorithm):
    """Declares IQL."""

    name, title, Config = "iql", "IQL", IQLConfig
    defaults = MappingProxyType({"width": 128, "updates": 15_000, "learning_rate": 1e-3})
    needs = frozenset({"data"})
    checks = "rlyard.agents.baselines.iql.diagnosis:CHECKS"
    search_space = ("expectile=0.6..0.9", "inverse_temperature=0.3..10.0:log")

    def settings_for_fine_tuning(self, config: Any) -> dict[str, Any]:
        return {}  # The new critics need the whole learning rate.

    def trainer(self, config: IQLConfig, job: TrainingJob) -> Trainer:
        from rlyard.agents.baselines.feedforward import architecture_of
        from rlyard.agents.baselines.iql.training import IQLTrainer

        return IQLTrainer(job.data, config, job.seed, job.device, architecture_of(job.start))
