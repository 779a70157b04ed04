"""Dropout that is quick on a CPU, where torch's own spends a fifth of an update on its draws."""

from __future__ import annotations

import torch
from torch import Tensor, nn

_LEVELS = 2**15


class Dropout(nn.Dropout):
    """Dropout that cuts each 64-bit draw into four. `p` rounds down to a multiple of 2**-15."""

    def forward(self, values: Tensor) -> Tensor:
        if not (self.training and self.p and values.is_cpu):
            return super().forward(values)
        dropped, count = int(self.p * _LEVELS), values.numel()
        draws = torch.empty(-(-count // 4), dtype=torch.int64).random_()
        levels = draws.view(torch.int16)[:count].bitwise_and_(_LEVELS - 1)
        kept = levels.ge_(dropped).to(values.dtype)
        return values * kept.mul_(_LEVELS / (_LEVELS - dropped)).view(values.shape)
