"""One role's perceptrons, and the TF-Agents PPO agent that trains them."""

from __future__ import annotations

import math
from statistics import fmean
from typing import Any

import numpy as np
import tensorflow as tf
import tensorflow_probability as tfp
import tf_keras as keras
from tf_agents.agents import PPOClipAgent
from tf_agents.networks import Network
from tf_agents.specs import BoundedTensorSpec
from tf_agents.trajectories import StepType, Trajectory, time_step_spec

from rlyard.agents.marl.config import TeamConfig
from rlyard.agents.marl.progress import FEATURE_LIMIT, Moments
from rlyard.agents.marl.sampling import FORBIDDEN, Rows
from rlyard.tasks.teams import Role


def actor_inputs(observations: np.ndarray, masks: np.ndarray) -> dict[str, np.ndarray]:
    """Return the actor's inputs with the mask inside, where TF-Agents' networks can read it."""
    own = {"action_mask": masks.astype(np.float32)} if masks.shape[-1] else {}
    return {"observation": observations} | own


class _Perceptron(Network):
    def __init__(self, spec: Any, outputs: int, config: TeamConfig, name: str) -> None:
        super().__init__(input_tensor_spec=spec, name=name)
        self._stack = [keras.layers.Dense(config.width, "relu") for _ in range(config.layers)]
        self._head = keras.layers.Dense(outputs, kernel_initializer="zeros")

    @property
    def dense_layers(self) -> list[Any]:
        return [*self._stack, self._head]

    def outputs_for(self, values: tf.Tensor) -> tf.Tensor:
        for layer in self._stack:
            values = layer(values)
        return self._head(values)


class _Actor(_Perceptron):
    def __init__(self, spec: Any, role: Role, config: TeamConfig) -> None:
        size = len(role.action_bounds)
        super().__init__(spec, role.choices or size, config, "actor")
        self.mean = tf.Variable(tf.zeros(role.observation_size), trainable=False)
        self.deviation = tf.Variable(tf.ones(role.observation_size), trainable=False)
        start = math.log(config.initial_deviation)
        self._log_deviation = None if role.choices else tf.Variable(tf.fill([size], start))

    def parameters_for(self, features: tf.Tensor, masks: tf.Tensor | None) -> tf.Tensor:
        centre = self.outputs_for(features)
        if self._log_deviation is None:
            return tf.where(tf.cast(masks, tf.bool), centre, FORBIDDEN)
        return tf.concat([centre, self._log_deviation + tf.zeros_like(centre)], -1)

    def call(self, observation: Any, step_type: Any = (), network_state: Any = ()) -> Any:
        features = (observation["observation"] - self.mean) / self.deviation
        features = tf.clip_by_value(features, -FEATURE_LIMIT, FEATURE_LIMIT)
        parameters = self.parameters_for(features, observation.get("action_mask"))
        if self._log_deviation is None:
            return tfp.distributions.Categorical(parameters, dtype=tf.int32), network_state
        mean, log_deviation = tf.split(parameters, 2, axis=-1)
        return tfp.distributions.MultivariateNormalDiag(mean, tf.exp(log_deviation)), network_state


class _Critic(_Perceptron):
    def call(self, observation: Any, step_type: Any = (), network_state: Any = ()) -> Any:
        return self.outputs_for(observation["state"])[..., 0], network_state


