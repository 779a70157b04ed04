"""Muon (Jordan et al. 2024): momentum, with each weight matrix's step made orthogonal."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

import torch
from torch import Tensor

_QUINTIC = (3.4445, -4.775, 2.0315)  # The authors' Newton-Schulz iteration.
_MOMENTUM = 0.9


def split_for_muon(parameters: Iterable[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
    """Split weights into the matrices that Muon suits, and the biases and thin layers for Adam."""
    wide: list[Tensor] = []
    thin: list[Tensor] = []
    for each in parameters:
        (wide if each.ndim == 2 and min(each.shape) > 4 else thin).append(each)
    return wide, thin


class Muon(torch.optim.Optimizer):
    """The Muon optimiser in float32. Torch's uses bfloat16, which older CPUs emulate slowly.

    `stacked` names the matrices that hold several layers, one below the other, with their counts.
    Each such layer is made orthogonal by itself, which is also far less work.
    """

    def __init__(
        self,
        matrices: Iterable[Tensor],
        weight_decay: float,
        stacked: Mapping[Tensor, int] | None = None,
    ) -> None:
        settings = {"lr": 0.0, "weight_decay": weight_decay, "capturable": True}
        # As a group, which may be empty: the narrowest networks have no matrix for it.
        super().__init__([{"params": list(matrices)}], settings)
        self._stacked = stacked or {}

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        (group,) = self.param_groups
        for matrix in group["params"]:
            if matrix.grad is None:
                continue
            if not (state := self.state[matrix]):
                state["momentum"] = torch.zeros_like(matrix)
            momentum = state["momentum"]
            direction = matrix.grad.lerp(momentum.lerp_(matrix.grad, 1 - _MOMENTUM), _MOMENTUM)
            if group["weight_decay"]:
                matrix.mul_(1 - group["lr"] * group["weight_decay"])
            count = self._stacked.get(matrix, 1)
            for layer, own in zip(matrix.chunk(count), direction.chunk(count), strict=True):
                size = 0.2 * max(layer.shape) ** 0.5  # Of the same root mean square as Adam's step.
                if isinstance(group["lr"], Tensor):  # As it is in a CUDA graph.
                    layer.addcmul_(orthogonal(own), group["lr"], value=-size)
                else:
                    layer.sub_(orthogonal(own), alpha=group["lr"] * size)


def orthogonal(matrix: Tensor) -> Tensor:
    """Return a matrix with the same singular vectors, and singular values near 1."""
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonal(matrix.T).T
    matrix, (a, b, c) = matrix / (matrix.norm() + 1e-12), _QUINTIC
    for _ in range(5):
        gram = matrix @ matrix.T
        matrix = matrix.addmm(gram.addmm(gram, gram, beta=b, alpha=c), matrix, beta=a)
    return matrix
