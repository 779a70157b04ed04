"""Graph networks. Every host shares their weights, so they suit any topology."""

from __future__ import annotations

from typing import Any

import tensorflow as tf
import tensorflow_probability as tfp
import tf_keras as keras
from tf_agents.networks import Network

from rlyard.agents.marl.sampling import FORBIDDEN
from rlyard.agents.marl.tf.config import SelfPlayConfig

HIDDEN_FEATURES = 7  # For each host, in what an informed critic gets.


class _GraphNetwork(Network):
    def __init__(self, observation_spec: Any, config: SelfPlayConfig, name: str) -> None:
        super().__init__(input_tensor_spec=observation_spec, name=name)
        self._hosts = observation_spec["node_features"].shape[0]
        self._moves = observation_spec["action_mask"].shape[0] // self._hosts
        self._informed = "hidden" in observation_spec
        self._embed = keras.layers.Dense(config.width, "relu")
        self._local = [keras.layers.Dense(config.width) for _ in range(config.layers)]
        self._overall = [keras.layers.Dense(config.width) for _ in range(config.layers)]

    def _encode(self, observation: dict[str, tf.Tensor]) -> tf.Tensor:
        """Return (batch, hosts, width), with the observation's outer axes flattened."""
        hosts = self._hosts
        matrix = tf.reshape(observation["adjacency_matrix"], (-1, hosts, hosts))
        links = matrix * (1 - tf.eye(hosts))
        degrees = tf.reduce_sum(links, -1, keepdims=True)
        masks = tf.reshape(observation["action_mask"], (-1, self._moves, hosts))
        inputs = [
            tf.reshape(observation["node_features"], (-1, hosts, 2)),
            tf.linalg.diag_part(matrix)[..., None],
            tf.linalg.matrix_transpose(masks),
            1 / (1 + degrees),
        ]
        if self._informed:
            inputs.append(tf.reshape(observation["hidden"], (-1, hosts, HIDDEN_FEATURES)))
        nodes = self._embed(2 * tf.concat(inputs, -1) - 0.5)
        averaging = links / tf.maximum(degrees, 1)
        for local, overall in zip(self._local, self._overall, strict=True):
            around = local(tf.concat([nodes, averaging @ nodes], -1))
            nodes += tf.nn.relu(around + overall(_pooled(nodes))[:, None])
        return nodes


def _pooled(nodes: tf.Tensor) -> tf.Tensor:
    return tf.concat([tf.reduce_mean(nodes, 1), tf.reduce_max(nodes, 1)], -1)


class GraphActor(_GraphNetwork):
    """This actor gives a logit for each move on each host."""

    def __init__(self, observation_spec: Any, config: SelfPlayConfig) -> None:
        super().__init__(observation_spec, config, "actor")
        self._head = keras.layers.Dense(self._moves, kernel_initializer="zeros")

    def call(self, observation: Any, step_type: Any = (), network_state: Any = ()) -> Any:
        mask = observation["action_mask"]
        logits = tf.linalg.matrix_transpose(self._head(self._encode(observation)))
        logits = tf.where(mask > 0, tf.reshape(logits, tf.shape(mask)), FORBIDDEN)
        return tfp.distributions.Categorical(logits, dtype=tf.int32), network_state


class GraphCritic(_GraphNetwork):
    def __init__(self, observation_spec: Any, config: SelfPlayConfig) -> None:
        super().__init__(observation_spec, config, "critic")
        self._hidden = keras.layers.Dense(config.width, "relu")
        self._head = keras.layers.Dense(1, kernel_initializer="zeros")

    def call(self, observation: Any, step_type: Any = (), network_state: Any = ()) -> Any:
        values = self._head(self._hidden(_pooled(self._encode(observation))))
        return tf.reshape(values, tf.shape(observation["action_mask"])[:-1]), network_state
