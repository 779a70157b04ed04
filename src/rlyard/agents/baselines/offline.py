"""A trainer that updates a `FeedForward` policy on batches of recorded transitions."""

from __future__ import annotations

import math
from abc import abstractmethod
from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from rlyard.agents.baselines.config import OfflineConfig
from rlyard.agents.baselines.feedforward import Architecture, FeedForward, FeedForwardPolicy
from rlyard.data.episodes import Dataset
from rlyard.learning.cuda_graphs import Graphed
from rlyard.learning.scaling import Interface
from rlyard.learning.starting import take_weights
from rlyard.learning.trainer import Intervals, Metrics, State, Trainer
from rlyard.system.devices import choose_device, upload
from rlyard.system.errors import UserError
from rlyard.system.seeding import stream, stream_seed


class Batch(NamedTuple):
    """A batch of recorded transitions."""

    inputs: Tensor  # (batch, feature), standardised.
    actions: Tensor  # (batch, action): one-hot, or on the scale of `ActionScale`.
    rewards: Tensor
    next_inputs: Tensor
    terminals: Tensor  # 1 where the episode truly ended, and 0 at a time limit.


class OfflineTrainer(Trainer):
    """The base of BC's and IQL's trainers. A subclass adds networks, optimisers and `update`."""

    # If True, a step whose outcome the log lacks is drawn only if it is a termination.
    needs_next_observations = True

    def __init__(
        self,
        algorithm: str,
        data: Dataset,
        config: OfflineConfig,
        seed: int,
        device: str,
        architecture: Architecture | None = None,
    ) -> None:
        super().__init__()
        if not data.steps:
            raise UserError(f"There is no data to train {algorithm} on.")
        self._algorithm, self._config, self._data = algorithm, config, data
        self.device, self._rng = choose_device(device), stream(seed, "sampler")
        self.total, self.env_steps = config.updates, data.steps
        between = math.ceil(config.updates / config.validations)
        self.intervals = Intervals(config.log_every, between, config.log_every)
        torch.manual_seed(stream_seed(seed, "model"))
        interface = Interface.of(data, config.observations)
        self.actor = actor = FeedForward(
            interface, architecture or Architecture(widths=config.widths)
        )

        episodes = [episode for episode in data.episodes if len(episode)]
        observations = _joined(episode.observations for episode in episodes)
        actor.standardise.fit(actor.features(observations))
        # An episode has one observation more than it has steps, unless the last is missing.
        extra = np.array([episode.has_last_observation for episode in episodes])
        lengths = [len(episode) for episode in episodes]
        places = np.arange(data.steps) + np.repeat(np.cumsum(extra) - extra, lengths)
        has_next = np.ones(data.steps, bool)
        has_next[np.cumsum(lengths) - 1] = extra
        ends = np.concatenate([episode.terminals for episode in episodes])
        self._usable = np.flatnonzero(has_next | ends | (not self.needs_next_observations))
        if not len(self._usable):
            raise UserError(f"{algorithm} needs next observations, and the data has none.")
        self._places = torch.from_numpy(places).to(self.device)
        # Where there is no next observation, nothing reads the place that stands in for it.
        self._next_places = torch.from_numpy(places + has_next).to(self.device)
        self._inputs = actor.inputs(observations).to(self.device)
        actions = actor.scale.to_vector(_joined(episode.actions for episode in episodes))
        self._actions = actions.to(self.device)
        self._rewards = _joined(episode.rewards for episode in episodes)[:, 0].to(self.device)
        self._terminals = _joined(episode.terminals for episode in episodes)[:, 0].to(self.device)
        actor.to(self.device)

    def start_from(self, policy: FeedForwardPolicy) -> None:
        take_weights(self.actor, policy.networks)
        observations = _joined(each.observations for each in self._data.episodes if len(each))
        self._inputs = policy.networks.inputs(observations).to(self.device)

    def predict(self, inputs: Tensor) -> Tensor:
        """Return the actor's outputs. PPO's are not cut at the bounds, to keep their gradient."""
        return self.actor(inputs) if self.actor.architecture.squash else self.actor.layers(inputs)

    @abstractmethod
    def update(self, batch: Batch) -> dict[str, Tensor]:
        """Take one gradient step, and return its losses. It must keep the rules of `Graphed`."""

    def step(self) -> Metrics:
        rows = self._usable[self._rng.integers(len(self._usable), size=self._config.batch_size)]
        losses = self._graphed(upload(rows, self.device))
        self.position += 1
        return losses

    @cached_property
    def _graphed(self) -> Graphed[dict[str, Tensor]]:
        return Graphed(self._update_on, self.optimizers.values())

    def _update_on(self, drawn: Tensor) -> dict[str, Tensor]:
        batch = Batch(
            self._inputs[self._places[drawn]],
            self._actions[drawn],
            self._rewards[drawn],
            self._inputs[self._next_places[drawn]],
            self._terminals[drawn],
        )
        return self.update(batch)

    def current_policy(self) -> FeedForwardPolicy:
        return FeedForwardPolicy(self._algorithm, self.actor, self._data.conditions)

    def state(self) -> State:
        return State({"updates": self.position, "sampler": self._rng.bit_generator.state}, {})

    def restore(self, state: State, /) -> None:
        self.position = state.notes["updates"]
        self._rng.bit_generator.state = state.notes["sampler"]


def _joined(arrays: Iterable[np.ndarray]) -> Tensor:
    values = np.concatenate([each.reshape(len(each), -1) for each in arrays], dtype=np.float32)
    if not np.isfinite(values).all():
        raise UserError("The training data has values that are not finite numbers.")
    return torch.from_numpy(values)
