"""An ensemble that predicts a step: Gaussian changes of state, the reward, and the episode's end.

It is a dict of arrays, which `fitting` makes. Playing it needs only NumPy.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from scipy.special import expit

LOG_DEVIATIONS = (-6.0, 1.0)  # The range of the predicted noise, in standardised units.
_MARGIN = 0.05  # How far a state may leave the logs' range, as a share of that range.


class Prediction(NamedTuple):
    """A prediction holds each member's outputs. Every array has shape (members, batch, ...)."""

    next_states: np.ndarray
    deviations: np.ndarray
    rewards: np.ndarray  # If the episode goes on.
    last_rewards: np.ndarray  # If it ends.


class Model:
    def __init__(self, arrays: Mapping[str, np.ndarray], members: slice) -> None:
        self._arrays = arrays
        self._networks = {
            network: [
                arrays[f"{network}.{index}"][members]
                for index in range(sum(name.startswith(f"{network}.") for name in arrays))
            ]
            for network in ("dynamics", "termination")
        }
        self.members = len(self._networks["dynamics"][0])
        self.state_scale = arrays["input_scale"][: len(arrays["lowest"])]
        margin = _MARGIN * (arrays["highest"] - arrays["lowest"]) * ~arrays["is_whole"]
        self._range = arrays["lowest"] - margin, arrays["highest"] + margin

    def _run(self, network: str, values: np.ndarray) -> np.ndarray:
        layers = self._networks[network]
        for index in range(0, len(layers), 2):
            values = values * (0.5 + 0.5 * np.tanh(values / 2)) if index else values  # SiLU.
            values = values @ layers[index] + layers[index + 1]
        return values

    def inputs(self, states: np.ndarray, actions: np.ndarray) -> np.ndarray:
        known = np.concatenate([states, actions], axis=-1)
        return (known - self._arrays["input_mean"]) / self._arrays["input_scale"]

    def predict(self, states: np.ndarray, actions: np.ndarray) -> Prediction:
        """Predict one step with every member.

        The inputs have shape (members, batch, size), or (batch, size) if the members share them.
        """
        arrays, size = self._arrays, states.shape[-1]
        outputs = self._run("dynamics", self.inputs(states, actions))
        means = outputs[..., : size + 2] * arrays["output_scale"] + arrays["output_mean"]
        low, high = LOG_DEVIATIONS
        deviations = np.exp(low + (high - low) * expit(outputs[..., size + 2 : -2]))
        rewards = means[..., size:].clip(*arrays["reward_limits"])
        return Prediction(
            states + means[..., :size],
            deviations * arrays["output_scale"][:size],
            rewards[..., 0],
            rewards[..., 1],
        )

    def plausible(self, states: np.ndarray) -> np.ndarray:
        """Clip states to near the logs' range, and round the integer and few-valued columns."""
        states, few, values = (
            states.clip(*self._range),
            self._arrays["few_valued"],
            self._arrays["values"],
        )
        nearest = np.abs(states[..., few, None] - values).argmin(axis=-1)
        states[..., few] = values[np.arange(len(few)), nearest]
        return np.where(self._arrays["is_whole"], states.round(), states)

    def end_chances(self, actions: np.ndarray, next_states: np.ndarray) -> np.ndarray:
        both_ways = np.concatenate([-next_states, next_states], axis=-1)
        is_beyond = (both_ways > self._arrays["end_limits"]).any(axis=-1)
        if not self._networks["termination"]:
            return np.broadcast_to(is_beyond, (self.members, is_beyond.shape[1])).astype(float)
        logits = self._run("termination", self.inputs(next_states, actions))[..., 0]
        return np.where(is_beyond, 1.0, expit(logits))

    def disagreement(self, states: np.ndarray, actions: np.ndarray) -> np.ndarray:
        """Return how far the members' predictions differ: (batch,) for inputs of (batch, size)."""
        size = states.shape[-1]
        means = self._run("dynamics", self.inputs(states, actions)[None])[..., : size + 1]
        return np.sqrt(means.var(axis=0).mean(axis=-1))
