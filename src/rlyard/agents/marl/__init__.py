"""Multi-agent learning."""

from __future__ import annotations

import math
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rlyard.agents.marl.config import NAMES, RLlibConfig, TaskTeamConfig
from rlyard.learning.algorithm import Algorithm
from rlyard.learning.starting import GENTLER

if TYPE_CHECKING:
    from rlyard.learning.job import TrainingJob
    from rlyard.learning.policy_step import PolicyStep
    from rlyard.learning.trainer import Trainer
    from rlyard.tasks.interface import Policy


class MultiAgentPPO(Algorithm):
    """This is MAPPO or IPPO. The stage `train_marl` trains one, and `train.learners` any more."""

    Config = TaskTeamConfig
    needs = frozenset({"simulator", "team"})
    uses = ("tasks/gymnasium", "tasks/netdefence")
    search_space = (
        "learning_rate=3e-4..1e-2:log",
        "gae_lambda=0.7..0.98",
        "initial_deviation=0.03..0.3:log",
    )
    observation_keys = ("observations",)
    checks = "rlyard.agents.marl.diagnosis:CHECKS"
    headlines = ("validation/score", "/episode_return", "/return_against_scripted")
    curve_unit = "environment steps"

    def __init__(self, name: str) -> None:
        self.name, self.title = name, name.upper()
        self.defaults = {"algorithm": name}
        self.starts_from = (name,)

    def settings_of_start(self, stored: Mapping[str, Any], config: Any) -> dict[str, Any]:
        sizes = {"width", "layers", "observations", "recurrent", "memory_size"}
        source = RLlibConfig.parse(stored["model"], "The policy's settings")
        return source.model_dump(mode="json", include=sizes)

    def settings_for_fine_tuning(self, config: Any) -> dict[str, Any]:
        return {"learning_rate": GENTLER * config.learning_rate}

    def settings_for_steps(self, config: Any, steps: int, streams: int) -> dict[str, Any]:
        in_an_iteration = config.environments * config.copies * streams * config.steps
        samples = math.ceil(steps / in_an_iteration)  # The first only fits the normalisation.
        return {"iterations": max(samples - 1, 1)}

    def trainer(self, config: TaskTeamConfig, job: TrainingJob) -> Trainer:
        from rlyard.agents.marl.rllib.training import RLlibTrainer

        make_env = job.simulator.env_maker("train", config.copies)
        return RLlibTrainer(make_env, config, job.seed, job.device, job.deterministic)

    def load(self, folder: Path, stored: dict[str, Any], device: str) -> Policy:
        from rlyard.agents.marl.rllib.policy import TeamPolicy

        return TeamPolicy.load(folder, stored, device)

    def export(self, policy: Any) -> PolicyStep:
        from rlyard.agents.marl.rllib.exporting import TeamStep

        return TeamStep(policy)


ALGORITHMS = tuple(map(MultiAgentPPO, NAMES))
