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
UNIFORM_SHARE = 0.01  # DreamerV3's unimix.
_LAST_BIN = 20.0  # In symlog units, on either side of zero.
_LEAST_LOGIT_LEAD = 0.05  # Far above what rounding puts between bins that were never a target.
_NO_CHANCE = 1e9  # A logit that is this much lower has a probability of exactly zero.


def symlog(values: Tensor) -> Tensor:
    return values.sign() * values.abs().log1p()


def symexp(values: Tensor) -> Tensor:
    """Invert `symlog`. This uses `where`, since `sign` would have no gradient at 0."""
    return torch.where(values < 0, 1 - (-values).exp(), values.exp() - 1)


def _uniform(like: Tensor, generator: Generator | None) -> Tensor:
    return torch.rand(like.shape, generator=generator, device=like.device)


class Categoricals(NamedTuple):
    """Independent categorical variables. A value is their one-hot vectors, flattened."""

    # (..., classes, variables). With the variables last, sums over classes run in vector units.
    logits: Tensor

    def with_unimix(self, share: float = UNIFORM_SHARE) -> Categoricals:
        """Mix in a uniform distribution, so that no class becomes impossible."""
        floor = share / self.logits.shape[-2]
        return Categoricals((self.logits.softmax(-2) * (1 - share) + floor).log())

    def sample(self, generator: Generator | None = None) -> Tensor:
        """Draw a value that has the gradient of the probabilities, as in Algorithm 1."""
        probabilities = self.logits.softmax(-2)
        with torch.no_grad():
            # 1 from the drawn class on. In floats, since a CPU compares and scatters slowly.
            reached = probabilities.cumsum(-2)
            reached.ge_(_uniform(reached[..., :1, :], generator))[..., -1, :].fill_(1)
            shift = reached - probabilities
            shift[..., 1:, :] -= reached[..., :-1, :]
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
        """Draw a value by inverting the cumulative distribution, which is differentiable."""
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


class ClippedNormal(NamedTuple):
    """DreamerV3's actions: normal draws that are clipped to -1 and 1, with gradients passed on."""

    centre: Tensor  # (..., action)
    deviation: Tensor

    def sample(self, generator: Generator | None = None) -> Tensor:
        drawn = Gaussians(*self).sample(generator)
        return drawn / drawn.detach().abs().clamp(min=1)

    def mode(self) -> Tensor:
        return self.centre

    def log_prob(self, value: Tensor) -> Tensor:
        """Return the log density, or at a bound the log probability of all draws beyond it."""
        score = (value - self.centre) / self.deviation
        density = -0.5 * score**2 - _HALF_LOG_TAU - self.deviation.log()
        beyond = ndtr(-score * value.sign()).clamp(min=1e-12).log()
        return torch.where(value.abs() < 1, density, beyond).sum(-1)

    def entropy(self) -> Tensor:
        return Gaussians(*self).entropy()


class UnitNormal(NamedTuple):
    """DreamerV2's prediction of a reward or a value."""

    outputs: Tensor  # (..., 1)

    def prediction(self) -> Tensor:
        return self.outputs[..., 0]

    def loss(self, targets: Tensor) -> Tensor:
        """Return half the squared error. Targets may have one axis more, which is summed over."""
        errors = self.outputs - targets.reshape(*self.outputs.shape[:-1], -1)
        return 0.5 * errors.square().sum(-1)


class TwoHot(NamedTuple):
    """DreamerV3's prediction of a reward or a value: a distribution over exponentially spaced bins.

    The mean and the targets are both linear in the bins' real values, so the prediction with the
    least loss has the targets' true mean. An average in symlog units would discount large rewards.
    """

    logits: Tensor  # (..., bins)

    @property
    def bins(self) -> Tensor:
        """Return the value that each bin stands for. They are exactly symmetric about zero."""
        last = self.logits.shape[-1] - 1
        places = torch.arange(last + 1, device=self.logits.device) - last / 2
        return symexp(places * (2 * _LAST_BIN / last))

    def prediction(self) -> Tensor:
        """Return the mean over the bins that the network has learned to expect.

        A softmax leaves some probability on every bin, and a millionth on an outer bin would swamp
        the mean and its gradient. Bins that were never a target keep equal logits, since they
        start equal and get equal gradients. So a bin counts only if it is likelier than the
        outermost. The middle always counts, so that a new network predicts zero.
        """
        logits, count = self.logits, self.logits.shape[-1]
        with torch.no_grad():  # In floats, since a CPU compares and masks slowly.
            floor = torch.minimum(logits[..., :1], logits[..., -1:]) + _LEAST_LOGIT_LEAD
            unused = logits.clone().lt_(floor)
            unused[..., (count - 1) // 2 : count // 2 + 1].zero_()
        return (logits.sub(unused, alpha=_NO_CHANCE).softmax(-1) * self.bins).sum(-1)

    def loss(self, targets: Tensor) -> Tensor:
        """Return the cross-entropy to the two bins around each target, weighted to average to it.

        Targets may have one axis more, over which the losses are summed.
        """
        bins, logs = self.bins, self.logits.log_softmax(-1)
        targets = targets.detach().reshape(*logs.shape[:-1], -1).contiguous()
        above = torch.bucketize(targets, bins).clamp(1, len(bins) - 1)
        below = above - 1
        share_above = ((targets - bins[below]) / (bins[above] - bins[below])).clamp(0, 1)
        shares = torch.cat([1 - share_above, share_above], -1)
        return -(logs.gather(-1, torch.cat([below, above], -1)) * shares).sum(-1)


def scalar(outputs: Tensor) -> UnitNormal | TwoHot:
    return (UnitNormal if outputs.shape[-1] == 1 else TwoHot)(outputs.float())
