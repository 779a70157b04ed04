"""Meta-learning over the members (the paper's section 4.2), with PPO's objective outside.

Unlike the paper's TRPO, that needs no third derivatives. Without the entropy bonus, a policy would
commit to the mistakes of its first model.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from rlyard.agents.mbmpo.baseline import LEARNING_RATE, Baseline
from rlyard.agents.mbmpo.model import Rollouts
from rlyard.agents.mbmpo.policy import Actor, Weights
from rlyard.learning.cuda_graphs import Graphed, Number

_LARGEST_GRADIENT = 1.0


class Samples(NamedTuple):
    """The inputs of a policy gradient. All tensors are (members, samples, ...)."""

    features: Tensor
    actions: Tensor
    log_probabilities: Tensor  # Under the policy that acted.
    advantages: Tensor  # Weighted by the chance that the episode is still under way.
    penalties: Tensor | None = None  # On the logits of forbidden actions.

    def part(self, rows: Tensor) -> Samples:
        chosen: list[Any] = [each if each is None else each.index_select(1, rows) for each in self]
        return Samples(*chosen)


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


def likelihood_ratios(actor: Actor, weights: Weights, samples: Samples) -> tuple[Tensor, Tensor]:
    """Return how much likelier each action has become, and the policy's entropies."""
    now, entropies = actor.assess(weights, samples.features, samples.actions, samples.penalties)
    return (now - samples.log_probabilities).exp(), entropies


def inner_steps(actor: Actor, weights: Weights, before: Samples, second_order: bool) -> Weights:
    """Return one plain policy-gradient step for each member, α ∇Jₖ(θ)."""  # noqa: RUF002
    if not (rate := actor.config.inner_learning_rate):
        return [torch.zeros_like(each) for each in weights]
    returns = (likelihood_ratios(actor, weights, before)[0] * before.advantages).mean(1)
    # Member k's return involves only its own row of the weights, so one pass gives every gradient.
    gradients = torch.autograd.grad(
        returns.sum(), weights, create_graph=second_order, materialize_grads=True
    )
    return [rate * gradient for gradient in gradients]


def adapt(actor: Actor, before: Samples, second_order: bool = False) -> list[Tensor]:
    """Return each member's adapted weights: θ'ₖ = θ + α ∇Jₖ(θ)."""  # noqa: RUF002
    weights = actor.weights(len(before.actions))
    return _moved(weights, inner_steps(actor, weights, before, second_order))


def _moved(weights: Weights, steps: Weights) -> list[Tensor]:
    return [weight + step for weight, step in zip(weights, steps, strict=True)]


def meta_losses(
    actor: Actor, before: Samples, after: Samples, entropy_bonus: Number | None = None
) -> Iterator[tuple[Tensor, Tensor]]:
    """Yield, for each minibatch of an epoch, the loss as a function of θ, and the ratios.

    The loss is PPO's clipped one, of the adapted policies. The caller may change θ in between.
    """
    config, members = actor.config, len(before.actions)
    if config.first_order:  # The steps then count as constants, so they serve for a whole epoch.
        steps = inner_steps(actor, actor.weights(members), before, second_order=False)
    for batch in _minibatches(after, config.minibatches):
        if config.first_order:
            adapted = _moved(actor.weights(members), steps)
        else:
            adapted = adapt(actor, before, second_order=True)
        ratios, entropies = likelihood_ratios(actor, adapted, batch)
        clipped = ratios.clamp(1 - config.clip, 1 + config.clip)
        gain = torch.minimum(ratios * batch.advantages, clipped * batch.advantages).mean()
        yield -(gain if entropy_bonus is None else gain + entropy_bonus * entropies.mean()), ratios


def _minibatches(samples: Samples, count: int) -> list[Samples]:
    if count == 1:
        return [samples]
    order = torch.randperm(samples.actions.shape[1], device=samples.actions.device)
    return [samples.part(rows) for rows in order.chunk(count)]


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
    penalties = None if rollouts.penalties is None else rollouts.penalties.flatten(1, 2)
    taken, _ = actor.assess(weights, features, actions, penalties)
    samples = Samples(features, actions, taken, gains * shares * shares.shape[1], penalties)
    return samples, targets.flatten(1)


class MetaLearner:
    """The two halves of a meta-update, between which the adapted policies are rolled out."""

    def __init__(self, actor: Actor, baseline: Baseline) -> None:
        self._actor, self._baseline, rate = actor, baseline, actor.config.meta_learning_rate
        self.optimizers = {
            "meta": torch.optim.Adam(actor.parameters(), rate, fused=True),
            "baseline": torch.optim.Adam(baseline.parameters(), LEARNING_RATE, fused=True),
        }
        self.adapt = Graphed(self._adapt)
        self.improve = Graphed(self._improve, self.optimizers.values())

    def _adapt(self, rollouts: Rollouts) -> tuple[Samples, Weights]:
        """Return the meta-policy's roll-outs as samples, and each member's adapted weights."""
        actor = self._actor
        before, _ = to_samples(
            actor, actor.weights(len(rollouts.actions)), rollouts, self._baseline
        )
        return before, [each.detach() for each in adapt(actor, before)]

    def _improve(
        self, before: Samples, adapted: Weights, rollouts: Rollouts, entropy_bonus: Number | None
    ) -> dict[str, Tensor]:
        """Improve what the adapted policies earned in these roll-outs, and fit the baseline."""
        actor, optimizer = self._actor, self.optimizers["meta"]
        after, targets = to_samples(actor, adapted, rollouts, self._baseline)
        for _ in range(actor.config.meta_epochs):
            for loss, ratios in meta_losses(actor, before, after, entropy_bonus):
                optimizer.zero_grad()
                loss.backward()
                norm = nn.utils.clip_grad_norm_(actor.parameters(), _LARGEST_GRADIENT)
                optimizer.step()
                is_clipped = (ratios.detach() - 1).abs() > actor.config.clip
        return {
            "meta/gradient_norm": norm,
            "meta/clipped_share": is_clipped.float().mean(),
            "meta/baseline_error": self.fit_baseline(after, targets, rollouts.alive),
        }

    def fit_baseline(self, samples: Samples, targets: Tensor, alive: Tensor) -> Tensor:
        return self._baseline.fit(samples.features, targets, alive, self.optimizers["baseline"])
