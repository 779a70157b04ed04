"""Exporting a policy that picks among listed actions, so that its graph outputs their values."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from rlyard.learning.policy_step import PolicyStep
from rlyard.tasks.logs.choices import Choices


class ValuedStep(PolicyStep):
    """Wraps a policy's step, and turns the number of its chosen action into the listed value."""

    values: Tensor  # (choice, action)

    def __init__(self, step: PolicyStep, choices: Choices) -> None:
        super().__init__()
        self.step = step
        self.register_buffer("values", torch.from_numpy(choices.values))

    def inputs(self, rows: int) -> dict[str, Tensor]:
        return self.step.inputs(rows)

    def facts(self) -> dict[str, Any]:
        return self.step.facts()

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        numbers, *state = self.step(*inputs)
        return self.values[numbers.flatten().long()], *state