class RoleLearner:
    """This implements the sampler's `Networks`, and trains on rows that come with advantages."""

    def __init__(self, role: Role, state_size: int, config: TeamConfig) -> None:
        self.role, self.config = role, config
        example = actor_inputs(np.zeros(role.observation_size), np.zeros(role.choices))
        seen = {key: tf.TensorSpec(each.shape, name=key) for key, each in example.items()}
        known = seen | {"state": tf.TensorSpec([state_size], name="state")}
        action = BoundedTensorSpec([len(role.action_bounds)], tf.float32, -1, 1, "action")
        if role.choices:
            action = BoundedTensorSpec((), tf.int32, 0, role.choices - 1, "action")
        self.actor, self.actor_specs = _Actor(seen, role, config), (time_step_spec(seen), action)
        critic = _Critic(known, 1, config, "critic")
        self._rate = tf.Variable(config.learning_rate, trainable=False)
        self.agent = PPOClipAgent(
            time_step_spec(known),
            action,
            optimizer=keras.optimizers.legacy.Adam(lambda: self._rate),
            actor_net=self.actor,
            value_net=critic,
            importance_ratio_clipping=config.clip,
            entropy_regularization=config.entropy_bonus,
            num_epochs=1,
            normalize_rewards=False,
            normalize_observations=False,
            gradient_clipping=1.0,
            compute_value_and_advantage_in_train=False,
            update_normalizers_in_train=False,
            train_step_counter=tf.Variable(0, dtype=tf.int64),
        )
        self.agent.initialize()
        # The signature allows any number of rows, which varies where agents come and go.
        rows = tf.nest.map_structure(
            lambda spec: tf.TensorSpec([1, None, *spec.shape], spec.dtype),
            self.agent.training_data_spec,
        )
        self._train = tf.function(
            lambda part: self.agent.train(part), input_signature=[rows], autograph=False
        )
        self._parameters = tf.function(self.actor.parameters_for, autograph=False)
        self._values = tf.function(critic.outputs_for, autograph=False)
        self.rescale(Moments(role.observation_size), Moments(1))

    def rescale(self, observations: Moments, returns: Moments) -> None:
        self._scale = observations.mean.astype("float32"), observations.deviation.astype("float32")
        self._returns = float(returns.mean[0]), float(returns.deviation[0])
        self.actor.mean.assign(self._scale[0])
        self.actor.deviation.assign(self._scale[1])

    def features(self, observations: np.ndarray) -> np.ndarray:
        return ((observations - self._scale[0]) / self._scale[1]).clip(
            -FEATURE_LIMIT, FEATURE_LIMIT
        )

    def distribution(self, features: np.ndarray, masks: np.ndarray) -> np.ndarray:
        return self._parameters(features, masks).numpy()

    def values(self, states: np.ndarray) -> np.ndarray:
        return self._returns[0] + self._returns[1] * self._values(states).numpy()[..., 0]

    def learn(self, rows: Rows, rate: float, rng: np.random.Generator) -> dict[str, float]:
        self._rate.assign(rate)
        if self.role.choices:
            played, actions = {"logits": rows.distributions}, rows.actions.astype(np.int32)
            entropy = tfp.distributions.Categorical(**played).entropy()
        else:
            mean, log_deviation = np.split(rows.distributions, 2, axis=-1)
            played, actions = {"loc": mean, "scale_diag": np.exp(log_deviation)}, rows.actions
            entropy = tfp.distributions.MultivariateNormalDiag(**played).entropy()
        info = {"dist_params": played, "return": rows.returns, "advantage": rows.advantages}
        info["value_prediction"] = rows.returns  # Read only by value clipping, which is off.
        seen = actor_inputs(rows.observations, rows.masks) | {"state": rows.states}
        kinds, unread = np.full(len(actions), StepType.MID), np.ones(len(actions), np.float32)
        whole, losses = Trajectory(kinds, seen, actions, info, kinds, unread, unread), []
        for _ in range(self.config.epochs):
            order = rng.permutation(len(actions))
            for chosen in np.array_split(order, min(self.config.minibatches, len(order))):
                part = tf.nest.map_structure(lambda each: each[None, chosen], whole)  # noqa: B023
                losses.append(self._train(part).extra)
        return mean_losses(losses) | {"entropy": float(tf.reduce_mean(entropy))}


def mean_losses(losses: list[Any]) -> dict[str, float]:
    return {
        "policy_loss": fmean(float(each.policy_gradient_loss) for each in losses),
        "value_loss": fmean(float(each.value_estimation_loss) for each in losses),
    }
