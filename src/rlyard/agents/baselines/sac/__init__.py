"""Soft actor-critic (Haarnoja et al. 2018), as Stable-Baselines3 implements it."""

from __future__ import annotations

from collections.abc import Mapping
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

from gymnasium.spaces import Box

from rlyard.agents.baselines.declaration import FeedForwardAlgorithm
from rlyard.agents.baselines.sac.config import SACConfig
from rlyard.learning.spaces import check_bounded
from rlyard.system.errors import UnsupportedSpaceError, UserError

if TYPE_CHECKING:
    from rlyard.learning.job import TrainingJob
    from rlyard.learning.trainer import Trainer
    from rlyard.tasks.interface import Context


class SoftActorCritic(FeedForwardAlgorithm):
    """Declares SAC."""

    name, title, Config = "sac", "SAC", SACConfig
    # For minutes on one core.
    defaults = MappingProxyType(
        {
            "steps": 20_000,
            "width": 128,
            "learning_rate": 1e-3,
            "random_steps": 1000,
            "log_every": 1000,
        }
    )
    needs = frozenset({"simulator"})
    search_space = ("learning_rate=1e-4..3e-3:log", "discount=0.95..0.999")
    checks = "rlyard.agents.baselines.sac.diagnosis:CHECKS"
    headlines = ("score", "episode_return")
    curve_unit = "environment steps"

    def settings_of_start(self, stored: Mapping[str, Any], config: Any) -> dict[str, Any]:
        if not stored["model"]["squash"]:
            raise UserError(
                "the policy's actions are cut at their bounds, as PPO's are, but SAC squashes "
                "them. Fine-tune it with ppo."
            )
        return super().settings_of_start(stored, config)

    def settings_for_fine_tuning(self, config: SACConfig) -> dict[str, Any]:
        return {"initial_temperature": 0.1 * config.initial_temperature}

    def check_spaces(self, context: Context) -> None:
        super().check_spaces(context)
        if not isinstance(context.action_space, Box):
            raise UnsupportedSpaceError(
                f"SAC needs continuous actions, not {context.action_space}."
            )
        check_bounded(context, self.title)

    def trainer(self, config: SACConfig, job: TrainingJob) -> Trainer:
        from rlyard.agents.baselines.sac.training import SACTrainer

        self.check_spaces(job.training_env.context)
        return SACTrainer(config, job)
