"""A policy's listed actions inside its exported graph, so that it gives values and not numbers."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from rlyard.learning.policy_step import PolicyStep
from rlyard.tasks.logs.choices import Choices


class ValuedStep(PolicyStep):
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
