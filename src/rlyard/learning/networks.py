"""The plain networks that algorithms share: an MLP and a standardiser."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

MakeLinear = Callable[[int, int], nn.Module]  # From the sizes of its input and output.


def mlp(
    inputs: int,
    widths: Sequence[int],
    outputs: int | None = None,
    *,
    activation: Callable[[], nn.Module] = nn.ReLU,
    layer_norm: bool = False,
    hidden: MakeLinear = nn.Linear,
    last: MakeLinear = nn.Linear,
) -> nn.Sequential:
    """Build hidden layers of these widths, followed by a linear layer if `outputs` is given."""
    layers = nn.Sequential()
    for width in widths:
        layers.append(hidden(inputs, width))
        if layer_norm:
            layers.append(nn.LayerNorm(width))
        layers.append(activation())
        inputs = width
    return layers if outputs is None else layers.append(last(inputs, outputs))


class Standardiser(nn.Module):
    """Subtracts each column's mean, and divides by its standard deviation."""

    mean: Tensor
    deviation: Tensor

    def __init__(self, size: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(size))
        self.register_buffer("deviation", torch.ones(size))

    def fit(self, values: Tensor) -> None:
        """Take the mean and deviation of (samples, size) values. A constant column is centred."""
        shifted = values.float() - values[0]  # So that a constant column is exactly zero.
        mean = shifted.mean(0)
        deviation = shifted.sub_(mean).square_().mean(0).sqrt()
        self.mean.copy_(mean + values[0])
        self.deviation.copy_(deviation.where(deviation > 1e-6, 1.0))

    def forward(self, values: Tensor) -> Tensor:
        return (values - self.mean) / self.deviation
