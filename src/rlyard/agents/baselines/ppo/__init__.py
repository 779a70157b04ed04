"""Proximal policy optimisation (Schulman et al. 2017), as Stable-Baselines3 implements it."""

from __future__ import annotations

from types import MappingProxyType
from typing import TYPE_CHECKING

from rlyard.agents.baselines.declaration import FeedForwardAlgorithm
from rlyard.agents.baselines.ppo.config import PPOConfig

if TYPE_CHECKING:
    from rlyard.learning.job import TrainingJob
    from rlyard.learning.trainer import Trainer


class ProximalPolicyOptimisation(FeedForwardAlgorithm):
    """Declares PPO."""

    name, title, Config = "ppo", "PPO", PPOConfig
    # For minutes on one core. Chosen on LunarLander, Hopper and Pendulum.
    defaults = MappingProxyType(
        {
            "steps": 300_000,
            "environments": 16,
            "rollout_steps": 256,
            "batch_size": 256,
            "learning_rate": 1e-3,
            "final_learning_rate_share": 0.1,
            "discount": 0.995,
            "entropy_bonus": 0.005,
            "validations": 15,
        }
    )
    needs = frozenset({"simulator"})
    search_space = ("learning_rate=1e-4..3e-3:log", "entropy_bonus=1e-4..3e-2:log")
    headlines = ("score", "episode_return")
    curve_unit = "environment steps"

    def trainer(self, config: PPOConfig, job: TrainingJob) -> Trainer:
        from rlyard.agents.baselines.ppo.training import PPOTrainer

        return PPOTrainer(config, job)
