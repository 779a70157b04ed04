"""One step of the network on the CPU, where torch's overhead would be most of the work.

It mirrors `Network.encode` and `Network.head`, and the tests hold the two to the same actions.
"""

from __future__ import annotations

import numpy as np

from rlyard.agents.apg.district import compiled_history
from rlyard.agents.apg.district.network import Network


class CPUNetwork:
    """A NumPy view of the network, which shares its memory and so follows it during training."""

    def __init__(self, network: Network) -> None:
        self._values = {name: each.numpy().T for name, each in network.state_dict().items()}
        self._recency = network.history.recency.numpy()

    def decide(
        self,
        past: np.ndarray,
        charge: np.ndarray,
        net: np.ndarray,
        hour: np.ndarray,
        capacity: np.ndarray,
    ) -> np.ndarray:
        """Return the kWh to draw, as `policy.decide` does, from float32 arrays."""
        layer, same = self._layer, slice(past.shape[1])
        unit = np.maximum(_mean(capacity), np.float32(1e-6)) / 6
        price, carbon = _mean(past[2])[:, 0], _mean(past[3])[:, 0]
        known = hour[same, :1].copy(), capacity[same], unit[same], self._recency
        (own,), (shared,) = compiled_history.features(past[0], past[1], price, carbon, *known)
        own, shared = self._standardised("own", own), self._standardised("shared", shared)
        smallness = np.full((len(shared), 1), 6 / own.shape[1] ** 0.5 - 2.5, np.float32)
        shared = np.concatenate([shared, smallness], -1)[:, None]
        hidden = np.maximum(layer("read_own", own) + layer("read_shared", shared), 0)
        hidden += np.maximum(layer("mix_own", hidden) + layer("mix_district", _mean(hidden)), 0)
        codes = layer("to_head", hidden)[..., :-1] + layer("district_to_head", _mean(hidden))

        state = np.empty((*charge.shape, 4), np.float32)
        state[..., 0], state[..., 1] = 4 * charge, net / unit
        state[..., 2:] = 2 * _mean(state[..., :2])
        hidden = _silu(codes + layer("read_state", state))
        hidden = _silu(layer("head_own", hidden) + layer("head_district", _mean(hidden)))
        return unit * layer("output", hidden)[..., 0]

    def _layer(self, name: str, inputs: np.ndarray) -> np.ndarray:
        outputs, bias = inputs @ self._values[f"{name}.weight"], self._values.get(f"{name}.bias")
        return outputs if bias is None else outputs + bias

    def _standardised(self, name: str, values: np.ndarray) -> np.ndarray:
        values = values - self._values[f"standardise_{name}.mean"]
        values /= self._values[f"standardise_{name}.deviation"]
        return np.minimum(np.maximum(values, -8), 8)


def _mean(values: np.ndarray) -> np.ndarray:
    """Return the mean over the buildings, in a third of the time of `mean`."""
    return np.add.reduce(values, 1, keepdims=True) / values.shape[1]


def _silu(values: np.ndarray) -> np.ndarray:
    half = values / 2
    return half + half * np.tanh(half)
