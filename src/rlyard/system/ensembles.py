"""An ensemble of MLPs as batched matrix products."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn


def ensemble_layers(members: int, sizes: Sequence[int], last_gain: float = 1.0) -> nn.ParameterList:
    """Return the parameters of an MLP for each member.

    Weights of shape (members, in, out) alternate with biases of shape (members, 1, out).
    """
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
    """Run every member's MLP, mapping (members, batch, in) to (members, batch, out)."""
    for index in range(0, len(layers), 2):
        values = activation(values) if index else values
        values = torch.baddbmm(layers[index + 1], values, layers[index])
    return values
