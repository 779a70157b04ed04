"""Hill climbing on the weights of a linear policy.

Copy this folder to src/rlyard/agents/, as docs/guides/add-algorithm.md explains.
"""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

from rlyard.agents.hill.config import HillConfig
from rlyard.learning.algorithm import Algorithm

if TYPE_CHECKING:
    from rlyard.learning.job import TrainingJob
    from rlyard.learning.trainer import Trainer
    from rlyard.tasks.interface import Policy


class HillClimbing(Algorithm):
    name, title, Config = "hill", "Hill climbing", HillConfig
    needs = frozenset({"simulator"})
    search_space = ("noise=0.05..1.0:log",)
    curve_unit = "rounds"

    def trainer(self, config: HillConfig, job: TrainingJob) -> Trainer:
        from rlyard.agents.hill.training import HillTrainer

        return HillTrainer(config, job)

    def load(self, folder: Path, stored: dict[str, Any], device: str) -> Policy:
        from rlyard.agents.hill.policy import LinearPolicy

        return LinearPolicy.load(folder, stored, device)


ALGORITHMS = (HillClimbing(),)
