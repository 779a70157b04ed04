"""A policy's features inside its exported graph. Their memory is the first part of its state."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from rlyard.learning.policy_step import PolicyStep
from rlyard.tasks.features.definition import Features
from rlyard.tasks.features.formulas import Memory, advance
from rlyard.tasks.features.streams import columns_read
from rlyard.tasks.interface import Quantity


class FeatureStep(PolicyStep):
    """Wraps a policy's step, and adds the task's features to the plain observations.

    The rows are the buildings of one district.
    """

    fills_gaps = True

    def __init__(self, step: PolicyStep, features: Features) -> None:
        super().__init__()
        self.step, self._features, self._widths = step, features, Memory.widths(features)
        self._inner_names = list(step.facts()["observation_names"])
        self._names = [name for name in self._inner_names if name not in features.names]
        self._columns = columns_read(features, self._names)
        self._order = [[*self._names, *features.names].index(name) for name in self._inner_names]
        self._inner_inputs, self._inputs = list(step.inputs(1)), list(self.inputs(1))

    def inputs(self, rows: int) -> dict[str, Tensor]:
        inner = self.step.inputs(rows)
        width = sum(self._widths) + (inner["state"].shape[1] if "state" in inner else 0)
        observations, state = torch.zeros(rows, len(self._names)), torch.zeros(rows, width)
        return inner | {"observations": observations, "state": state}

    def facts(self) -> dict[str, Any]:
        return self.step.facts() | {"observation_names": self._names}

    def quantities(self) -> dict[str, dict[str, Quantity]]:
        return self.step.quantities()

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        given, size = dict(zip(self._inputs, inputs, strict=True)), sum(self._widths)
        observations, state = given["observations"], given["state"]
        # A row with a gap keeps its state, and counts as the others' mean in the district's.
        is_known = observations.isfinite()
        known = torch.where(is_known, observations, 0)
        means = known.sum(0) / is_known.float().sum(0).clamp(min=1)
        observations = torch.where(is_known, observations, means)
        seen = {name: observations[None, :, c : c + 1] for name, c in self._columns.items()}
        memory = Memory(*state[None, :, :size].split(self._widths, -1))
        values, memory = advance(torch, self._features, memory, seen)
        given["observations"] = torch.cat([observations, values[0]], 1)[:, self._order]
        given["state"] = state[:, size:]
        actions, *inner_state = self.step(*(given[name] for name in self._inner_inputs))
        following = torch.cat([torch.cat(memory[: len(self._widths)], -1)[0], *inner_state], 1)
        moves_on = is_known.all(1, True).float()  # onnxruntime's `where` is slow on a large state.
        return actions, following * moves_on + state * (1 - moves_on)
