"""The recurrent part of an actor or a critic."""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor

from rlyard.learning.memory import Memory


class AgentMemory(Memory):
    """An agent's GRU, which takes any leading axes, and is trained from stored memories."""

    def __init__(self, inputs: int, size: int, horizon: int) -> None:
        super().__init__(inputs, size)
        # At first the units keep what they hold for 1 to `horizon` steps (Tallec and Ollivier
        # 2018). Otherwise all of it halves at each step, and so would the gradient.
        self.from_state.bias.detach()[size : 2 * size] = torch.linspace(1, horizon, size).log()

    @torch.inference_mode()
    def remember(self, inputs: np.ndarray, memory: np.ndarray) -> np.ndarray:
        return self(torch.from_numpy(inputs), torch.from_numpy(memory)).numpy()

    def replay(self, inputs: Tensor, stored: Tensor, starts: Tensor, moves: Tensor) -> Tensor:
        """Return the inputs with their memories, as (sequences * time, features + size).

        The arguments are (sequences, time, ...). The memory from sampling, `stored`, is taken up
        at `starts`. A step's memory is passed on only if its agent `moves`.
        """
        columns = self.from_inputs(inputs), stored, starts[..., None], moves[..., None]
        memory, memories = stored[:, 0], []
        for drive, sampled, is_start, is_move in zip(*(c.unbind(1) for c in columns), strict=True):
            memory = torch.where(is_start, sampled, memory)
            memories.append(self._advance(drive, memory))
            memory = torch.where(is_move, memories[-1], memory)
        return torch.cat([inputs, torch.stack(memories, 1)], -1).flatten(0, 1)
