"""Learning an actor and a critic in imagination: section 2.2."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from rlyard.agents.dreamer.distributions import Categoricals, ClippedNormal, TruncatedNormal, scalar
from rlyard.agents.dreamer.losses import lambda_returns
from rlyard.agents.dreamer.networks import head, scalar_head
from rlyard.agents.dreamer.optimizer import Optimizer
from rlyard.agents.dreamer.rssm import State
from rlyard.agents.dreamer.scales import (
    LEAST_SPREAD,
    EntropyFloor,
    ReturnScale,
    RewardScale,
    ValueScale,
)
from rlyard.agents.dreamer.world_model import Batch, WorldModel
from rlyard.learning.cuda_graphs import Number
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

    def forward(
        self, features: Tensor, mask: np.ndarray | Tensor | None = None
    ) -> ActionDistribution:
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


class Dream(NamedTuple):
    """A batch of imagined trajectories."""

    features: Tensor  # (horizon + 1, batch, feature)
    actions: Tensor  # (horizon, batch, action): action t is taken in state t


class Aims(NamedTuple):
    """The terms of a behaviour's objective that change in the course of training."""

    discount: Number
    entropy_bonus: Number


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
        size, has_bins = model.rssm.feature_size, not config.value_norm
        self.critic = scalar_head(size, config.critic, config, has_bins)
        nn.init.zeros_(self.critic[-1].weight)  # type: ignore[arg-type]
        self.slow_critic = copy.deepcopy(self.critic).requires_grad_(False)
        self.reward_scale = RewardScale(config.reward_norm)
        least = LEAST_SPREAD if config.value_norm else 1.0
        self.return_scale = ReturnScale(least) if config.version == 3 else None
        self.value_scale = ValueScale() if config.value_norm else None
        self.highest_discount = 1.0  # `discount_start` lowers this early in training.
        self.entropy_bonus, self.entropy_floor = config.actor_ent, None
        if self.actor.discrete and config.actor_ent and config.actor_ent_floor:
            self.entropy_floor = EntropyFloor(config.actor_ent_floor, model.action_scale.size)
        self.to(model.device)
        self.actor_optimizer = Optimizer("actor", self.actor, config.actor_opt)
        self.critic_optimizer = Optimizer("critic", self.critic, config.critic_opt)
        kind = config.actor_grad
        if kind == "auto":
            kind = "reinforce" if self.actor.discrete else "dynamics"
        # The paper's 1 - rho.
        self.dynamics_share = {"reinforce": 0.0, "dynamics": 1.0}.get(kind, config.actor_grad_mix)

    @property
    def aims(self) -> Aims:
        return Aims(min(self.config.discount, self.highest_discount), self.entropy_bonus)

    def dream(
        self, model: WorldModel, state: State, replayed: Tensor | None = None
    ) -> tuple[Dream, ActionDistribution]:
        """Imagine `imag_horizon` steps of the actor from each state.

        `replayed` is (horizon, batch, ...): the observations that really came after each state.
        The distributions that the actions were drawn from are returned too.
        """
        features, actions, policies = [state.features], [], []
        for t in range(self.config.imag_horizon):
            policies.append(self.actor(features[-1].detach()))
            actions.append(policies[-1].sample())
            state = model.imagine(
                state, actions[-1], None, None if replayed is None else replayed[t]
            )
            features.append(state.features)
        policy = type(policies[0])(*map(torch.stack, zip(*policies, strict=True)))
        return Dream(torch.stack(features), torch.stack(actions)), policy

    def value(self, features: Tensor) -> Tensor:
        """Return the critic's value of these states."""
        return self._values(self.critic(features))

    def _values(self, outputs: Tensor) -> Tensor:
        """Return the values that a critic's outputs stand for."""
        values = scalar(outputs).prediction()
        return self.value_scale(values) if self.value_scale else values

    def _critic_loss(self, outputs: Tensor, features: Tensor, returns: Tensor) -> Tensor:
        """Return the loss of equation 5 in each state. Version 3 adds a pull to the slow critic."""
        targets = [returns.detach()]
        if self.config.version == 3 and self.config.slow_target:
            targets.append(self._values(self.slow_critic(features.detach())))
        stacked = torch.stack(targets, -1)
        if self.value_scale:
            stacked = self.value_scale.standardised(stacked)
        return scalar(outputs).loss(stacked)

    def replay_loss(
        self, model: WorldModel, features: Tensor, batch: Batch, discount: Number
    ) -> Tensor:
        """Return the critic's loss on real sequences, whose (time, batch) states have `features`.

        Its gradient reaches the world model too, which so learns what matters to the return.
        These returns are those of earlier actors, so they favour whatever has become a habit. The
        loss therefore rests while the entropy floor has to hold the actor back.
        """
        config, outputs = self.config, self.critic(features)
        with torch.no_grad():
            has_next = (~batch["is_first"][1:]).float()
            onward = torch.cat([has_next[1:], torch.zeros_like(has_next[:1])])
            returns = lambda_returns(
                self.reward_scale.scaled(model.clipped(batch["reward"][1:])),
                discount * ~batch["is_terminal"][1:],
                self._values(outputs)[1:],
                config.discount_lambda * onward,
            )
        loss = (has_next * self._critic_loss(outputs[:-1], features[:-1], returns)).mean()
        return loss * ~self.entropy_floor.is_holding if self.entropy_floor else loss

    def update(
        self,
        model: WorldModel,
        start: State,
        is_terminal: Tensor,
        reward_of: Callable[[Dream], Tensor],
        aims: Aims,
        replayed: Tensor | None = None,
    ) -> dict[str, Tensor]:
        """Update the actor and the critic on trajectories imagined from the (batch,) states.

        `reward_of` gives a reward for each imagined action. Any gradient that the critic holds
        from `replay_loss` counts too.
        """
        config, through_the_model = self.config, self.dynamics_share > 0
        with torch.set_grad_enabled(through_the_model), frozen(model):
            dream, policy = self.dream(model, start, replayed)
            rewards = reward_of(dream)
            discounts = aims.discount * model.goes_on(dream.features[1:])
        visited, outputs = dream.features[:-1].detach(), self.critic(dream.features)
        with torch.set_grad_enabled(through_the_model):
            # Version 2 bootstraps from the slow critic. Version 3 only keeps the critic near it.
            is_slow = config.version == 2
            values = self._values(self.slow_critic(dream.features) if is_slow else outputs)
            returns = lambda_returns(
                self.reward_scale(rewards), discounts, values[1:], config.discount_lambda
            )
        estimates = (self._values(outputs) if is_slow else values)[:-1].detach()
        # A step counts as much as the episode is likely to have lasted until it.
        weights = torch.cat([(~is_terminal)[None].float(), discounts[:-1].detach()]).cumprod(0)
        critic_loss = (weights * self._critic_loss(outputs[:-1], visited, returns)).mean()

        if not through_the_model:
            policy = self.actor(visited)  # One pass over all steps is quicker than one for each.
        entropy = policy.entropy()
        bonus = aims.entropy_bonus
        if self.entropy_floor:
            mean_entropy = (weights * entropy).sum() / weights.sum().clamp(min=1e-6)
            bonus = self.entropy_floor(bonus, mean_entropy)
        # A later state's return credits the actions before it with their gains but not their
        # costs, which teaches a battery to hoard. The first state's return has both.
        counted = returns if config.actor_returns == "all" else returns[:1]
        scale = self.return_scale(returns) if self.return_scale else 1.0
        objective = self.dynamics_share * counted / scale + bonus * entropy  # Eq. 6
        if self.dynamics_share < 1:
            advantages = (returns - (values[:-1] if config.slow_baseline else estimates)).detach()
            reinforce = policy.log_prob(dream.actions.detach()) * advantages / scale
            objective = objective + (1 - self.dynamics_share) * reinforce
        actor_loss = -(weights * objective).mean()

        self.actor_optimizer.clear()
        self.actor_optimizer.add_gradient(actor_loss, keep_graph=through_the_model)
        self.critic_optimizer.add_gradient(critic_loss)
        metrics = self.actor_optimizer.step(actor_loss) | self.critic_optimizer.step(critic_loss)
        self.critic_optimizer.clear()
        if self.value_scale:
            self.value_scale.follow(returns, self.critic[-1], self.slow_critic[-1])
        return metrics | {
            "actor_ent": entropy.mean(),
            "reward_mean": rewards.mean(),
            "critic": estimates.mean(),
            "critic_target": returns.mean(),
        }

    @torch.no_grad()
    def follow_critic(self, number: int) -> None:
        """Move the slow critic towards the critic, if that is due after this many updates."""
        config = self.config
        if config.slow_target and number % config.slow_target_update:
            return
        share = config.slow_target_fraction if config.slow_target else 1.0
        for slow, own in zip(self.slow_critic.parameters(), self.critic.parameters(), strict=True):
            slow.lerp_(own, share)
