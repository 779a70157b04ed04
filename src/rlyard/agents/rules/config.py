"""The settings of the search for the hourly rule."""

from __future__ import annotations

from pydantic import Field

from rlyard.system.settings import Seed, Settings


class HourlyRuleConfig(Settings):
    generations: int = Field(default=60, ge=1)
    population: int = Field(default=40, ge=4)
    seed: Seed = 0
