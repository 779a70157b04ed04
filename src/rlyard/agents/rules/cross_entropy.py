"""The cross-entropy method (Rubinstein 1999), which tunes the hourly rule and the thermostat.

A rule's score is full of kinks and flats (an empty battery ignores its action), which stall methods
that follow a gradient.
"""

from __future__ import annotations

import numpy as np
from pydantic import Field

from rlyard.learning.trainer import Trainer
from rlyard.system.settings import Seed, Settings


class SearchConfig(Settings):
    generations: int = Field(default=60, ge=1)
    population: int = Field(default=40, ge=4)
    seed: Seed = 0


class CrossEntropySearch(Trainer):
    """Keeps a Gaussian over a rule's settings. A subclass's `step` moves it towards the elite."""

    unit = "generation"

    def __init__(
        self,
        config: SearchConfig,
        rng: np.random.Generator,
        mean: np.ndarray,
        deviation: np.ndarray,
    ) -> None:
        super().__init__()
        self.total, self.population, self.rng = config.generations, config.population, rng
        self.mean, self.deviation = mean, deviation

    def draw_candidates(self) -> np.ndarray:
        """Return one generation's settings, as (population, settings)."""
        noise = self.rng.standard_normal((self.population, len(self.mean)))
        return self.mean + self.deviation * noise

    def fit_elite(self, candidates: np.ndarray, costs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the mean and the spread of the fifth of the candidates with the lowest costs."""
        elite = candidates[np.argsort(costs, kind="stable")[: max(2, self.population // 5)]]
        # Spread is measured from the old mean, so that it stays wide while the mean still moves.
        return elite.mean(axis=0), np.sqrt(np.mean((elite - self.mean) ** 2, axis=0))
