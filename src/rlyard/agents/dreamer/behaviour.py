"""Learning an actor and a critic in imagination: section 2.2."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from rlyard.agents.dreamer.config import RewardNorm
from rlyard.agents.dreamer.distributions import Categoricals, ClippedNormal, TruncatedNormal, scalar
from rlyard.agents.dreamer.losses import lambda_returns
from rlyard.agents.dreamer.networks import head, scalar_head
from rlyard.agents.dreamer.optimizer import Optimizer
from rlyard.agents.dreamer.rssm import State
from rlyard.agents.dreamer.world_model import WorldModel
from rlyard.learning.scaling import masked

ActionDistribution = Categoricals | TruncatedNormal | ClippedNormal


class Actor(nn.Module):
    """The policy network. Actions are one-hot, or between -1 and 1."""

    def __init__(self, model: WorldModel) -> None:
        super().__init__()
        self.config, self.discrete = model.config.actor, model.action_scale.choices is not None
        self._is_version_3 = model.config.version == 3
        outputs = model.action_scale.size * (1 if self.discrete else 2)
        self.layers = head(model.rssm.feature_size, self.config, outputs)
        nn.init.zeros_(self.layers[-1].weight)  # type: ignore[arg-type]

    def forward(self, features: Tensor, mask: np.ndarray | None = None) -> ActionDistribution:
        outputs = masked(self.layers(features).float(), mask)
        if self.discrete:
            if self._is_version_3:
                mixed = Categoricals(outputs[..., None]).with_unimix()
                outputs = masked(mixed.logits[..., 0], mask)
            return Categoricals(outputs[..., None])
        centre, raw = outputs.chunk(2, -1)
        if self._is_version_3:
            least, share = self.config.min_std, torch.sigmoid(raw + 2 + self.config.init_std)
            return ClippedNormal(centre.tanh(), least + (1 - least) * share)
        deviation = 2 * torch.sigmoid((raw + self.config.init_std) / 2) + self.config.min_std
        return TruncatedNormal(centre.tanh(), deviation)


class RewardScale(nn.Module):
    """Divides rewards by a running mean of their size."""

    size: Tensor

    def __init__(self, config: RewardNorm) -> None:
        super().__init__()
        self.config = config
        self.register_buffer("size", torch.ones(()))

    def forward(self, rewards: Tensor) -> Tensor:
        self.size.lerp_(rewards.detach().abs().mean(), 1 - self.config.momentum)
        return rewards * (self.config.scale / (self.size + self.config.eps))


class ReturnScale(nn.Module):
    """DreamerV3's equation 12: the returns' range from the 5th to the 95th percentile, or 1."""

    spread: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("spread", torch.zeros(()))

    def forward(self, returns: Tensor) -> Tensor:
        ordered, last = returns.detach().flatten().sort().values, returns.numel() - 1
        self.spread.lerp_(ordered[round(0.95 * last)] - ordered[round(0.05 * last)], 0.01)
        return self.spread.clamp(min=1)


class Dream(NamedTuple):
    """A batch of imagined trajectories."""

    features: Tensor  # (horizon + 1, batch, feature)
    actions: Tensor  # (horizon, batch, action): action t is taken in state t
    policy: ActionDistribution  # The distributions that the actions were drawn from.


@contextmanager
def frozen(module: nn.Module) -> Iterator[None]:
    """Freeze the module's weights. Gradients still pass through it."""
    weights = list(module.parameters())
    for weight in weights:
        weight.requires_grad = False
    try:
        yield
    finally:
        for weight in weights:
            weight.requires_grad = True


