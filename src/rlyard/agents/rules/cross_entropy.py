"""The cross-entropy method (Rubinstein 1999), which tunes the hourly rule and the thermostat."""

from __future__ import annotations

from pydantic import Field

from rlyard.system.settings import Seed, Settings


class SearchConfig(Settings):
    generations: int = Field(default=60, ge=1)
    population: int = Field(default=40, ge=4)
    seed: Seed = 0
