"""One roll-out of batched PPO: its advantages, and its minibatches of steps or of sequences."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from stable_baselines3.common.type_aliases import RolloutBufferSamples
from torch import Tensor

from rlyard.agents.baselines.ppo.networks import Sequences, Situations


def generalised_advantages(
    rewards: np.ndarray,
    values: np.ndarray,
    next_values: np.ndarray,
    ended: np.ndarray,
    discount: float,
    gae_lambda: float,
) -> np.ndarray:
    """Return the advantages of Schulman et al. 2016. All arrays are (time, stream).

    `next_values` are those of what each step led to, and are zero where it terminated.
    """
    advantages = rewards + discount * next_values - values
    for time in reversed(range(len(rewards) - 1)):
        advantages[time] += discount * gae_lambda * ~ended[time] * advantages[time + 1]
    return advantages


@dataclass
class Rollout:
    """This stands in for the library's `RolloutBuffer`. Its tensors are (time, stream, ...)."""

    seen: Tensor
    masks: Tensor | None
    states: Tensor  # The memory's, before each step.
    starts: Tensor
    is_real: Tensor
    actions: Tensor
    log_probabilities: Tensor
    all_values: Tensor
    advantages: Tensor
    sequence_length: int | None  # None if the policy has no memory.

    @property
    def values(self) -> np.ndarray:
        return self.all_values[self.is_real].cpu().numpy()

    @property
    def returns(self) -> np.ndarray:
        return self.values + self.advantages[self.is_real].cpu().numpy()

    def get(self, batch_size: int) -> Iterator[RolloutBufferSamples]:
        """Yield each real step once, in shuffled minibatches of about this many steps."""
        (time, streams), device = self.is_real.shape, self.is_real.device
        length = min(self.sequence_length or 1, time)
        times = torch.arange(-(-time // length) * length, device=device).view(-1, length).T
        # These are (length, sequence). A short last sequence is padded with its last step.
        places = times.clamp(max=time - 1)[..., None] * streams
        places = (places + torch.arange(streams, device=device)).flatten(1)
        counts = self.is_real.flatten()[places] & (times < time).repeat_interleave(streams, 1)
        useful = counts.any(0).nonzero()[:, 0]
        order = useful[torch.randperm(len(useful)).to(device)]
        batches = min(max(round(len(order) * length / batch_size), 1), len(order))
        for chosen in order.tensor_split(batches):
            yield self._minibatch(places[:, chosen], counts[:, chosen])

    def _minibatch(self, places: Tensor, counts: Tensor) -> RolloutBufferSamples:
        steps, sequences = places.flatten(), None
        seen = _rows(self.seen, steps)
        if self.sequence_length:
            real = counts.flatten().nonzero()[:, 0]
            starts = _rows(self.starts, steps).view_as(places)
            sequences = Sequences(_rows(self.states, places[0]), starts, real)
            seen, steps = seen.view(*places.shape, -1), steps[real]
        masks = None if self.masks is None else _rows(self.masks, steps)
        given: Any = Situations(seen, masks, sequences)  # The library only hands this back.
        values, advantages = _rows(self.all_values, steps), _rows(self.advantages, steps)
        return RolloutBufferSamples(
            observations=given,
            actions=_rows(self.actions, steps),
            old_values=values,
            old_log_prob=_rows(self.log_probabilities, steps),
            advantages=advantages,
            returns=values + advantages,
        )


def _rows(values: Tensor, places: Tensor) -> Tensor:
    return values.flatten(0, 1).index_select(0, places)
