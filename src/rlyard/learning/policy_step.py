"""What an algorithm offers for export: one step of its policy, as a pure function of tensors."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Any

from torch import Tensor, nn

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
