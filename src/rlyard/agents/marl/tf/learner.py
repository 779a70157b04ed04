"""One side of the game as a TF-Agents PPO agent, with a pool of its past selves."""

from __future__ import annotations

from typing import Any

import numpy as np
import tensorflow as tf
import tf_keras as keras
from tf_agents.agents import PPOClipAgent
from tf_agents.policies import ActorPolicy
from tf_agents.specs import BoundedTensorSpec
from tf_agents.trajectories import StepType, Trajectory, time_step_spec
from tf_agents.utils.value_ops import generalized_advantage_estimation

from rlyard.agents.marl.tf.config import SelfPlayConfig
from rlyard.agents.marl.tf.networks import HIDDEN_FEATURES, GraphActor, GraphCritic
from rlyard.agents.marl.tf.players import as_observation, as_player, sample
from rlyard.agents.marl.tf.role_learner import mean_losses
from rlyard.tasks.netdefence.game import ROOT, Games, View
from rlyard.tasks.netdefence.players import Player, turns


class _Agent(PPOClipAgent):
    def __init__(self, *specs: Any, learning_rate: float, **settings: Any) -> None:
        share = tf.Variable(1.0, trainable=False)
        optimizer = keras.optimizers.legacy.Adam(lambda: learning_rate * share)
        super().__init__(*specs, optimizer=optimizer, **settings)
        self.share = share  # This scales the learning rate and the entropy bonus.

    def entropy_regularization_loss(self, *arguments: Any, **options: Any) -> tf.Tensor:
        return self.share * super().entropy_regularization_loss(*arguments, **options)

    def compute_advantages(
        self, rewards: tf.Tensor, returns: tf.Tensor, discounts: tf.Tensor, value_preds: tf.Tensor
    ) -> tf.Tensor:
        """Return the advantages. TF-Agents 0.19's own method bootstraps from the wrong state."""
        values, final = value_preds[:, :-1], value_preds[:, -1]
        return generalized_advantage_estimation(
            values, final, discounts, rewards, self._lambda, time_major=False
        )


def _hidden_state(games: Games) -> np.ndarray:
    """Return what one side or the other can't see, as (games, hosts, features)."""
    reach = games.masks["red"][:, : games.hosts]
    red = games.held, games.access == ROOT, games.scans > 0, reach
    return np.stack([*red, games.values, games.alerts, games.vulnerabilities], -1, dtype=np.float32)


class SideLearner:
    def __init__(self, side: str, games: Games, config: SelfPlayConfig) -> None:
        self.side, self.games, self.config = side, games, config
        example = as_observation(games.view(side))
        seen = {key: tf.TensorSpec(each.shape[1:], name=key) for key, each in example.items()}
        self.actions = example["action_mask"].shape[1]
        specs = time_step_spec(seen), BoundedTensorSpec((), tf.int32, 0, self.actions - 1, "action")
        self.actor, self._past = GraphActor(seen, config), GraphActor(seen, config)
        self._past.create_variables()
        known = dict(seen)
        if config.informed_critic:
            known["hidden"] = tf.TensorSpec((games.hosts, HIDDEN_FEATURES), name="hidden")
        self.agent = _Agent(
            time_step_spec(known),
            specs[1],
            learning_rate=config.learning_rate,
            actor_net=self.actor,
            value_net=GraphCritic(known, config),
            importance_ratio_clipping=config.clip,
            entropy_regularization=config.entropy_bonus,
            discount_factor=config.discount,
            lambda_value=config.gae_lambda,
            use_gae=True,
            use_td_lambda_return=True,
            num_epochs=1,
            normalize_rewards=False,
            normalize_observations=False,
            gradient_clipping=1.0,
            train_step_counter=tf.Variable(0, dtype=tf.int64),
        )
        self.agent.initialize()
        self.policy = ActorPolicy(*specs, self.actor, clip=False)
        self.pool = [tf.Variable([each] * config.pool_size) for each in self.actor.get_weights()]
        self.snapshots = tf.Variable(0)
        self._train = tf.function(self.agent.train, autograph=False)  # As TF-Agents itself does.
        self._logits = tf.function(lambda each: self.actor(each)[0].logits, autograph=False)
        self.player = as_player(self._logits)
        self._past_player = as_player(
            tf.function(lambda each: self._past(each)[0].logits, autograph=False)
        )

    def take_snapshot(self) -> None:
        """Add the present policy to the pool. Once that is full, it replaces the oldest."""
        place = int(self.snapshots) % self.config.pool_size
        for kept, now in zip(self.pool, self.actor.weights, strict=True):
            kept[place].assign(now)
        self.snapshots.assign_add(1)

    def draw_opponent(self, rng: np.random.Generator) -> Player:
        """Return the present policy half of the time, and otherwise one of the snapshots."""
        kept = min(int(self.snapshots), self.config.pool_size)
        if not kept or rng.random() < 0.5:
            return self.player
        place = int(rng.integers(kept))
        self._past.set_weights([each[place].numpy() for each in self.pool])
        return self._past_player

    def play(self, opponent: Player, seed: int, bonus: float = 0) -> tuple[Trajectory, np.ndarray]:
        """Play the games. Return a trajectory with final observations, and the true returns.

        Red gets `bonus` for its first scan of each host.
        """
        steps = []

        def recording(view: View, rng: np.random.Generator) -> np.ndarray:
            observation = as_observation(view)
            logits = self._logits(observation).numpy()
            if self.config.informed_critic:
                observation["hidden"] = _hidden_state(self.games)
            steps.append((observation, logits, sample(logits, rng)))
            return steps[-1][2]

        red, blue = (recording, opponent) if self.side == "red" else (opponent, recording)
        sign = 1 if self.side == "red" else -1
        rewards = [sign * turn.red_rewards for turn in turns(self.games, red, blue, seed)]
        recording(self.games.view(self.side), np.random.default_rng(seed))
        observation, logits, action = tf.nest.map_structure(lambda *x: np.stack(x, 1), *steps)
        reward = np.stack([*rewards, 0 * rewards[0]], axis=1).astype(np.float32)
        returns = reward.sum(axis=1)
        if self.side == "red":
            scanned = np.count_nonzero(observation["node_features"][..., 1], axis=-1)
            reward[:, :-1] += bonus * np.diff(scanned)
        # The time limit is no true end, and PPO would stop bootstrapping at a step marked LAST.
        # With one game a row, nothing can leak from one game into the next.
        kinds, info = np.full(action.shape, StepType.MID), {"dist_params": {"logits": logits}}
        scaled = self.config.reward_scale * reward
        trajectory = Trajectory(
            kinds, observation, action, info, kinds, scaled, np.ones_like(reward)
        )
        return trajectory, returns

    def learn(self, trajectory: Trajectory, rng: np.random.Generator) -> dict[str, float]:
        config, losses = self.config, []
        for _ in range(config.epochs):
            order = rng.permutation(len(trajectory.action))
            for rows in np.array_split(order, max(len(order) // config.minibatch, 1)):
                part = tf.nest.map_structure(lambda each: each[rows], trajectory)  # noqa: B023
                losses.append(self._train(part).extra)
        logits = trajectory.policy_info["dist_params"]["logits"]
        entropy = tf.nn.softmax_cross_entropy_with_logits(tf.nn.softmax(logits), logits)
        metrics = mean_losses(losses) | {"entropy": float(tf.reduce_mean(entropy))}
        if not np.isfinite(list(metrics.values())).all():
            raise FloatingPointError(f"{self.side} diverged. Lower the learning rate.")
        return metrics
