"""Settings of the models that stand in for a simulator. This module imports quickly."""

from __future__ import annotations

from pydantic import Field

from rlyard.system.settings import Seed, Settings

# The size of each split's ensemble. The members share no weights and no random draws.
MEMBERS = {"train": 2, "validation": 2, "test": 4}


class ModelConfig(Settings):
    enabled: bool = True
    updates: int | None = Field(default=None, ge=1)  # None: 80 passes, from 2,000 to 10,000.
    width: int = Field(default=128, ge=1, le=4096)
    layers: int = Field(default=3, ge=1, le=16)
    horizon: int | None = Field(default=None, ge=1)  # None: the longest episode, 1000 at most.
    # How many episodes each member plays to score a policy.
    episodes: int = Field(default=20, ge=1, le=10_000)
    seed: Seed = 0
