"""The real transitions that the ensemble learns from."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from rlyard.agents.mbmpo.policy import Actor
from rlyard.data.episodes import Episode
from rlyard.system.errors import UserError


class Transitions(NamedTuple):
    """Real transitions, one a row, on the CPU. An episode's steps are consecutive."""

    states: Tensor
    actions: Tensor  # As vectors.
    next_states: Tensor
    rewards: Tensor
    terminals: Tensor
    # The unbroken steps from this row on, itself included. It is 0 for a log's termination with no
    # observation after it, whose next state is a filler.
    remaining: Tensor
    held_out: Tensor  # (rows, members). It never changes, as members go on from their weights.
    # The action masks, (rows, choices), where the learner keeps them. A row without one is False.
    allowed: Tensor

    @classmethod
    def of(
        cls, episodes: Sequence[Episode], actor: Actor, allowed: Tensor | None = None
    ) -> Transitions:
        def joined(arrays: Any) -> Tensor:
            return torch.from_numpy(np.concatenate(list(arrays)))

        episodes = [episode for episode in episodes if len(episode)]
        states = [actor.states(episode.padded_observations) for episode in episodes]
        actions = joined(each.actions.reshape(len(each), -1) for each in episodes).float()
        config, rows = actor.config.ensemble, len(actions)
        held = min(math.ceil(config.validation_share * rows), rows - 1)
        result = cls(
            torch.cat([each[:-1] for each in states]),
            actor.scale.to_vector(actions.to(actor.device)).cpu(),
            torch.cat([each[1:] for each in states]),
            joined(each.rewards for each in episodes).float(),
            joined(each.terminals for each in episodes),
            joined(_remaining(each) for each in episodes),
            torch.stack([torch.randperm(rows) < held for _ in range(config.members)], dim=1),
            torch.zeros(rows, 0, dtype=torch.bool) if allowed is None else allowed,
        )
        for name, values in result._asdict().items():
            if not values.isfinite().all():
                raise UserError(f"Some of the real {name.replace('_', ' ')} are not finite.")
        return result

    def plus(self, other: Transitions) -> Transitions:
        return Transitions(*map(torch.cat, zip(self, other, strict=True)))


def _remaining(episode: Episode) -> np.ndarray:
    return np.arange(len(episode), dtype=np.int32)[::-1] + np.int32(episode.has_last_observation)
