"""The agent: the world model, the actor-critics, and one update of them all."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from rlyard.agents.dreamer.behaviour import Behaviour, Dream
from rlyard.agents.dreamer.config import DreamerConfig
from rlyard.agents.dreamer.exploration import Explorer
from rlyard.agents.dreamer.optimizer import Optimizer
from rlyard.agents.dreamer.rssm import State
from rlyard.agents.dreamer.spaces import Observations, describe_actions
from rlyard.agents.dreamer.world_model import WorldModel
from rlyard.learning.metrics import as_numbers
from rlyard.system.devices import has_fast_bfloat16, upload
from rlyard.tasks.interface import Context

Arrays = Mapping[str, np.ndarray]


@contextmanager
def _without_denormals() -> Iterator[None]:
    """Round denormal numbers to zero: unused bins get them, and a CPU multiplies them slowly."""
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)


class Agent(nn.Module):
    """Holds the world model and the behaviours that are learned in it, and updates them."""

    def __init__(self, config: DreamerConfig, context: Context, device: torch.device) -> None:
        super().__init__()
        self.config = config
        observations = Observations.of(context, config)
        actions = describe_actions(context.action_space, config)
        self.model = WorldModel(config, observations, actions).to(device)
        self.behaviour = Behaviour(self.model)
        learns_to_explore = config.expl_behavior in ("Plan2Explore", "ModelLoss")
        self.explorer = Explorer(self.model) if learns_to_explore else None
        self.model_optimizer = Optimizer("model", self.model, config.model_opt)
        self.mixed_precision = config.precision == 16 and has_fast_bfloat16(device)
        held = (value for module in self.modules() for value in vars(module).values())
        self._optimizers = [each for each in held if isinstance(each, Optimizer)]

    def optimizers(self) -> dict[str, torch.optim.Optimizer]:
        """Return the optimisers by name and type, so a new type ignores a checkpoint's state."""
        return {
            f"{owner}.{value.name}_{type(part).__name__}": part
            for owner, module in self.named_modules()
            for value in vars(module).values()
            if isinstance(value, Optimizer)
            for part in value.parts
        }

    def set_progress(self, done: float) -> None:
        """Set the learning rates for this share of training."""
        share = 1 - (1 - self.config.final_lr_share) * min(max(2 * done - 1, 0), 1)
        for optimizer in self._optimizers:
            optimizer.scale_rate(share)

    def fit_scales(self, episodes: Sequence[Arrays]) -> None:
        """Standardise vector observations and continuous actions by these episodes."""

        def all_of(key: str, start: int = 0) -> Tensor:
            return torch.from_numpy(np.concatenate([each[key][start:] for each in episodes]))

        for key, features in self.model.features_of.items():
            if key not in self.model.observations.choices:
                features.fit(all_of(key).to(self.model.device))
        if self.model.replayed_features:
            self.model.replayed_features.fit(all_of("vector").to(self.model.device))
        if not self.model.action_scale.choices:
            self.model.standardise_action.fit(all_of("action", 1))

    def update(self, sequences: Arrays, number: int, exploring: bool = True) -> dict[str, float]:
        """Call `learn`, and return its metrics as numbers."""
        return as_numbers([self.learn(sequences, number, exploring)])[0]

    def learn(
        self, sequences: Mapping[str, Any], number: int, exploring: bool = True
    ) -> dict[str, Tensor]:
        """Update the world model, and then the behaviours inside it. `number` counts updates.

        `is_first` is an array. The other sequences may be tensors on the device.
        """
        model = self.model
        batch = {key: upload(each, model.device) for key, each in sequences.items()}

        def reward_of(dream: Dream) -> Tensor:
            return model.reward(dream.features[1:])

        precision = torch.autocast(model.device.type, torch.bfloat16, self.mixed_precision)
        with precision, _without_denormals():
            loss, observed, metrics = model.loss(batch)
            metrics |= self.model_optimizer.descend(loss)
            chosen, replayed = self._starts(sequences["is_first"], model.replayed(batch))
            start = State(*(part.flatten(0, 1)[chosen] for part in observed.states))
            is_terminal = batch["is_terminal"].flatten()[chosen]
            metrics |= self.behaviour.update(model, start, is_terminal, reward_of, number, replayed)
            if self.explorer and exploring:
                starts = start, is_terminal, number, replayed
                metrics |= self.explorer.update(model, observed, batch, *starts)
        return metrics

    def _starts(
        self, is_first: np.ndarray, replayed: Tensor | None
    ) -> tuple[Tensor, Tensor | None]:
        """Choose the rows of a flattened batch to imagine from.

        Return them, and the replayed observations that follow each.
        """
        most, horizon = self.config.imag_starts or None, self.config.imag_horizon
        device = self.model.device
        if replayed is None:
            return upload(torch.randperm(is_first.size)[:most], device), None
        episodes = is_first.cumsum(0)
        is_unbroken = (episodes[horizon:] == episodes[:-horizon]).ravel()
        # If all episodes are shorter than the horizon, the next one has to stand in.
        places = torch.from_numpy(np.flatnonzero(is_unbroken | ~is_unbroken.any()))
        chosen = places[torch.randperm(len(places))[:most]]
        later = chosen + is_first.shape[1] * torch.arange(1, horizon + 1)[:, None]
        return upload(chosen, device), replayed.flatten(0, 1)[upload(later, device)]
