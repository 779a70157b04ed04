"""Proximal policy optimisation (Schulman et al. 2017), with Stable-Baselines3's update."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

from rlyard.agents.baselines.declaration import FeedForwardAlgorithm
from rlyard.agents.baselines.ppo.config import USUAL, PPOConfig
from rlyard.agents.baselines.starting import sizes_of

if TYPE_CHECKING:
    from rlyard.learning.job import TrainingJob
    from rlyard.learning.policy_step import PolicyStep
    from rlyard.learning.trainer import Trainer
    from rlyard.tasks.interface import Policy

_FINE_DEVIATION = 0.3  # A policy is stored without the noise that it had come down to.


class ProximalPolicyOptimisation(FeedForwardAlgorithm):
    """Declares PPO."""

    name, title, Config = "ppo", "PPO", PPOConfig
    # For minutes on one core. Chosen on LunarLander, Hopper and Pendulum.
    defaults = MappingProxyType(
        {
            **USUAL,
            "final_learning_rate_share": 0.1,
            "discount": 0.995,
            "entropy_bonus": 0.005,
            "validations": 15,
        }
    )
    needs = frozenset({"simulator"})
    search_space = ("learning_rate=1e-4..3e-3:log", "entropy_bonus=1e-4..3e-2:log")
    checks = "rlyard.agents.baselines.ppo.diagnosis:CHECKS"
    headlines = ("score", "episode_return")
    curve_unit = "environment steps"

    def defaults_given(self, values: Mapping[str, Any]) -> Mapping[str, Any]:
        return {**self.defaults, "left_to_task": [key for key in USUAL if key not in values]}

    def settings_of_start(self, stored: Mapping[str, Any], config: Any) -> dict[str, Any]:
        kind = {"recurrent": bool(stored.get("recurrent"))}
        return sizes_of(stored) | kind | {"activation": stored["model"]["activation"]}

    def settings_for_fine_tuning(self, config: PPOConfig) -> dict[str, Any]:
        less_noise = {"initial_deviation": min(config.initial_deviation, _FINE_DEVIATION)}
        return super().settings_for_fine_tuning(config) | less_noise

    def trainer(self, config: PPOConfig, job: TrainingJob) -> Trainer:
        from rlyard.agents.baselines.ppo.batched import BatchedPPOTrainer
        from rlyard.agents.baselines.ppo.training import PPOTrainer

        if job.simulator.has_bulk_env or config.is_extended or job.start:
            return BatchedPPOTrainer(config, job)
        return PPOTrainer(config, job)

    def load(self, folder: Path, stored: dict[str, Any], device: str) -> Policy:
        from rlyard.agents.baselines.ppo.recurrent import RECURRENT, RecurrentPolicy

        load = RecurrentPolicy.load if stored.get(RECURRENT) else super().load
        return load(folder, stored, device)

    def export(self, policy: Any) -> PolicyStep:
        from rlyard.agents.baselines.ppo.recurrent import RecurrentPolicy, RecurrentStep

        is_recurrent = isinstance(policy, RecurrentPolicy)
        return RecurrentStep(policy) if is_recurrent else super().export(policy)
