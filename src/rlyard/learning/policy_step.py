"""What an algorithm offers for export: one step of its policy, as a pure function of tensors."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from rlyard.learning.scaling import Actions
from rlyard.tasks.interface import Quantity


class PolicyStep(nn.Module, ABC):
    """One step of a policy. `forward` returns the actions, then the next `state` if it has one.

    A row is a stream, and a state of zeros starts an episode.
    """

    fills_gaps = False  # True if it keeps NaN out of its state by itself.

    @abstractmethod
    def inputs(self, rows: int) -> dict[str, Tensor]:
        """Return zeros for each argument of `forward`, by name and in order."""

    @abstractmethod
    def facts(self) -> dict[str, Any]:
        """Return the metadata to store in the exported file."""

    def quantities(self) -> dict[str, dict[str, Quantity]]:
        """Return the units and ranges of its own inputs, by input and column.

        The task states those of the observations.
        """
        return {}


def mask_input(conditions: Mapping[str, Any], actions: Actions, rows: int) -> dict[str, Tensor]:
    """Return the input `masks`, if a policy chooses among discrete actions under an action mask."""
    if not (actions.action_choices and conditions.get("action_mask")):
        return {}
    return {"masks": torch.ones(rows, actions.action_choices[1], dtype=torch.bool)}
