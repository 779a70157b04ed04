"""One step of gradient descent, with clipping and decoupled weight decay."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn, optim

from rlyard.agents.dreamer.config import OptimizerConfig
from rlyard.agents.dreamer.networks import GATES, GRUCell
from rlyard.learning.muon import Muon, split_for_muon


class Optimizer:
    """Optimises one of Dreamer's networks as its `OptimizerConfig` says."""

    def __init__(self, name: str, module: nn.Module, config: OptimizerConfig) -> None:
        self.name, self._config, self._parameters = name, config, list(module.parameters())
        kinds: dict[str, Callable[..., optim.Optimizer]] = {
            "adam": partial(optim.Adam, eps=config.eps, fused=True),
            "nadam": partial(optim.NAdam, eps=config.eps),
            "adamax": partial(optim.Adamax, eps=config.eps),
            "sgd": optim.SGD,
            "momentum": partial(optim.SGD, momentum=0.9),
        }
        if config.opt == "muon":
            wide, thin = split_for_muon(self._parameters)
            cells = (each for each in module.modules() if isinstance(each, GRUCell))
            muon = Muon(wide, weight_decay=0, stacked={cell.weight: GATES for cell in cells})
            self.parts = [kinds["adam"](thin, lr=config.lr), muon]
        else:
            self.parts = [kinds[config.opt](self._parameters, lr=config.lr)]
        self.torch = self.parts[0]
        self.scale_rate(1)

    def scale_rate(self, share: float) -> None:
        for part in self.parts:
            part.param_groups[0]["lr"] = share * self._config.lr

    def clear(self) -> None:
        for parameter in self._parameters:
            parameter.grad = None

    def descend(self, loss: Tensor) -> dict[str, Tensor]:
        self.clear()
        with torch.autocast(loss.device.type, enabled=False):
            loss.backward()
        return self.step(loss)

    def add_gradient(self, loss: Tensor, keep_graph: bool = False) -> None:
        """Add the loss's gradient to this network's, and leave every other network's alone."""
        with torch.autocast(loss.device.type, enabled=False):
            loss.backward(inputs=self._parameters, retain_graph=keep_graph)

    def step(self, loss: Tensor) -> dict[str, Tensor]:
        """Follow the gradient that the weights hold, and return it and the loss as metrics."""
        limit = self._config.clip or math.inf
        norm = nn.utils.clip_grad_norm_(self._parameters, limit, foreach=True)
        with torch.no_grad():
            for parameter in self._parameters if self._config.wd else ():
                parameter.mul_(1 - self._config.wd)
        for part in self.parts:
            part.step()
        return {f"{self.name}_loss": loss, f"{self.name}_grad_norm": norm}
