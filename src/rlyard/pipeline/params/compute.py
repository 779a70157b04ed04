"""The `compute` block of params.yaml. Every stage reads it, so it is not in the large schema."""

from __future__ import annotations

from typing import Literal

from pydantic import Field

from rlyard.system.settings import Settings


class Compute(Settings):
    device: Literal["auto", "cpu", "cuda"] = "auto"
    threads: int = Field(default=1, ge=1, le=1024)
    deterministic: bool = True
    stage_timeout: float | None = Field(default=None, gt=0)  # Seconds.
