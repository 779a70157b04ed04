"""Implicit Q-learning (Kostrikov et al. 2021, arXiv 2110.06169)."""

from __future__ import annotations

from types import MappingProxyType
from typing import TYPE_CHECKING

from pydantic import Field

from rlyard.learning.feedforward_algorithm import FeedForwardAlgorithm, OfflineConfig

if TYPE_CHECKING:
    from rlyard.learning.job import Job
    from rlyard.learning.trainer import Trainer


class IQLConfig(OfflineConfig):
    """The defaults are the paper's for its locomotion tasks."""

    updates: int = Field(1_000_000, ge=1)
    learning_rate: float = Field(3e-4, gt=0, le=1)
    discount: float = Field(0.99, ge=0, lt=1)
    expectile: float = Field(0.7, gt=0, lt=1)  # The paper's tau.
    inverse_temperature: float = Field(3.0, ge=0)  # Its beta.
    most_weight: float = Field(100.0, gt=0)
    target_rate: float = Field(0.005, gt=0, le=1)
    reward_scale: float | None = Field(None, gt=0)  # None: 1000 over the range of the returns.


class ImplicitQLearning(FeedForwardAlgorithm):
    name, title, Config = "iql", "IQL", IQLConfig
    defaults = MappingProxyType({"width": 128, "updates": 15_000, "learning_rate": 1e-3})
    needs = frozenset({"data"})
    search_space = ("expectile=0.6..0.9", "inverse_temperature=0.3..10.0:log")

    def trainer(self, config: IQLConfig, job: Job) -> Trainer:
        from rlyard.agents.iql.training import IQLTrainer

        return IQLTrainer(job.data, config, job.seed, job.device)


ALGORITHMS = (ImplicitQLearning(),)
