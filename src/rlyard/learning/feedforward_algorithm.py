"""The part of a declaration that algorithms with a `FeedForward` policy share. No heavy imports."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import Field

from rlyard.learning.algorithm import Algorithm
from rlyard.learning.spaces import check_no_large_images
from rlyard.system.settings import Settings

if TYPE_CHECKING:
    from rlyard.learning.policy_step import PolicyStep
    from rlyard.tasks.interface import Context, Policy


class NetworkConfig(Settings):
    observations: tuple[str, ...] | None = Field(None, min_length=1)  # None: all of them.
    width: int = Field(256, ge=1, le=16_384)  # Of each network's hidden layers.
    layers: int = Field(2, ge=1, le=16)

    @property
    def widths(self) -> tuple[int, ...]:
        return (self.width,) * self.layers


class OfflineConfig(NetworkConfig):
    updates: int = Field(100_000, ge=1)
    batch_size: int = Field(256, ge=1)
    log_every: int = Field(1000, ge=1)
    validations: int = Field(5, ge=1)  # Evenly spaced. The best of those checkpoints is kept.


class OnlineConfig(NetworkConfig):
    steps: int = Field(1_000_000, ge=1)  # In the environment, over all streams.
    environments: int = Field(1, ge=1, le=4096)  # Streams that are played side by side.
    discount: float = Field(0.99, ge=0, le=1)
    log_every: int = Field(10_000, ge=1)
    validations: int = Field(10, ge=1)  # Evenly spaced. The best of those checkpoints is kept.


class FeedForwardAlgorithm(Algorithm):
    observation_keys = ("observations",)

    def check_spaces(self, context: Context) -> None:
        check_no_large_images(context, self.title)

    def load(self, folder: Path, stored: dict[str, Any], device: str) -> Policy:
        from rlyard.learning.feedforward import load

        return load(folder, stored, device)

    def export(self, policy: Any) -> PolicyStep:
        from rlyard.learning.feedforward import FeedForwardStep

        return FeedForwardStep(policy)
