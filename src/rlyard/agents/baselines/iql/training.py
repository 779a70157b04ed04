"""IQL's networks, and its update: the paper's algorithm 1."""

from __future__ import annotations

import copy
import math

import numpy as np
import torch
from torch import Tensor, nn

from rlyard.agents.baselines.feedforward import Architecture, FeedForwardPolicy
from rlyard.agents.baselines.iql.config import IQLConfig
from rlyard.agents.baselines.offline import Batch, OfflineTrainer
from rlyard.data.episodes import Dataset
from rlyard.learning.job import TrainingJob
from rlyard.learning.networks import mlp
from rlyard.learning.rewards_seen import rewards_in
from rlyard.learning.starting import hold_still
from rlyard.learning.trainer import Metrics
from rlyard.system.ensembles import ensemble_layers, run_ensemble

_LOG_DEVIATIONS = (-5.0, 2.0)
_CRITIC_SHARE = 0.25  # Of fine-tuning, in which only the new critics learn.


def expectile_loss(errors: Tensor, expectile: float) -> Tensor:
    """Return the value loss of equation 5, where `errors` are the target Q less V."""
    return (torch.where(errors < 0, 1 - expectile, expectile) * errors.square()).mean()


def advantage_weights(advantages: Tensor, inverse_temperature: float, most: float) -> Tensor:
    """Return the policy loss's weights of equation 7, capped as the authors do."""
    return (inverse_temperature * advantages).clamp(max=math.log(most)).exp()


def default_reward_scale(data: Dataset) -> float:
    """Return the scale that puts the best and worst returns 1000 apart, as in the paper.

    Where they hardly differ, or episodes are far shorter than its 1000 steps, that would make the
    rewards huge. So their root mean square is kept to 10 at most.
    """
    spread = np.ptp([episode.rewards.sum(dtype=np.float64) for episode in data.episodes])
    size = np.sqrt(np.mean(np.concatenate([episode.rewards for episode in data.episodes]) ** 2.0))
    return float(1000 / (max(spread, 100 * size) or 1000))


class TwinQ(nn.Module):
    """Two Q functions. With discrete actions, each has an output for every action."""

    def __init__(
        self, features: int, actions: int, widths: tuple[int, ...], discrete: bool
    ) -> None:
        super().__init__()
        self.discrete = discrete
        ends = (features, actions) if discrete else (features + actions, 1)
        self.layers = ensemble_layers(2, [ends[0], *widths, ends[1]])

    def forward(self, inputs: Tensor, actions: Tensor) -> Tensor:
        """Return both Q functions' values of these actions, as (2, batch)."""
        known = inputs if self.discrete else torch.cat([inputs, actions], dim=-1)
        outputs = run_ensemble(list(self.layers), known.expand(2, -1, -1), torch.relu)
        return (outputs * actions).sum(-1) if self.discrete else outputs[..., 0]


class IQLTrainer(OfflineTrainer):
    """Trains a value function, two Q functions and a policy on recorded transitions."""

    def __init__(
        self,
        data: Dataset,
        config: IQLConfig,
        seed: int = 0,
        device: str = "auto",
        architecture: Architecture | None = None,
    ) -> None:
        super().__init__("iql", data, config, seed, device, architecture)
        self.config, actor = config, self.actor
        self.reward_scale = config.reward_scale or default_reward_scale(data)
        self.q = TwinQ(actor.features.size, actor.scale.size, config.widths, actor.discrete)
        self.target = copy.deepcopy(self.q).requires_grad_(False)
        self.value = mlp(actor.features.size, config.widths, 1)
        self.spread = nn.ParameterList([torch.zeros(actor.scale.size)])  # The log deviations.
        parts = {"actor": actor, "q": self.q, "target": self.target, "value": self.value}
        self.networks = nn.ModuleDict(parts | {"spread": self.spread}).to(self.device)
        policy = [*actor.parameters(), *self.spread.parameters()]
        critics = [*self.q.parameters(), *self.value.parameters()]
        groups = [{"params": policy}, {"params": critics}]
        self._optimizer = torch.optim.Adam(groups, config.learning_rate, fused=True)
        self.optimizers = {"optimizer": self._optimizer}

    def start_from(self, policy: FeedForwardPolicy) -> None:
        super().start_from(policy)
        first = int(_CRITIC_SHARE * self.total)
        hold_still([self._optimizer], self.actor.parameters(), lambda: self.position < first)

    def step(self) -> Metrics:
        decay = (1 + math.cos(math.pi * self.position / self.config.updates)) / 2
        self._optimizer.param_groups[0]["lr"] = self.config.learning_rate * decay  # The policy's.
        return super().step()

    def update(self, batch: Batch) -> dict[str, Tensor]:
        """Take one gradient step. The three losses share no weights, so one pass serves all."""
        config = self.config
        with torch.no_grad():
            target = self.target(batch.inputs, batch.actions).amin(0)
            ahead = config.discount * (1 - batch.terminals) * self.value(batch.next_inputs)[:, 0]
        advantages = target - self.value(batch.inputs)[:, 0]
        errors = self.reward_scale * batch.rewards + ahead - self.q(batch.inputs, batch.actions)
        weights = advantage_weights(
            advantages.detach(), config.inverse_temperature, config.most_weight
        )
        losses = {
            "value_loss": expectile_loss(advantages, config.expectile),
            "q_loss": errors.square().mean(1).sum(),  # Equation 6.
            "actor_loss": -(weights * self._log_probability(batch)).mean(),
        }
        self._optimizer.zero_grad()
        torch.stack(list(losses.values())).sum().backward()
        self._optimizer.step()
        with torch.no_grad():
            for slow, fast in zip(self.target.parameters(), self.q.parameters(), strict=True):
                slow.lerp_(fast, config.target_rate)
        return losses | {"critic": target.mean() / self.reward_scale}

    def measure(self, job: TrainingJob) -> dict[str, float]:
        returns = [episode.rewards.sum(dtype=np.float64) for episode in self._data.episodes]
        return rewards_in(self._data.episodes) | {"data/mean_return": float(np.mean(returns))}

    def _log_probability(self, batch: Batch) -> Tensor:
        """Return the log probability of the recorded actions, up to a constant."""
        outputs = self.predict(batch.inputs)
        if self.actor.discrete:
            return (outputs.log_softmax(-1) * batch.actions).sum(-1)
        log_deviations = self.spread[0].clamp(*_LOG_DEVIATIONS)
        distances = (batch.actions - outputs) / log_deviations.exp()
        return -(0.5 * distances.square() + log_deviations).sum(-1)
