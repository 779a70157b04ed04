"""The settings of Gymnasium tasks. Imports nothing heavy, so that params are quick to check."""

from __future__ import annotations

from pydantic import Field

from rlyard.system.settings import Settings


class Episodes(Settings):
    train: int = Field(default=20, ge=1)
    validation: int = Field(default=30, ge=1)
    test: int = Field(default=100, ge=1)


class GymnasiumConfig(Settings):
    environments: dict[str, str] = Field(default_factory=dict)  # Task names for ids and factories.
    episodes: Episodes = Episodes()
    time_limit: int = Field(default=10_000, ge=1)
