"""One step of gradient descent, with clipping and decoupled weight decay."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn, optim

from rlyard.agents.dreamer.config import OptimizerConfig


class Optimizer:
    def __init__(self, name: str, module: nn.Module, config: OptimizerConfig) -> None:
        self.name, self._config, self._parameters = name, config, list(module.parameters())
        kinds: dict[str, Callable[..., optim.Optimizer]] = {
            "adam": partial(optim.Adam, eps=config.eps, fused=True),
            "nadam": partial(optim.NAdam, eps=config.eps),
            "adamax": partial(optim.Adamax, eps=config.eps),
            "sgd": optim.SGD,
            "momentum": partial(optim.SGD, momentum=0.9),
        }
        self.torch = kinds[config.opt](self._parameters, lr=config.lr)

    def descend(self, loss: Tensor) -> dict[str, Tensor]:
        self.torch.zero_grad()
        with torch.autocast(loss.device.type, enabled=False):
            loss.backward()
        limit = self._config.clip or math.inf
        norm = nn.utils.clip_grad_norm_(self._parameters, limit, foreach=True)
        if not norm.isfinite():
            raise FloatingPointError(
                f"Training diverged: the {self.name}'s gradient is not finite. Lower its rate."
            )
        with torch.no_grad():
            for parameter in self._parameters:
                parameter.mul_(1 - self._config.wd)
        self.torch.step()
        # Mixed precision keeps its own copies of the weights, which are now out of date.
        torch.clear_autocast_cache()
        return {f"{self.name}_loss": loss, f"{self.name}_grad_norm": norm}
