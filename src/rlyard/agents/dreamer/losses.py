"""The paper's two central formulas, as pure functions. Time is the first axis."""

from __future__ import annotations

from typing import TypeVar

import torch
from torch import Tensor

from rlyard.agents.dreamer.config import KLConfig
from rlyard.agents.dreamer.distributions import Categoricals, Gaussians

Latent = TypeVar("Latent", Categoricals, Gaussians)


def lambda_returns(
    rewards: Tensor, discounts: Tensor, values: Tensor, mix: float | Tensor
) -> Tensor:
    """Return the λ-returns of equation 4, with `mix` as λ. All tensors are (time, ...).

    Entry t of each input belongs to the state that action t leads to, and entry t of the result
    to the state in which it is taken.
    """
    immediate, onward = rewards + discounts * (1 - mix) * values, discounts * mix
    returns = [values[-1]]
    for now, share in zip(immediate.unbind()[::-1], onward.unbind()[::-1], strict=True):
        returns.append(torch.addcmul(now, share, returns[-1]))
    return torch.stack(returns[:0:-1])


def balanced_kl(posterior: Latent, prior: Latent, config: KLConfig) -> tuple[Tensor, Tensor]:
    """Return the balanced KL loss of Algorithm 2, and the divergence at each step.

    The prior moves towards the posterior with weight `balance`, and the posterior towards the
    prior with the rest. Below `free` nats the posterior doesn't move, nor does the prior if
    `free_prior`. A prior that learns only from surprising steps overrates rare events.
    """

    def divergence(posterior: Latent, prior: Latent) -> Tensor:
        return prior.kl(posterior) if config.forward else posterior.kl(prior)

    def beyond_free(nats: Tensor) -> Tensor:
        return (nats.mean() if config.free_avg else nats).clamp(min=config.free).mean()

    moves_prior = divergence(posterior.detach(), prior)
    moves_posterior = divergence(posterior, prior.detach())
    prior_loss = beyond_free(moves_prior) if config.free_prior else moves_prior.mean()
    loss = torch.lerp(beyond_free(moves_posterior), prior_loss, config.balance)
    return loss, moves_prior.detach()
