"""The memory of a recurrent policy: a gated recurrent unit (Cho et al. 2014)."""

from __future__ import annotations

import torch
from torch import Tensor, nn


class Memory(nn.Module):
    """A GRU whose state is cleared where an episode starts. A state of zeros remembers nothing."""

    def __init__(self, inputs: int, size: int) -> None:
        super().__init__()
        self.size = size
        self.from_inputs, self.from_state = nn.Linear(inputs, 3 * size), nn.Linear(size, 3 * size)
        for layer in (self.from_inputs, self.from_state):
            for gate in layer.weight.detach().split(size):
                nn.init.orthogonal_(gate)
            nn.init.zeros_(layer.bias)

    def forward(self, inputs: Tensor, state: Tensor) -> Tensor:
        """Return the next state, (batch, size), given one step's (batch, input) inputs."""
        return self._advance(self.from_inputs(inputs), state)

    def unroll(self, inputs: Tensor, state: Tensor, starts: Tensor) -> Tensor:
        """Return the state after each step, (time, batch, size), given the one before the first.

        `inputs` is (time, batch, input), and `starts` marks each episode's first step.
        """
        states = []
        for drive, goes_on in zip(self.from_inputs(inputs), ~starts[..., None], strict=True):
            states.append(state := self._advance(drive, state * goes_on))
        return torch.stack(states)

    def _advance(self, drive: Tensor, state: Tensor) -> Tensor:
        sizes = [2 * self.size, self.size]
        input_gates, input_news = drive.split(sizes, -1)
        state_gates, state_news = self.from_state(state).split(sizes, -1)
        reset, keep = (input_gates + state_gates).sigmoid().chunk(2, -1)
        candidate = (input_news + reset * state_news).tanh()
        return candidate + keep * (state - candidate)
