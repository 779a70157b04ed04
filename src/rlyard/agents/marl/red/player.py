"""The learned red's actor in NumPy, so that it can meet a defender that TensorFlow can't load."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from rlyard.agents.marl.sampling import FORBIDDEN


class RedPlayer:
    """This samples its moves, as a player of self-play does.

    `weights` has `N.kernel` and `N.bias` for each layer of a perceptron with ReLUs.
    """

    def __init__(self, weights: Mapping[str, np.ndarray], rng: np.random.Generator) -> None:
        layers = range(len(weights) // 2)
        self._layers = [(weights[f"{n}.kernel"], weights[f"{n}.bias"]) for n in layers]
        self._rng = rng

    def logits(self, observations: np.ndarray, masks: np.ndarray) -> np.ndarray:
        *hidden, (last_kernel, last_bias) = self._layers
        for kernel, bias in hidden:
            observations = np.maximum(observations @ kernel + bias, 0)
        return np.where(masks, observations @ last_kernel + last_bias, np.float32(FORBIDDEN))

    def draw(self, logits: np.ndarray) -> np.ndarray:
        totals = np.exp(logits - logits.max(axis=1, keepdims=True)).cumsum(axis=1, dtype=float)
        return (totals <= self._rng.random((len(totals), 1)) * totals[:, -1:]).sum(axis=1)

    def __call__(self, observations: np.ndarray, masks: np.ndarray) -> np.ndarray:
        return self.draw(self.logits(observations, masks))
