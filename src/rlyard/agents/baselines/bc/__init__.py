"""Behaviour cloning (Pomerleau 1988): supervised learning of the recorded actions."""

from __future__ import annotations

from types import MappingProxyType
from typing import TYPE_CHECKING

from rlyard.agents.baselines.bc.config import BCConfig
from rlyard.agents.baselines.declaration import FeedForwardAlgorithm

if TYPE_CHECKING:
    from rlyard.learning.job import TrainingJob
    from rlyard.learning.trainer import Trainer


class BehaviourCloning(FeedForwardAlgorithm):
    """Declares behaviour cloning."""

    name, title, Config = "bc", "Behaviour cloning", BCConfig
    defaults = MappingProxyType({"width": 128, "updates": 15_000})
    needs = frozenset({"data"})
    checks = "rlyard.agents.baselines.bc.diagnosis:CHECKS"
    search_space = ("learning_rate=1e-4..3e-3:log", "width=[64,128,256]")

    def trainer(self, config: BCConfig, job: TrainingJob) -> Trainer:
        from rlyard.agents.baselines.bc.training import BCTrainer
        from rlyard.agents.baselines.feedforward import architecture_of

        return BCTrainer(job.data, config, job.seed, job.device, architecture_of(job.start))
