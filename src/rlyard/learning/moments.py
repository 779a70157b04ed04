"""Running statistics for normalising. NumPy alone, so TensorFlow's learners use them too."""

from __future__ import annotations

import numpy as np


class Moments:
    """A running mean and deviation for each column."""

    def __init__(self, size: int) -> None:
        self.count, self.mean, self.variance = 0.0, np.zeros(size), np.ones(size)

    def add(self, values: np.ndarray, memory: float = 1.0) -> None:
        if not len(values):
            return
        self.count = memory * self.count + len(values)
        share, gap = len(values) / self.count, values.mean(axis=0, dtype=float) - self.mean
        within = (1 - share) * self.variance + share * values.var(axis=0, dtype=float)
        self.mean, self.variance = self.mean + share * gap, within + share * (1 - share) * gap**2

    @property
    def deviation(self) -> np.ndarray:
        """Return the standard deviation, or 1 for a constant column, which is then only centred."""
        return np.where(self.variance > 1e-12, np.sqrt(self.variance), 1.0)
