"""The settings of self-play. This module imports quickly, so that they are quick to check."""

from __future__ import annotations

from pydantic import Field

from rlyard.system.settings import Settings


class SelfPlayConfig(Settings):
    rounds: int = Field(default=40, ge=1)  # In each, both sides play and then learn.
    games: int = Field(default=96, ge=1)  # For each side, in each round.
    scripted_share: float = Field(default=0.5, ge=0, le=1)  # The other games are against the pool.
    pool_size: int = Field(default=8, ge=1)  # Past policies kept of each side.
    snapshot_every: int = Field(default=5, ge=1)  # Rounds between snapshots, and checkpoints.

    width: int = Field(default=24, ge=1)
    layers: int = Field(default=2, ge=1)  # Each passes messages one link further.
    # The critic also sees red's access and the other side's features. The actor never does.
    # It can then tell a restore that worked from one that didn't.
    informed_critic: bool = False

    epochs: int = Field(default=2, ge=1)
    minibatch: int = Field(default=12, ge=1)  # Games.
    learning_rate: float = Field(default=0.003, gt=0)
    clip: float = Field(default=0.2, gt=0)
    entropy_bonus: float = Field(default=0.02, ge=0)
    # Over this many rounds, the learning rate and the entropy bonus fall to a tenth. With None,
    # they stay constant.
    annealing_rounds: int | None = Field(default=None, ge=1)
    discovery_bonus: float = Field(default=2.0, ge=0)  # Red's reward for first scanning a host.
    discovery_rounds: int = Field(default=30, ge=1)  # The bonus fades out over this many rounds.
    discount: float = Field(default=0.95, ge=0, le=1)
    gae_lambda: float = Field(default=0.7, ge=0, le=1)
    reward_scale: float = Field(default=0.1, gt=0)
