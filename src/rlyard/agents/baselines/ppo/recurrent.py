"""The policy of recurrent PPO: a GRU, and an MLP that reads its state beside the observation."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch
from torch import Tensor

from rlyard.agents.baselines.feedforward import (
    Architecture,
    FeedForward,
    FeedForwardPolicy,
    FeedForwardStep,
)
from rlyard.learning.memory import Memory
from rlyard.learning.scaling import Interface, masked
from rlyard.system.devices import upload
from rlyard.tasks.interface import Context

RECURRENT = "recurrent"  # The key in config.json that marks such a policy.


class Recurrent(FeedForward):
    """An MLP with a memory, which is as wide as its first layer."""

    def __init__(self, interface: Interface, architecture: Architecture) -> None:
        super().__init__(interface, architecture, more_inputs=architecture.widths[0])
        self.memory = Memory(self.features.size, architecture.widths[0])

    def step(
        self, observations: Tensor, state: Tensor, mask: np.ndarray | Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """Return the most likely actions in the environment's own form, and the next state."""
        inputs = self.inputs(observations[:, None].flatten(1))
        state = self.memory(inputs, state)
        actions = self.scale.to_action(masked(self(torch.cat([inputs, state], 1)), mask))
        return actions.reshape(-1, *self.interface.action_shape), state


class RecurrentPolicy(FeedForwardPolicy):
    """Acts with a `Recurrent` network, taking its most likely action."""

    networks: Recurrent
    remembers = ("_state",)
    network_class = Recurrent

    def reset(self, context: Context) -> None:
        super().reset(context)
        mean = self.networks.standardise.mean
        self._state = mean.new_zeros(context.batch_size, self.networks.memory.size)

    @torch.no_grad()
    def act(self, observations: np.ndarray, rewards: np.ndarray | None = None) -> np.ndarray:
        seen = upload(np.array(observations, np.float32), self._state.device)
        actions, self._state = self.networks.step(seen, self._state, self._action_mask())
        return actions.cpu().numpy()

    def to_stored(self) -> dict[str, Any]:
        return super().to_stored() | {RECURRENT: True}


class RecurrentStep(FeedForwardStep):
    """One step of a recurrent policy, for ONNX."""

    networks: Recurrent

    def inputs(self, rows: int) -> dict[str, Tensor]:
        given, state = super().inputs(rows), torch.zeros(rows, self.networks.memory.size)
        return {"observations": given["observations"], "state": state} | given

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        return self.networks.step(*inputs)