class Behaviour(nn.Module):
    """An actor and its critic, which learn from trajectories imagined in the world model."""

    def __init__(self, model: WorldModel) -> None:
        super().__init__()
        config = self.config = model.config
        self.actor = Actor(model)
        self.critic = scalar_head(model.rssm.feature_size, config.critic, config)
        nn.init.zeros_(self.critic[-1].weight)  # type: ignore[arg-type]
        self.slow_critic = copy.deepcopy(self.critic).requires_grad_(False)
        self.reward_scale = RewardScale(config.reward_norm)
        self.return_scale = ReturnScale() if config.version == 3 else None
        self.to(model.device)
        self.actor_optimizer = Optimizer("actor", self.actor, config.actor_opt)
        self.critic_optimizer = Optimizer("critic", self.critic, config.critic_opt)
        kind = config.actor_grad
        if kind == "auto":
            kind = "reinforce" if self.actor.discrete else "dynamics"
        # The paper's 1 - rho.
        self.dynamics_share = {"reinforce": 0.0, "dynamics": 1.0}.get(kind, config.actor_grad_mix)

    def dream(self, model: WorldModel, state: State, replayed: Tensor | None = None) -> Dream:
        """Imagine `imag_horizon` steps of the actor from each state.

        `replayed` is (horizon, batch, ...): the observations that really came after each state.
        """
        features, actions, policies = [state.features], [], []
        for t in range(self.config.imag_horizon):
            policies.append(self.actor(features[-1].detach()))
            action = policies[-1].sample()
            actions.append(action if self.dynamics_share else action.detach())
            state = model.imagine(
                state, actions[-1], None, None if replayed is None else replayed[t]
            )
            features.append(state.features)
        policy = type(policies[0])(*map(torch.stack, zip(*policies, strict=True)))
        return Dream(torch.stack(features), torch.stack(actions), policy)

    def update(
        self,
        model: WorldModel,
        start: State,
        is_terminal: Tensor,
        reward_of: Callable[[Dream], Tensor],
        number: int,
        replayed: Tensor | None = None,
    ) -> dict[str, Tensor]:
        """Update the actor and the critic on trajectories imagined from the (batch,) states.

        `reward_of` gives a reward for each imagined action, and `number` counts the updates.
        """
        config = self.config
        with frozen(model):
            dream = self.dream(model, start, replayed)
            rewards = reward_of(dream)
            discounts = config.discount * model.goes_on(dream.features[1:])
        # Version 2 bootstraps from the slow critic. Version 3 only keeps the critic near it.
        with frozen(self.critic):
            critic = self.slow_critic if config.version == 2 else self.critic
            values = scalar(critic(dream.features)).prediction()
        returns = lambda_returns(
            self.reward_scale(rewards), discounts, values[1:], config.discount_lambda
        )
        # A step counts as much as the episode is likely to have lasted until it.
        weights = torch.cat([(~is_terminal)[None].float(), discounts[:-1].detach()]).cumprod(0)

        visited, targets = dream.features[:-1].detach(), returns.detach()
        predicted = scalar(self.critic(visited))
        if config.version == 2:
            estimates = predicted.prediction().detach()
        else:
            estimates = values[:-1].detach()
            targets = torch.stack([targets, scalar(self.slow_critic(visited)).prediction()], -1)
        critic_loss = (weights * predicted.loss(targets)).mean()  # Equation 5

        entropy = dream.policy.entropy()
        # A later state's return credits the actions before it with their gains but not their
        # costs, which teaches a battery to hoard. The first state's return has both.
        counted = returns if config.actor_returns == "all" else returns[:1]
        scale = self.return_scale(returns) if self.return_scale else 1.0
        objective = self.dynamics_share * counted / scale + config.actor_ent * entropy  # Equation 6
        if self.dynamics_share < 1:
            advantages = (returns - (values[:-1] if config.slow_baseline else estimates)).detach()
            reinforce = dream.policy.log_prob(dream.actions.detach()) * advantages / scale
            objective = objective + (1 - self.dynamics_share) * reinforce

        metrics = self.actor_optimizer.descend(-(weights * objective).mean())
        metrics |= self.critic_optimizer.descend(critic_loss)
        if not config.slow_target:
            self._follow_critic(1.0)
        elif number % config.slow_target_update == 0:
            self._follow_critic(config.slow_target_fraction)
        return metrics | {
            "actor_ent": entropy.mean(),
            "reward_mean": rewards.mean(),
            "critic": estimates.mean(),
            "critic_target": returns.mean(),
        }

    @torch.no_grad()
    def _follow_critic(self, share: float) -> None:
        for slow, own in zip(self.slow_critic.parameters(), self.critic.parameters(), strict=True):
            slow.lerp_(own, share)
