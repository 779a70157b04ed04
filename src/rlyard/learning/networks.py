"""The plain networks that algorithms share: MLPs, ensembles of MLPs, and a standardiser."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np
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
    """Hidden layers of these widths, and then a linear one if `outputs` is given."""
    layers = nn.Sequential()
    for width in widths:
        layers.append(hidden(inputs, width))
        if layer_norm:
            layers.append(nn.LayerNorm(width))
        layers.append(activation())
        inputs = width
    return layers if outputs is None else layers.append(last(inputs, outputs))


def ensemble_layers(members: int, sizes: Sequence[int], last_gain: float = 1.0) -> nn.ParameterList:
    """An MLP for each member: weights (members, in, out) and biases (members, 1, out), by turns."""
    tensors = []
    for inputs, outputs in pairwise(sizes):
        bound = (6 / (inputs + outputs)) ** 0.5  # Glorot's.
        tensors += [torch.empty(members, inputs, outputs).uniform_(-bound, bound)]
        tensors += [torch.zeros(members, 1, outputs)]
    tensors[-2] *= last_gain
    return nn.ParameterList(tensors)


def run_ensemble(
    layers: Sequence[Tensor], values: Tensor, activation: Callable[[Tensor], Tensor]
) -> Tensor:
    """(members, batch, in) to (members, batch, out), as batched matrix products."""
    for index in range(0, len(layers), 2):
        values = activation(values) if index else values
        values = torch.baddbmm(layers[index + 1], values, layers[index])
    return values


class Standardiser(nn.Module):
    mean: Tensor
    deviation: Tensor

    def __init__(self, size: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(size))
        self.register_buffer("deviation", torch.ones(size))

    def fit(self, values: Tensor) -> None:
        """Take the mean and deviation of (samples, size) values. A constant column is centred."""
        array = values.cpu().numpy()
        deviation = array.std(axis=0, dtype=np.float64)
        self.mean.copy_(torch.from_numpy(array.mean(axis=0, dtype=np.float64)))
        self.deviation.copy_(torch.from_numpy(np.where(deviation > 1e-6, deviation, 1.0)))

    def forward(self, values: Tensor) -> Tensor:
        return (values - self.mean) / self.deviation
