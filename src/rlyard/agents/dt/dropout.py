"""Dropout that is quick on a CPU, where torch's own spends a fifth of an update on its draws."""

from __future__ import annotations

import functools

import torch
from torch import Tensor, nn

_OFFSETS = 2**20


class Dropout(nn.Dropout):
    """Dropout whose mask, on a CPU, is cut at a random place from one long series of draws."""

    def forward(self, values: Tensor, onto: Tensor | None = None) -> Tensor:
        """Apply dropout to `values`, and add the result to `onto` if that is given."""
        if not (self.training and self.p and values.is_cpu):
            values = super().forward(values) if self.training else values
            return values if onto is None else onto + values
        count, start = values.numel(), int(torch.randint(_OFFSETS, ()))
        series = _series(self.p, _OFFSETS * (2 + count // _OFFSETS))
        mask = series[start : start + count].view(values.shape)
        return values * mask if onto is None else onto.addcmul(values, mask)


@functools.lru_cache(maxsize=4)
def _series(p: float, length: int) -> Tensor:
    draws = torch.rand(length, generator=torch.Generator().manual_seed(0))
    return (draws >= p) / (1 - p) if p < 1 else draws.zero_()
