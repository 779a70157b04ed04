"""The Decision Transformer's settings. The defaults are the paper's for its Gym tasks."""

from __future__ import annotations

from typing import Annotated, Self

from pydantic import Field, model_validator

from rlyard.system.settings import Settings

Share = Annotated[float, Field(ge=0, le=1)]


class DecisionTransformerConfig(Settings):
    context: int = Field(20, ge=1)
    horizon: int | None = Field(None, ge=1)  # None: the longest episode in the data.
    observations: tuple[str, ...] | None = Field(None, min_length=1)  # None: all of them.
    width: int = Field(128, ge=1)
    layers: int = Field(3, ge=1)
    heads: int = Field(1, ge=1)
    dropout: float = Field(0.1, ge=0, lt=1)

    updates: int = Field(100_000, ge=1)
    batch_size: int = Field(64, ge=1)
    best_episode_weight: float = Field(1.0, ge=1, le=1e6)  # The worst episode's weight is 1.
    learning_rate: float = Field(1e-4, gt=0, le=1)
    warmup_updates: int = Field(10_000, ge=0)
    final_learning_rate_share: float = Field(1.0, ge=0, le=1)
    betas: tuple[Share, Share] = (0.9, 0.999)
    weight_decay: float = Field(1e-4, ge=0)
    gradient_clip: float | None = Field(0.25, gt=0)

    log_every: int = Field(100, ge=1)
    evaluate_every: int = Field(10_000, ge=1)
    keep_best: bool = False  # Validate in full each time, and keep the best model and target.
    target_return: float | None = None  # None: the best of the quantiles below, on validation.
    target_quantiles: tuple[Share, ...] = Field((0.1, 0.3, 0.5, 0.7, 0.9, 1.0), min_length=1)

    @model_validator(mode="after")
    def _heads_share_the_width(self) -> Self:
        if self.width % self.heads:
            raise ValueError(f"width ({self.width}) must be a multiple of heads ({self.heads})")
        return self
