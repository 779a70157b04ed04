"""Indoor temperature from each building's LSTM, for many copies at once."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numba import njit
from numpy.polynomial import Polynomial

from rlyard.tasks.district.schema import District
from rlyard.tasks.district.thermal.lstm import (
    COOLING_DEMAND,
    TEMPERATURE,
    WAVES,
    LSTMAttributes,
    Weights,
    models_of,
)


class TemperatureModel(NamedTuple):
    attributes: LSTMAttributes
    weights: Weights
    recorded: np.ndarray  # (rows, inputs), normalised. Zero for the cooling and the temperature.

    @classmethod
    def of(cls, district: District, name: str) -> TemperatureModel:
        given = models_of(district.buildings[name])["cooling"]["attributes"]
        attributes = LSTMAttributes.parse(given, f"{district.path}, {name}, dynamics")
        weights = district.weights_in(attributes.filename)
        recorded = np.zeros((district.rows, attributes.input_size), np.float32)
        for index, key in enumerate(attributes.input_observation_names):
            if key in (COOLING_DEMAND, TEMPERATURE):
                continue
            if key in WAVES:
                source, period, wave = WAVES[key]
                column = wave(2 * np.pi * district.column(name, source) / period)
            else:
                column = district.column(name, key)
            low, width = attributes.range_of(key)
            recorded[:, index] = (column - low) / width
        return cls(attributes, weights, recorded)

    def packed(self) -> tuple[np.ndarray, ...]:
        """Return the weights as `_advance` takes them.

        The sigmoid gates' weights are halved, since a sigmoid is computed from the tanh of half its
        argument.
        """
        size, layers = self.attributes.hidden_size, range(self.attributes.num_layers)
        halved = np.repeat([0.5, 0.5, 1, 0.5], size)

        def part(kind: str, layer: int) -> np.ndarray:
            return self.weights[f"l_lstm.{kind}_l{layer}"].T * halved

        below = [part("weight_ih", n) if n else np.zeros((size, 4 * size)) for n in layers]
        recurrent = [np.concatenate([below[n], part("weight_hh", n)]) for n in layers]
        biases = [part("bias_ih", n) + part("bias_hh", n) for n in layers]
        output = np.append(self.weights["l_linear.weight"], self.weights["l_linear.bias"])
        return part("weight_ih", 0), np.array(recurrent), np.array(biases), output


class IndoorTemperature:
    """Simulates the buildings' indoor temperatures with their LSTMs.

    Every hour an LSTM runs over its whole window, from the state in which it last ended. An input
    has an hour's weather and cooling, and the temperature of the hour before. Until the window is
    full, the temperature is as recorded.
    """

    def __init__(self, district: District, copies: int) -> None:
        models = [TemperatureModel.of(district, name) for name in district.buildings]
        attributes, self._copies = [each.attributes for each in models], copies
        parts = zip(*(each.packed() for each in models), strict=True)
        first, recurrent, biases, output = (np.array(part, np.float32, order="C") for part in parts)
        self._weights = first, recurrent, biases, output
        self._recorded = np.stack([each.recorded for each in models], axis=1)
        self._measured = district.series(TEMPERATURE)
        names = (COOLING_DEMAND, TEMPERATURE)
        self._ranges = np.array([[each.range_of(name) for name in names] for each in attributes])
        self._places = np.array(
            [[each.input_observation_names.index(name) for name in names] for each in attributes]
        )
        _, self._size, self._layers, self._lookback = attributes[0].shape

    @property
    def is_simulated(self) -> bool:
        return self._hours > self._lookback

    def reset(self, row: int) -> np.ndarray:
        shape, self._hours = (self._copies, len(self._places)), 0
        self._window = np.zeros((*shape, self._lookback, 4 * self._size), np.float32)
        self._state = np.zeros((*shape, 2, (self._layers + 1) * self._size), np.float32)
        self._latest = np.tile(self._measured[row], (self._copies, 1))
        return self._latest

    def step(self, row: int, cooling: np.ndarray) -> np.ndarray:
        """Return the temperature (copies, buildings) after an hour with these kWh of cooling."""
        self._hours += 1
        known = self._recorded[row], self._ranges, self._places, cooling, self._latest
        slot = self._hours % self._lookback
        _advance(*self._weights, *known, self._window, slot, self._state, self.is_simulated)
        if not self.is_simulated:
            self._latest[:] = self._measured[row]
        return self._latest


def _tanh_fraction(terms: int) -> tuple[np.ndarray, np.ndarray]:
    """Return Lambert's continued fraction for tanh(x) / x, as two polynomials in x squared."""
    square, top, bottom = Polynomial([0, 1]), Polynomial([0]), Polynomial([1])
    for odd in range(2 * terms - 1, 1, -2):
        top, bottom = square * bottom, odd * bottom + top
    top, bottom = bottom, bottom + top
    return (top.coef / top.coef[0]).astype(np.float32), (bottom.coef / top.coef[0]).astype("f")


