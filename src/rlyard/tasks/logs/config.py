"""Settings of the models that stand in for a simulator. Imports nothing heavy."""

from __future__ import annotations

from pydantic import Field

from rlyard.system.settings import Seed, Settings

# How many members each split has. They share no weights and no random draws.
MEMBERS = {"train": 2, "validation": 2, "test": 4}


class ModelConfig(Settings):
    enabled: bool = True
    updates: int | None = Field(default=None, ge=1)  # None: 80 passes, from 2,000 to 10,000.
    width: int = Field(default=128, ge=1, le=4096)
    layers: int = Field(default=3, ge=1, le=16)
    horizon: int | None = Field(default=None, ge=1)  # None: the longest episode, 1000 at most.
    episodes: int = Field(default=20, ge=1, le=10_000)  # That each member plays, to score a policy.
    seed: Seed = 0
