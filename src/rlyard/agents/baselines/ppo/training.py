"""Stable-Baselines3's PPO, or its makers' maskable PPO where the task has an action mask."""

from __future__ import annotations

import math
import warnings
from collections.abc import Sequence
from typing import Any

from sb3_contrib import MaskablePPO
from stable_baselines3 import PPO
from torch import nn

from rlyard.agents.baselines.feedforward import Architecture
from rlyard.agents.baselines.ppo.config import PPOConfig
from rlyard.agents.baselines.sb3 import SB3Trainer
from rlyard.learning.job import TrainingJob


class PPOTrainer(SB3Trainer):
    """Runs Stable-Baselines3's PPO. A step is one roll-out and the updates on it."""

    def __init__(self, config: PPOConfig, job: TrainingJob) -> None:
        architecture = Architecture(widths=config.widths, activation="tanh", squash=False)
        super().__init__("ppo", config, job, architecture, scales_rewards=True)
        self.config, self.steps_at_once = config, config.rollout_steps * self.env.num_envs
        self.task_env.reset()  # A mask shows only in an episode.
        policy: dict[str, Any] = {"net_arch": list(config.widths)}
        if not self.task_env.has_mask:
            policy["log_std_init"] = math.log(config.initial_deviation)
        # It warns of a shorter last batch, and that a small network is as quick on the CPU.
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            self.model = (MaskablePPO if self.task_env.has_mask else PPO)(
                "MlpPolicy",
                self.env,
                learning_rate=self._learning_rate,
                n_steps=config.rollout_steps,
                batch_size=config.batch_size,
                n_epochs=config.epochs,
                gae_lambda=config.gae_lambda,
                clip_range=config.clip,
                ent_coef=config.entropy_bonus,
                policy_kwargs=policy,
                **self.arguments,
            )
        self.networks, self.optimizers = self.model.policy, {"policy": self.model.policy.optimizer}

    def _learning_rate(self, _: float) -> float:
        """Return the learning rate for the steps taken so far.

        The library's own measure of progress is ignored, since it restarts with each call of
        `learn`.
        """
        done = min(self.model.num_timesteps / self.total, 1) if hasattr(self, "model") else 0
        return self.config.learning_rate * (1 - done * (1 - self.config.final_learning_rate_share))

    def acting_layers(self) -> Sequence[nn.Module]:
        return self.model.policy.mlp_extractor.policy_net, self.model.policy.action_net
