"""The optimiser step that APG takes on every task."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from torch import Tensor, nn
from torch.optim import Optimizer


@dataclass(frozen=True, kw_only=True)
class Descent:
    """Clipped gradient descent, whose learning rate warms up, holds, and then falls to zero."""

    network: nn.Module
    optimizers: Mapping[str, Optimizer]
    learning_rate: float
    updates: int  # In the whole run.
    warm_up_updates: int
    decay_share: float  # The rate falls linearly over this last share of the updates.
    max_gradient_norm: float
    # The share of the learning rate that an optimiser gets, by name. The default is all of it.
    rate_shares: Mapping[str, float] = field(default_factory=dict)

    def rate_after(self, updates_done: int) -> float:
        """Return the learning rate of the next update."""
        warm_up = (updates_done + 1) / self.warm_up_updates
        decay = (1 - updates_done / self.updates) / self.decay_share
        return self.learning_rate * min(warm_up, 1, decay)

    def set_rate(self, updates_done: int) -> None:
        rate = self.rate_after(updates_done)
        for name, optimizer in self.optimizers.items():
            optimizer.param_groups[0]["lr"] = rate * self.rate_shares.get(name, 1)

    def step(self, loss: Tensor) -> Tensor:
        """Update the network to lower `loss`. Return the gradient's norm before clipping."""
        self.network.zero_grad()
        loss.backward()
        norm = nn.utils.clip_grad_norm_(self.network.parameters(), self.max_gradient_norm)
        for optimizer in self.optimizers.values():
            optimizer.step()
        return norm
