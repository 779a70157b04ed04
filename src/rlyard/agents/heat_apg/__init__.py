"""Analytic policy gradients for whole buildings: backpropagation through their LSTMs and stores."""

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


class HeatAPGConfig(Settings):
    width: int = Field(default=96, ge=1)
    memory: int = Field(default=32, ge=1)  # The size of the GRU.
    updates: int = Field(default=500, ge=1)
    batch_size: int = Field(default=192, ge=1)  # Buildings in an update.
    learning_rate: float = Field(default=0.008, gt=0, le=1)
    weight_decay: float = Field(default=0.05, ge=0)
    evaluate_every: int = Field(default=250, ge=1)
    log_every: int = Field(default=25, ge=1)


class HeatAPG(Algorithm):
    name, title, Config = "heat_apg", "APG", HeatAPGConfig
    needs = frozenset({"simulator", "cooling"})
    uses = ("tasks/heat",)
    search_space = ("learning_rate=1e-3..2e-2:log", "weight_decay=0.0..0.5")
    stands_in_for = "apg"

    def trainer(self, config: HeatAPGConfig, job: Job) -> Trainer:
        from rlyard.agents.heat_apg.training import HeatAPGTrainer

        return HeatAPGTrainer(job.training_env, config, job.seed, job.device)

    def load(self, folder: Path, stored: dict[str, Any], device: str) -> Policy:
        from rlyard.agents.heat_apg.policy import load

        return load(folder, stored, device)

    def export(self, policy: Any) -> PolicyStep:
        from rlyard.agents.heat_apg.policy import HeatStep

        return HeatStep(policy.networks)


ALGORITHMS = (HeatAPG(),)
