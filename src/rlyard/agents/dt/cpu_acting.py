"""Acting on the CPU with a window that never slides, where torch's overhead is most of the work.

It mirrors `DecisionTransformer.step`, and the tests hold the two to the same actions.
"""

from __future__ import annotations

import numpy as np

from rlyard.agents.dt.model import DecisionTransformer

_NORM_EPSILON = np.float32(1e-5)  # That of torch's LayerNorm.


class CPUSteps:
    """Runs the model in NumPy, and remembers the keys and values of `batch` streams."""

    def __init__(self, model: DecisionTransformer, batch: int) -> None:
        config = model.config
        self._weights = {name: each.numpy().T.copy() for name, each in model.state_dict().items()}
        self._heads, self._is_bounded = config.heads, model.action_scale.bounded
        self._average = np.full((config.width, 1), 1 / config.width, np.float32)
        shape = 2, batch, config.heads, 3 * model.horizon, config.width // config.heads
        self._memories = np.empty((config.layers, *shape), np.float32)
        self._future = np.triu(np.full((3, 3), -np.inf, np.float32), 1)

    def step(
        self, timestep: int, returns_to_go: np.ndarray, features: np.ndarray, actions: np.ndarray
    ) -> np.ndarray:
        """Return the next action vectors, (batch, size). `actions` are those of the step before."""
        times = self._weights["embed_timestep.weight"]
        returns = self._standardised("return", returns_to_go[:, None])
        new = [
            self._linear("embed_return", returns) + times[:, timestep],
            self._linear("embed_state", features) + times[:, timestep],
        ]
        if timestep:
            actions = self._standardised("action", actions)
            new.insert(0, self._linear("embed_action", actions) + times[:, timestep - 1])
        tokens = self._norm("input_norm", np.stack(new, 1))  # (batch, new tokens, width)
        for layer in range(len(self._memories)):
            tokens = self._block(layer, tokens, end=3 * timestep + 2)
        prediction = self._linear("predict_action", self._norm("output_norm", tokens[:, -1]))
        return np.tanh(prediction) if self._is_bounded else prediction

    def _block(self, layer: int, tokens: np.ndarray, end: int) -> np.ndarray:
        """Apply one transformer block to the new tokens.

        `end` counts all tokens, these included.
        """
        name, memory, (batch, count, _) = f"blocks.{layer}", self._memories[layer], tokens.shape
        normed = self._norm(f"{name}.attention_norm", tokens)
        pairs = self._linear(f"{name}.key_value", normed).reshape(batch, count, 2, self._heads, -1)
        memory[:, :, :, end - count : end] = pairs.transpose(2, 0, 3, 1, 4)
        keys, values = memory[:, :, :, :end]
        if layer == len(self._memories) - 1:  # Only the state token's output is read.
            tokens, normed, count = tokens[:, -1:], normed[:, -1:], 1

        query = self._linear(f"{name}.query", normed).reshape(batch, count, self._heads, -1)
        scores = (query * query.shape[-1] ** -0.5).swapaxes(1, 2) @ keys.swapaxes(2, 3)
        scores[..., -count:] += self._future[:count, :count]
        attention = np.exp(scores - np.maximum.reduce(scores, -1, keepdims=True))
        attention /= np.add.reduce(attention, -1, keepdims=True)
        attended = (attention @ values).swapaxes(1, 2).reshape(tokens.shape)
        tokens = tokens + self._linear(f"{name}.mix", attended)

        hidden = self._linear(f"{name}.mlp.0", self._norm(f"{name}.mlp_norm", tokens))
        return tokens + self._linear(f"{name}.mlp.2", np.maximum(hidden, 0))

    def _linear(self, name: str, inputs: np.ndarray) -> np.ndarray:
        outputs = inputs.reshape(-1, inputs.shape[-1]) @ self._weights[f"{name}.weight"]
        outputs += self._weights[f"{name}.bias"]
        return outputs.reshape(*inputs.shape[:-1], -1)

    def _norm(self, name: str, values: np.ndarray) -> np.ndarray:
        rows = values.reshape(-1, values.shape[-1])
        rows = rows - rows @ self._average
        rows /= np.sqrt(np.square(rows) @ self._average + _NORM_EPSILON)
        rows *= self._weights[f"{name}.weight"]
        rows += self._weights[f"{name}.bias"]
        return rows.reshape(values.shape)

    def _standardised(self, name: str, values: np.ndarray) -> np.ndarray:
        centred = values - self._weights[f"standardise_{name}.mean"]
        return centred / self._weights[f"standardise_{name}.deviation"]
