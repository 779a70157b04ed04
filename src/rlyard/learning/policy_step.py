"""What an algorithm offers for export: one step of its policy, as a pure function of tensors."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Any

from torch import Tensor, nn


class PolicyStep(nn.Module, ABC):
    """One step of a policy. `forward` returns the actions, then the next `state` if it has one.

    A row is a stream, and a state of zeros starts an episode.
    """

    @abstractmethod
    def inputs(self, rows: int) -> dict[str, Tensor]:
        """Zeros for each argument of `forward`, by name and in order."""

    @abstractmethod
    def facts(self) -> dict[str, Any]:
        """Metadata for the exported file."""
