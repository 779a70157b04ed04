"""Behaviours that seek what the world model doesn't know yet."""

from __future__ import annotations

import torch
from torch import Tensor, nn

from rlyard.agents.dreamer.behaviour import Behaviour, Dream, frozen
from rlyard.agents.dreamer.networks import head
from rlyard.agents.dreamer.optimizer import Optimizer
from rlyard.agents.dreamer.rssm import State
from rlyard.agents.dreamer.scales import RewardScale
from rlyard.agents.dreamer.world_model import Batch, Observed, WorldModel


class Disagreement(nn.Module):
    """Plan2Explore's reward (Sekar et al. 2020): how far an ensemble's predictions differ."""

    def __init__(self, model: WorldModel) -> None:
        super().__init__()
        config = self.config = model.config
        outputs = {
            "stoch": model.rssm.stochastic_size,
            "deter": config.rssm.deter,
            "feat": model.rssm.feature_size,
            "embed": model.embedding_size,
        }[config.disag_target]
        inputs = model.rssm.feature_size + model.action_scale.size * config.disag_action_cond
        self.members = nn.ModuleList(
            head(inputs, config.expl_head, outputs) for _ in range(config.disag_models)
        )

    def _predict(self, features: Tensor, actions: Tensor) -> Tensor:
        inputs = torch.cat([features, actions], -1) if self.config.disag_action_cond else features
        return torch.stack([member(inputs) for member in self.members]).float()

    def loss(self, observed: Observed, batch: Batch) -> Tensor:
        offset, features = self.config.disag_offset, observed.states.features
        targets = {
            "stoch": observed.states.stochastic,
            "deter": observed.states.deterministic,
            "feat": features,
            "embed": observed.embeddings,
        }[self.config.disag_target]
        # State t goes with the action that is stored at t + 1, and no pair may span a restart.
        count, episodes = len(features) - max(offset, 1), batch["is_first"].cumsum(0)
        unbroken = episodes[:count] == episodes[-count:]
        predictions = self._predict(features[:count], batch["action"][1 : count + 1])
        errors = (predictions - targets[offset : offset + count]).square().sum((0, -1))
        return 0.5 * (errors * unbroken).mean()

    def forward(self, dream: Dream) -> Tensor:
        predictions = self._predict(dream.features[:-1], dream.actions)
        variance = (predictions - predictions.mean(0)).square().mean(0)
        spread = (variance + 1e-12).sqrt().mean(-1)
        return spread.log() if self.config.disag_log else spread


class Surprise(nn.Module):
    """The reward of `ModelLoss`: a prediction of the world model's KL divergence in a state."""

    def __init__(self, model: WorldModel) -> None:
        super().__init__()
        self.layers = head(model.rssm.feature_size, model.config.expl_head, 1)

    def loss(self, observed: Observed, batch: Batch) -> Tensor:
        predictions = self.layers(observed.states.features)[..., 0].float()
        return 0.5 * (predictions - observed.kl).square().mean()

    def forward(self, dream: Dream) -> Tensor:
        return self.layers(dream.features[1:])[..., 0].float()


class Explorer(nn.Module):
    """A second actor and critic, whose reward is novelty."""

    def __init__(self, model: WorldModel) -> None:
        super().__init__()
        config = self.config = model.config
        self.novelty = (Disagreement if config.expl_behavior == "Plan2Explore" else Surprise)(model)
        self.novelty_scale = RewardScale(config.expl_reward_norm)
        self.task_scale = RewardScale(config.reward_norm)
        self.behaviour = Behaviour(model)
        self.to(model.device)
        self.optimizer = Optimizer("novelty", self.novelty, config.expl_opt)

    def update(
        self,
        model: WorldModel,
        observed: Observed,
        batch: Batch,
        start: State,
        is_terminal: Tensor,
        replayed: Tensor | None = None,
    ) -> dict[str, Tensor]:
        config = self.config

        def reward_of(dream: Dream) -> Tensor:
            with frozen(self.novelty):
                rewards = config.expl_intr_scale * self.novelty_scale(self.novelty(dream))
            if config.expl_extr_scale:
                task = self.task_scale(model.reward(dream.features[1:]))
                rewards = rewards + config.expl_extr_scale * task
            return rewards

        metrics = self.optimizer.descend(self.novelty.loss(observed, batch))
        aims = self.behaviour.aims  # Unlike the task's, these stay the same.
        metrics |= self.behaviour.update(model, start, is_terminal, reward_of, aims, replayed)
        return {f"expl_{name}": value for name, value in metrics.items()}
