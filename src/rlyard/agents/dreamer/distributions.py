"""Distributions whose samples pass gradients on. Each takes its randomness from a generator.

torch's own take no generator, and at small sizes cost more than the networks do.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import torch
from torch import Generator, Tensor
from torch.special import ndtr, ndtri

_HALF_LOG_TAU = 0.5 * math.log(2 * math.pi)


def _uniform(like: Tensor, generator: Generator | None) -> Tensor:
    return torch.rand(like.shape, generator=generator, device=like.device)


class Categoricals(NamedTuple):
    """Independent categorical variables. A value is their one-hot vectors, flattened."""

    # (..., classes, variables). With the variables last, sums over classes run in vector units.
    logits: Tensor

    def sample(self, generator: Generator | None = None) -> Tensor:
        """Algorithm 1: the value of a draw, with the gradient of the probabilities."""
        probabilities = self.logits.softmax(-2)
        with torch.no_grad():
            passed = probabilities.cumsum(-2)[..., :-1, :]
            drawn = (passed < _uniform(passed[..., :1, :], generator)).sum(-2, keepdim=True)
            shift = torch.zeros_like(probabilities).scatter_(-2, drawn, 1.0) - probabilities
        return (probabilities + shift).flatten(-2)

    def mode(self) -> Tensor:
        best = self.logits.argmax(-2, keepdim=True)
        return torch.zeros_like(self.logits).scatter_(-2, best, 1.0).flatten(-2)

    def mean(self) -> Tensor:
        return self.logits.softmax(-2).flatten(-2)

    def log_prob(self, value: Tensor) -> Tensor:
        return (self.logits.log_softmax(-2).flatten(-2) * value).sum(-1)

    def entropy(self) -> Tensor:
        logs = self.logits.log_softmax(-2)
        return -(logs.exp() * logs).sum((-2, -1))

    def kl(self, other: Categoricals) -> Tensor:
        own, others = self.logits.log_softmax(-2), other.logits.log_softmax(-2)
        return (own.exp() * (own - others)).sum((-2, -1))

    def detach(self) -> Categoricals:
        return Categoricals(self.logits.detach())


class Gaussians(NamedTuple):
    """The latents of the first Dreamer, which the paper keeps as an ablation."""

    centre: Tensor  # (..., variables)
    deviation: Tensor

    def sample(self, generator: Generator | None = None) -> Tensor:
        noise = torch.randn(self.centre.shape, generator=generator, device=self.centre.device)
        return self.centre + self.deviation * noise

    def mode(self) -> Tensor:
        return self.centre

    def mean(self) -> Tensor:
        return self.centre

    def entropy(self) -> Tensor:
        return (self.deviation.log() + _HALF_LOG_TAU + 0.5).sum(-1)

    def kl(self, other: Gaussians) -> Tensor:
        ratio = self.deviation / other.deviation
        gap = (self.centre - other.centre) / other.deviation
        return (0.5 * (ratio**2 + gap**2 - 1) - ratio.log()).sum(-1)

    def detach(self) -> Gaussians:
        return Gaussians(self.centre.detach(), self.deviation.detach())


class TruncatedNormal(NamedTuple):
    """Normal distributions cut off at -1 and 1. The centres lie between those."""

    centre: Tensor  # (..., action)
    deviation: Tensor

    def _ends(self) -> tuple[Tensor, Tensor]:
        return (-1 - self.centre) / self.deviation, (1 - self.centre) / self.deviation

    def sample(self, generator: Generator | None = None) -> Tensor:
        """By the inverse of the cumulative distribution, which is differentiable."""
        low, high = map(ndtr, self._ends())
        quantile = torch.lerp(low, high, _uniform(low, generator)).clamp(1e-6, 1 - 1e-6)
        return (self.centre + self.deviation * ndtri(quantile)).clamp(-1, 1)

    def mode(self) -> Tensor:
        return self.centre

    def log_prob(self, value: Tensor) -> Tensor:
        low, high = map(ndtr, self._ends())
        score = (value - self.centre) / self.deviation
        return (-0.5 * score**2 - _HALF_LOG_TAU - (self.deviation * (high - low)).log()).sum(-1)

    def entropy(self) -> Tensor:
        low, high = self._ends()
        mass = ndtr(high) - ndtr(low)
        # The clamp keeps the densities of far ends from turning into slow denormal numbers.
        low, high = (
            end * torch.exp(-0.5 * end.clamp(-10, 10) ** 2 - _HALF_LOG_TAU) for end in (low, high)
        )
        tails = (low - high) / (2 * mass)
        return ((self.deviation * mass).log() + _HALF_LOG_TAU + 0.5 + tails).sum(-1)
