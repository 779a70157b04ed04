"""Stable-Baselines3's SAC, with its replay buffer in the checkpoint."""

from __future__ import annotations

import math
from collections.abc import Sequence

import torch
from stable_baselines3 import SAC
from torch import nn

from rlyard.agents.baselines.feedforward import Architecture, FeedForwardPolicy
from rlyard.agents.baselines.sac.config import SACConfig
from rlyard.agents.baselines.sac.starting import ease_in
from rlyard.agents.baselines.sb3 import SB3Trainer
from rlyard.learning.job import TrainingJob
from rlyard.learning.trainer import Metrics, State

_BUFFER = ("observations", "next_observations", "actions", "rewards", "dones", "timeouts")
_MOST_STEPS_AT_ONCE = 100
_WATCHED_STEPS = 256


class SACTrainer(SB3Trainer):
    """Runs Stable-Baselines3's SAC, and keeps its replay buffer in the checkpoint."""

    def __init__(self, config: SACConfig, job: TrainingJob) -> None:
        super().__init__(
            "sac", config, job, Architecture(widths=config.widths), scales_rewards=False
        )
        self.config, self._has_start = config, False
        self.steps_at_once = min(_MOST_STEPS_AT_ONCE * self.env.num_envs, self.intervals.log)
        self.model = model = SAC(
            "MlpPolicy",
            self.env,
            learning_rate=config.learning_rate,
            buffer_size=min(config.capacity, config.steps + 2 * self.env.num_envs),
            learning_starts=config.random_steps,
            batch_size=config.batch_size,
            tau=config.target_rate,
            ent_coef=f"auto_{config.initial_temperature}",
            policy_kwargs={"net_arch": list(config.widths)},
            **self.arguments,
        )
        self.networks = model.policy
        assert model.ent_coef_optimizer is not None
        self.optimizers = {"actor": model.actor.optimizer, "critic": model.critic.optimizer}
        self.optimizers["temperature"] = model.ent_coef_optimizer

    def start_from(self, policy: FeedForwardPolicy) -> None:
        """Take over the actor's means. It also plays the `random_steps`, in place of chance."""
        super().start_from(policy)
        self._has_start, self.model.learning_starts = True, 0
        ease_in(self.model, policy.networks, self.config, lambda: self.position)

    def step(self) -> Metrics:
        if self._has_start:
            self.model.gradient_steps = int(self.position >= self.config.random_steps)
        return super().step()

    def acting_layers(self) -> Sequence[nn.Module]:
        return self.model.actor.latent_pi, self.model.actor.mu

    @torch.no_grad()
    def summary(self, means: Metrics) -> Metrics:
        """Add the critics' mean value of the buffer's first steps, which settles as they learn."""
        buffer = self.model.replay_buffer
        rows = slice(min(buffer.size(), math.ceil(_WATCHED_STEPS / buffer.n_envs)))
        parts = self.env.normalize_obs(buffer.observations[rows]), buffer.actions[rows]
        seen, taken = (torch.tensor(each, device=self.device).flatten(0, 1) for each in parts)
        return means | {"critic": torch.cat(self.model.critic(seen, taken.float())).mean().item()}

    def state(self) -> State:
        (notes, tensors), buffer = super().state(), self.model.replay_buffer
        for name in _BUFFER:
            tensors[f"buffer/{name}"] = torch.from_numpy(getattr(buffer, name)[: buffer.size()])
        tensors["log_temperature"] = self.model.log_ent_coef
        return State(notes | {"buffer": [buffer.pos, buffer.full]}, tensors)

    @torch.no_grad()
    def restore(self, state: State, /) -> None:
        super().restore(state)
        buffer = self.model.replay_buffer
        buffer.pos, buffer.full = state.notes["buffer"]
        for name in _BUFFER:
            getattr(buffer, name)[: buffer.size()] = state.tensors[f"buffer/{name}"].numpy()
        self.model.log_ent_coef.copy_(state.tensors["log_temperature"])
