"""Saving a trained policy to its folder, and opening it again."""

from __future__ import annotations

import os
from abc import ABC, abstractmethod
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from rlyard.learning.policy_folders import CONFIG, WEIGHTS, policy_folder

if TYPE_CHECKING:
    from torch import nn


class StoredPolicy(ABC):
    """A policy that can be saved. A subclass says what it stores, and adds `reset` and `act`."""

    algorithm: str  # The name of the `Algorithm` that opens it.
    conditions: dict[str, Any]  # The task, rules and reward of its training.

    def __init__(self, conditions: dict[str, Any] | None = None) -> None:
        self.conditions = conditions or {}

    @abstractmethod
    def to_stored(self) -> dict[str, Any]:
        """Return what config.json must hold for `from_stored` to build this policy again."""

    @classmethod
    @abstractmethod
    def from_stored(cls, stored: dict[str, Any], source: str) -> Self:
        """Build a policy, before its weights are loaded. `source` names the file in messages."""

    def write_weights(self, file: Path) -> None:
        """Write the arrays that config.json doesn't hold, if the policy has any."""

    def read_weights(self, file: Path, device: str) -> None:
        """Read the file that `write_weights` wrote."""

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the policy's folder, which `rlyard.load_policy` opens."""
        stored = self.to_stored() | {"conditions": self.conditions}
        with policy_folder(path, self.algorithm, stored) as folder:
            self.write_weights(folder / WEIGHTS)

    @classmethod
    def load(cls, folder: Path, stored: dict[str, Any], device: str) -> Self:
        """Open a policy's folder, whose config.json has been read as `stored`."""
        policy = cls.from_stored(stored, str(folder / CONFIG))
        policy.read_weights(folder / WEIGHTS, device)
        policy.conditions = stored["conditions"]
        return policy


class NetworkPolicy(StoredPolicy):
    """A stored policy whose weights are those of the torch module `networks`."""

    networks: nn.Module

    # These import torch only when they are called, since a rule needs none.
    def write_weights(self, file: Path) -> None:
        from rlyard.system.checkpoints import save_weights

        save_weights(self.networks, file)

    def read_weights(self, file: Path, device: str) -> None:
        from rlyard.system.checkpoints import load_weights
        from rlyard.system.devices import choose_device

        load_weights(self.networks, file)
        self.networks.to(choose_device(device))
