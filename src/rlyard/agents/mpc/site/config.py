"""The settings of the site's MPC."""

from __future__ import annotations

from pydantic import Field

from rlyard.system.settings import Settings


class SiteMPCConfig(Settings):
    horizon: int = Field(default=24, ge=2, le=24)  # Hours in a plan.
    scenarios: int = Field(default=32, ge=1, le=365)
