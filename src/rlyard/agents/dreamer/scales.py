"""Running scales, which free the actor and the critic from the size of a task's rewards."""

from __future__ import annotations

import math

import torch
from torch import Tensor, nn

from rlyard.agents.dreamer.config import RewardNorm

_RATE, _BOOST_RATE = 0.01, 0.05
_HIGHEST_FLOOR = 1.2  # In nats.
LEAST_SPREAD = 0.05  # Of the returns under `value_norm`, where rewards are about 1 or larger.


class RewardScale(nn.Module):
    """Divides rewards by a running mean of their size."""

    size: Tensor

    def __init__(self, config: RewardNorm) -> None:
        super().__init__()
        self.config = config
        self.register_buffer("size", torch.ones(()))

    def forward(self, rewards: Tensor) -> Tensor:
        self.size.lerp_(rewards.detach().abs().mean(), 1 - self.config.momentum)
        return self.scaled(rewards)

    def scaled(self, rewards: Tensor) -> Tensor:
        """Scale the rewards, and leave the running mean as it is."""
        return rewards * (self.config.scale / (self.size + self.config.eps))


class ReturnScale(nn.Module):
    """DreamerV3's equation 12: the returns' range from the 5th to the 95th percentile."""

    spread: Tensor

    def __init__(self, least: float = 1.0) -> None:
        super().__init__()
        self._least = least
        self.register_buffer("spread", torch.zeros(()))

    def forward(self, returns: Tensor) -> Tensor:
        ordered, last = returns.detach().flatten().sort().values, returns.numel() - 1
        self.spread.lerp_(ordered[round(0.95 * last)] - ordered[round(0.05 * last)], _RATE)
        return self.spread.clamp(min=self._least)


class EntropyFloor(nn.Module):
    """Raises the entropy bonus while a discrete actor's entropy is below a floor.

    The floor is the entropy of an even choice among a `share` of the actions, or 1.2 nats if that
    is less. The bonus moves as SAC's temperature does, but only between its usual value and `most`.
    """

    log_boost: Tensor

    def __init__(self, share: float, choices: int, most: float = 0.03) -> None:
        super().__init__()
        self._floor, self._most = min(math.log(share * choices), _HIGHEST_FLOOR), most
        self.register_buffer("log_boost", torch.zeros(()))

    @property
    def is_holding(self) -> Tensor:
        """Return whether the bonus is raised at present."""
        return self.log_boost > 0

    def forward(self, bonus: float | Tensor, entropy: Tensor) -> Tensor:
        """Return the bonus to use in place of the usual one, given the actor's mean entropy."""
        shortfall = self._floor - entropy.detach()
        ratio = self._most / bonus
        limit = ratio.clamp(min=1).log() if isinstance(ratio, Tensor) else math.log(max(ratio, 1))
        self.log_boost.add_(_BOOST_RATE * shortfall).clamp_(min=0).clamp_(max=limit)
        return bonus * self.log_boost.exp()


class ValueScale(nn.Module):
    """The running mean and deviation of the returns, which are the units of a critic's output.

    When they move, the critics' last layers move back, so no value changes. That is PopArt (van
    Hasselt et al. 2016).
    """

    mean: Tensor
    deviation: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(()))
        self.register_buffer("deviation", torch.ones(()))

    def forward(self, outputs: Tensor) -> Tensor:
        return torch.addcmul(self.mean, outputs, self.deviation)

    def standardised(self, returns: Tensor) -> Tensor:
        return (returns - self.mean) / self.deviation

    @torch.no_grad()
    def follow(self, returns: Tensor, *last_layers: nn.Module) -> None:
        mean = self.mean.lerp(returns.mean(), _RATE)
        variance = self.deviation.square().lerp((returns - mean).square().mean(), _RATE)
        deviation = variance.sqrt().clamp(min=LEAST_SPREAD)
        stretch, shift = self.deviation / deviation, (self.mean - mean) / deviation
        for weight, bias in (layer.parameters() for layer in last_layers):
            weight.mul_(stretch)
            bias.mul_(stretch).add_(shift)
        self.mean.copy_(mean)
        self.deviation.copy_(deviation)
