"""The script that updates a learned red with TF-Agents' PPO, as `red.training` asks it to.

The defender may need torch, so the games are played in the core environment. They arrive in files.
"""

from __future__ import annotations

import json
import os
import sys
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
import tf_keras as keras

from rlyard.agents.marl.config import TeamConfig
from rlyard.agents.marl.red.config import RedConfig
from rlyard.agents.marl.rows import Rows
from rlyard.agents.marl.sampling import advantages
from rlyard.agents.marl.tf.checkpoints import manager, newest_whole
from rlyard.agents.marl.tf.devices import prepare_device, without_notices
from rlyard.agents.marl.tf.role_learner import RoleLearner
from rlyard.learning.moments import Moments
from rlyard.system.errors import UserError
from rlyard.system.files import check_version
from rlyard.system.memory import make_full_collections_rarer
from rlyard.system.seeding import stream, stream_seed
from rlyard.tasks.teams import Role

FORMAT_VERSION = 1
_RETURN_MEMORY = 0.8  # Returns grow as red learns, so older rounds count for less.


class RedLearner:
    def open(
        self,
        folder: str,
        sizes: list[int],
        config: dict[str, Any],
        seed: int,
        device: str,
        deterministic: bool,
    ) -> list[Any]:
        """Build the agent, resume from any checkpoint, and return the validations up to that."""
        prepare_device(device, deterministic)
        keras.utils.set_random_seed(stream_seed(seed, "red's model"))
        own, (observed, choices, hidden) = RedConfig(**config), sizes
        shared = own.model_dump(include=set(TeamConfig.model_fields))
        self._config, self._seed = TeamConfig(iterations=own.rounds, **shared), seed
        role = Role(agents=("red",), observation_size=observed, choices=choices)
        self._learner = RoleLearner(role, observed + hidden, self._config)
        self._returns, self._notes = Moments(1), tf.Variable("")
        checkpoint = tf.train.Checkpoint(notes=self._notes, agent=self._learner.agent)
        self._checkpoints = manager(checkpoint, Path(folder))
        if not (latest := newest_whole(self._checkpoints)):
            return []
        checkpoint.restore(latest).expect_partial()  # Adam's variables are restored later.
        notes = json.loads(self._notes.numpy())
        check_version(notes, FORMAT_VERSION, Path(folder))
        returns = self._returns
        returns.count, returns.mean[0], returns.variance[0] = notes["returns"]
        return list(notes["validations"])

    def write_actor(self, file: str) -> None:
        layers = self._learner.actor.dense_layers
        weights = {f"{n}.kernel": layer.kernel.numpy() for n, layer in enumerate(layers)}
        np.savez(
            file, **weights, **{f"{n}.bias": each.bias.numpy() for n, each in enumerate(layers)}
        )

    def learn(self, file: str, number: int) -> dict[str, float]:
        """Learn from one round's games. They truly end, since red counts its steps."""
        config, learner, returns = self._config, self._learner, self._returns
        with np.load(file) as arrays:
            games = dict(arrays)  # (time, games, ...)
        seen, rewards = games["observations"], games["costs"].astype(np.float32)
        states = np.concatenate([seen, games["hidden"]], axis=-1)
        learner.rescale(Moments(seen.shape[-1]), returns)  # The observations need no scaling.
        values = learner.values(states)
        ahead = np.concatenate([values[1:], np.zeros_like(values[:1])])
        errors, goes_on = rewards + config.discount * ahead - values, np.ones(rewards.shape, bool)
        gains = advantages(errors, goes_on, config.discount, config.gae_lambda)
        returns.add((gains + values).reshape(-1, 1), _RETURN_MEMORY)
        targets = ((gains + values - returns.mean) / returns.deviation).astype(np.float32)
        columns = seen, seen, states, games["masks"], games["logits"], games["moves"], rewards
        unread = (np.empty((*rewards.shape, 0)),) * 3  # These columns are for a memory.
        whole = (*columns, gains, targets, *unread)
        rows = Rows(*(each.reshape(rewards.size, *each.shape[2:]) for each in whole))
        rate, rng = config.learning_rate_after(number - 1), stream(self._seed, "red's rows", number)
        metrics = learner.learn(rows, rate, rng)
        if not np.isfinite(list(metrics.values())).all():
            raise UserError("The red diverged. Lower train_red.learning_rate.")
        return metrics

    def save(self, validations: list[Any]) -> None:
        returns = [self._returns.count, self._returns.mean[0], self._returns.variance[0]]
        notes = {"format_version": FORMAT_VERSION, "validations": validations, "returns": returns}
        self._notes.assign(json.dumps(notes))
        self._checkpoints.save()


@without_notices()
def main() -> None:
    make_full_collections_rarer()
    answers, learner = os.fdopen(os.dup(1), "w", buffering=1), RedLearner()
    os.dup2(2, 1)  # Send other code's prints to stderr, so that stdout carries only replies.
    for request in map(json.loads, sys.stdin):
        try:
            answer = {"result": getattr(learner, request.pop("method"))(**request)}
        except UserError as error:
            answer = {"error": str(error)}
        answers.write(json.dumps(answer) + "\n")


if __name__ == "__main__":
    main()
