"""The settings that the baselines share."""

from __future__ import annotations

from pydantic import Field

from rlyard.system.settings import Settings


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