_TOP, _BOTTOM = map(tuple, _tanh_fraction(13))
_SATURATED, _HALF = np.float32(7.5), np.float32(0.5)


@njit(fastmath=True, error_model="numpy", forceinline=True)
def _tanh(x: np.float32) -> np.float32:
    """Return tanh(x) within 1e-6. Unlike the C library's, this can use vector instructions."""
    x = min(max(x, -_SATURATED), _SATURATED)
    s, p, q = x * x, _TOP, _BOTTOM
    top = p[0] + s * (p[1] + s * (p[2] + s * (p[3] + s * (p[4] + s * (p[5] + s * p[6])))))
    bottom = q[0] + s * (q[1] + s * (q[2] + s * (q[3] + s * (q[4] + s * (q[5] + s * q[6])))))
    return x * top / bottom


@njit(cache=True, fastmath=True, error_model="numpy")
def _advance(
    first: np.ndarray,
    recurrent: np.ndarray,
    biases: np.ndarray,
    output: np.ndarray,
    recorded: np.ndarray,
    ranges: np.ndarray,
    places: np.ndarray,
    cooling: np.ndarray,
    temperature: np.ndarray,
    window: np.ndarray,
    slot: int,
    state: np.ndarray,
    predict: bool,
) -> None:
    """Add an hour's inputs to `window`, and with `predict` write the new `temperature`.

    `window` keeps each input's share of the first layer's gates, so that is computed once. `state`
    has the hidden and the cell values of all layers, after one layer's worth of zeros.
    """
    layers, size, lookback = biases.shape[1], biases.shape[2] // 4, window.shape[2]
    gates, inputs = np.empty(4 * size, np.float32), np.empty(recorded.shape[1], np.float32)
    for b in range(len(first)):
        for c in range(len(window)):
            inputs[:] = recorded[b]
            inputs[places[b, 0]] = (cooling[c, b] - ranges[b, 0, 0]) / ranges[b, 0, 1]
            inputs[places[b, 1]] = (temperature[c, b] - ranges[b, 1, 0]) / ranges[b, 1, 1]
            _affine(window[c, b, slot], biases[b, 0], inputs, first[b])
            if not predict:
                continue
            hidden, cell = state[c, b, 0], state[c, b, 1]
            for age in range(1, lookback + 1):
                for layer in range(layers):
                    start, end = (layer + 1) * size, (layer + 2) * size
                    if layer:
                        below = hidden[start - size : end]
                        _affine(gates, biases[b, layer], below, recurrent[b, layer])
                    else:
                        shares = window[c, b, (slot + age) % lookback]
                        _affine(gates, shares, hidden[start:end], recurrent[b, 0, size:])
                    _cell(gates, hidden[start:end], cell[start:end])
            normalised = output[b, size]
            for k in range(size):
                normalised += output[b, k] * hidden[layers * size + k]
            temperature[c, b] = ranges[b, 1, 0] + normalised * ranges[b, 1, 1]


@njit(fastmath=True, error_model="numpy", forceinline=True)
def _affine(result: np.ndarray, bias: np.ndarray, x: np.ndarray, w: np.ndarray) -> None:
    """Set `result` to bias + x @ w, taking four rows of `w` at a time."""
    for j in range(len(result)):
        result[j] = bias[j]
    for block in range(len(x) // 4):
        k = 4 * block
        x0, x1, x2, x3 = x[k], x[k + 1], x[k + 2], x[k + 3]
        for j in range(len(result)):
            result[j] += x0 * w[k, j] + x1 * w[k + 1, j] + x2 * w[k + 2, j] + x3 * w[k + 3, j]
    for k in range(len(x) // 4 * 4, len(x)):
        for j in range(len(result)):
            result[j] += x[k] * w[k, j]


@njit(fastmath=True, error_model="numpy", forceinline=True)
def _cell(gates: np.ndarray, hidden: np.ndarray, cell: np.ndarray) -> None:
    """Update an LSTM's hidden and cell values in place.

    The gates are in torch's order: input, forget, candidate and output.
    """
    for j in range(len(gates)):
        gates[j] = _tanh(gates[j])
    size = len(cell)
    forget, candidate, out = gates[size:], gates[2 * size :], gates[3 * size :]
    for j in range(size):
        cell[j] = _HALF * (cell[j] + forget[j] * cell[j] + candidate[j] + gates[j] * candidate[j])
    for j in range(size):
        hidden[j] = (_HALF + _HALF * out[j]) * _tanh(cell[j])
