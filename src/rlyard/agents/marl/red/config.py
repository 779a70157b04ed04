"""The settings of the learned red. This module imports quickly, so params are quick to check."""

from __future__ import annotations

from pydantic import Field

from rlyard.system.settings import Settings


class RedConfig(Settings):
    enabled: bool = True
    rounds: int = Field(default=100, ge=1)  # In each, red plays and then learns.
    games: int = Field(default=128, ge=1)  # In a round.
    validate_every: int = Field(default=10, ge=1)  # Rounds; also between checkpoints.
    validation_games: int = Field(default=300, ge=1)
    test_games: int = Field(default=1000, ge=2, le=100_000)

    width: int = Field(default=64, ge=1)
    layers: int = Field(default=2, ge=1)
    epochs: int = Field(default=3, ge=1)
    minibatches: int = Field(default=4, ge=1)  # In an epoch.
    learning_rate: float = Field(default=0.003, gt=0)  # Decays linearly to a tenth.
    clip: float = Field(default=0.2, gt=0)
    entropy_bonus: float = Field(default=0.02, ge=0)
    discount: float = Field(default=0.97, ge=0, le=1)
    gae_lambda: float = Field(default=0.9, ge=0, le=1)
