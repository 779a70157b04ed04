"""Meta-learning over the members (the paper's section 4.2), with PPO's objective outside."""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor, nn

from rlyard.agents.mbmpo.model import Rollouts
from rlyard.agents.mbmpo.policy import Actor, Weights
from rlyard.system.ensembles import ensemble_layers, run_ensemble


class Samples(NamedTuple):
    """The inputs of a policy gradient. All tensors are (members, samples, ...)."""

    features: Tensor
    actions: Tensor
    log_probabilities: Tensor  # Under the policy that acted.
    advantages: Tensor  # Weighted by the chance that the episode is still under way.


def advantages(
    rewards: Tensor, continues: Tensor, values: Tensor, discount: float, gae_lambda: float
) -> Tensor:
    """Return generalised advantage estimates, (members, time, batch). `values` has one step more.

    The end of a roll-out is no termination: its last value stands in for what would follow.
    """
    result = rewards + discount * continues * values[:, 1:] - values[:, :-1]
    carried = discount * gae_lambda * continues
    for t in reversed(range(result.shape[1] - 1)):
        result[:, t] += carried[:, t] * result[:, t + 1]
    return result


def likelihood_ratios(actor: Actor, weights: Weights, samples: Samples) -> Tensor:
    now = actor.log_probability(weights, samples.features, samples.actions)
    return (now - samples.log_probabilities).exp()


def adapt(actor: Actor, before: Samples, second_order: bool = False) -> list[Tensor]:
    """Take one plain policy-gradient step in each member: θ'ₖ = θ + α ∇Jₖ(θ)."""  # noqa: RUF002
    weights = actor.weights(len(before.actions))
    if not (rate := actor.config.inner_learning_rate):
        return weights
    returns = (likelihood_ratios(actor, weights, before) * before.advantages).mean(1)
    # Member k's return involves only its own row of the weights, so one pass gives every gradient.
    gradients = torch.autograd.grad(
        returns.sum(), weights, create_graph=second_order, materialize_grads=True
    )
    return [weight + rate * gradient for weight, gradient in zip(weights, gradients, strict=True)]


def meta_loss(actor: Actor, before: Samples, after: Samples) -> tuple[Tensor, Tensor]:
    """Return PPO's clipped loss of the adapted policies as a function of θ, and their ratios."""
    config = actor.config
    ratios = likelihood_ratios(actor, adapt(actor, before, not config.first_order), after)
    clipped = ratios.clamp(1 - config.clip, 1 + config.clip)
    return -torch.minimum(ratios * after.advantages, clipped * after.advantages).mean(), ratios


class Baseline(nn.Module):
    """A value function that all members share."""

    unit: Tensor  # The size of a typical return, so that the network's outputs stay near 1.

    def __init__(self, actor: Actor) -> None:
        super().__init__()
        config = actor.config
        self.layers = ensemble_layers(
            1, [actor.features.size, *[config.width] * config.layers, 1], 0.1
        )
        self.register_buffer("unit", torch.ones(()))

    def forward(self, features: Tensor) -> Tensor:
        flat = run_ensemble(
            tuple(self.layers), features.reshape(1, -1, features.shape[-1]), torch.relu
        )
        return self.unit * flat.view(features.shape[:-1])


@torch.no_grad()
def to_samples(
    actor: Actor, weights: Weights, rollouts: Rollouts, baseline: Baseline
) -> tuple[Samples, Tensor]:
    """Return the roll-outs as samples, and the baseline's targets, (members, samples)."""
    config, values, alive = actor.config, baseline(rollouts.features), rollouts.alive
    gains = advantages(
        rollouts.rewards, rollouts.continues, values, config.discount, config.gae_lambda
    )
    targets = gains + values[:, :-1]
    if config.repeats > 1:
        # Roll-outs from one start meet the same replayed future, so their mean is a baseline.
        groups = gains.unflatten(2, (-1, config.repeats))
        gains = (groups - groups.mean(3, keepdim=True)).flatten(2)
    gains, alive = gains.flatten(1), alive.flatten(1)
    shares = alive / alive.sum(1, keepdim=True)
    gains = gains - (shares * gains).sum(1, keepdim=True)
    gains = gains / ((shares * gains.square()).sum(1, keepdim=True).sqrt() + 1e-8)
    features, actions = rollouts.features[:, :-1].flatten(1, 2), rollouts.actions.flatten(1, 2)
    taken = actor.log_probability(weights, features, actions)
    return Samples(features, actions, taken, gains * shares * shares.shape[1]), targets.flatten(1)
