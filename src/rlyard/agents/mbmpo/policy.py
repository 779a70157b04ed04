"""The policy: a function of its weights, so that a gradient can pass through their adaptation."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import torch
from gymnasium.spaces import Box, Space
from torch import Tensor, nn

from rlyard.agents.mbmpo.config import MBMPOConfig
from rlyard.learning.scaling import ActionScale, Columns, Interface, ObservationFeatures, masked
from rlyard.learning.stored_policy import NetworkPolicy
from rlyard.system.ensembles import ensemble_layers, run_ensemble
from rlyard.tasks.interface import Context

Weights = Sequence[Tensor]  # The layers and then the log deviation, each with a members axis.
_BARRIER = 0.08  # Its weight beside the entropy.
_FORBIDDEN = -20.0  # Only a mask takes a log probability below this.


def draw_choices(logits: Tensor, dim: int) -> Tensor:
    """Draw one-hot vectors along this axis, by Gumbel's trick."""
    noise = torch.rand_like(logits).clamp_(min=1e-20).log_().neg_().log_()
    return torch.zeros_like(logits).scatter_(dim, (logits - noise).max(dim, True).indices, 1.0)


class Actor(nn.Module):
    """A Gaussian or a categorical policy over action vectors (see `ActionScale`).

    A state is an observation's chosen `columns`. Tensors are (members, batch, ...).
    """

    lowest: Tensor
    highest: Tensor

    def __init__(self, config: MBMPOConfig, interface: Interface) -> None:
        super().__init__()
        self.config, self.interface = config, interface
        plain, cyclic = interface.plain_columns, interface.cyclic_columns
        self.columns = [*plain, *(column for column, _ in cyclic)]
        in_state = Columns(
            observation_shape=(len(self.columns),),
            plain_columns=tuple(range(len(plain))),
            cyclic_columns=tuple((len(plain) + i, period) for i, (_, period) in enumerate(cyclic)),
        )
        self.features, self.scale = ObservationFeatures(in_state), ActionScale(interface)
        self.discrete = interface.action_choices is not None
        sizes = [self.features.size, *[config.width] * config.layers, self.scale.size]
        self.layers = ensemble_layers(1, sizes, last_gain=0.01)
        start = math.log(config.initial_deviation)
        self.log_deviation = nn.Parameter(torch.full((1, 1, self.scale.size), start))
        limit = 1.0 if self.scale.bounded else torch.finfo().max
        self.register_buffer("lowest", torch.full((self.scale.size,), -limit))
        self.register_buffer("highest", torch.full((self.scale.size,), limit))

    def limit_to(self, space: Space) -> None:
        """Take the finite bounds of a Box that lacks some, whose actions are left unscaled."""
        if isinstance(space, Box) and not self.scale.bounded:
            self.lowest.copy_(torch.tensor(space.low).float().nan_to_num())
            self.highest.copy_(torch.tensor(space.high).float().nan_to_num())

    @property
    def device(self) -> torch.device:
        return self.log_deviation.device

    def weights(self, members: int = 1) -> list[Tensor]:
        return [each.expand(members, -1, -1) for each in (*self.layers, self.log_deviation)]

    def states(self, observations: np.ndarray) -> Tensor:
        """Map (batch, ...) observations to (batch, state), on the CPU."""
        flat = observations.reshape(len(observations), -1)
        return torch.from_numpy(flat[:, self.columns].astype(np.float32))

    def observations(self, states: Tensor) -> np.ndarray:
        """Map states back to observations, with NaN for the columns that a state leaves out."""
        shape = (len(states), *self.interface.observation_shape)
        values = np.full(shape, np.nan, dtype=np.float32)
        values.reshape(len(states), -1)[:, self.columns] = states.cpu().numpy()
        return values

    def centre(self, weights: Weights, features: Tensor, penalties: Tensor | None = None) -> Tensor:
        """Return the mean of the actions, or their logits plus any `penalties` from a mask."""
        centre = run_ensemble(weights[:-1], features, torch.relu)
        return centre if penalties is None else centre + penalties

    def sample(self, weights: Weights, features: Tensor, penalties: Tensor | None = None) -> Tensor:
        centre = self.centre(weights, features, penalties)
        if self.discrete:
            return draw_choices(centre, dim=-1)
        return centre + weights[-1].exp() * torch.randn_like(centre)

    def assess(
        self, weights: Weights, features: Tensor, actions: Tensor, penalties: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """Return the actions' log probabilities and the policy's entropies, up to constants."""
        centre = self.centre(weights, features, penalties)
        if self.discrete:
            logs = centre.mT.log_softmax(1)  # Over a short last axis it would be far slower.
            # Entropy alone has no gradient left once a choice is certain. A log barrier has.
            barrier = _BARRIER * logs.clamp(min=_FORBIDDEN).mean(1)
            return (logs * actions.mT).sum(1), barrier - (logs * logs.exp()).sum(1)
        errors = (actions - centre) / weights[-1].exp()
        return -(0.5 * errors.square() + weights[-1]).sum(-1), weights[-1].sum(-1)

    def within_bounds(self, actions: Tensor) -> Tensor:
        return actions.clamp(self.lowest, self.highest)

    def in_task_units(self, actions: Tensor) -> Tensor:
        return self.scale.to_action(actions if self.discrete else self.within_bounds(actions))

    def for_environment(self, actions: Tensor) -> np.ndarray:
        values = self.in_task_units(actions)
        return values.cpu().numpy().reshape(len(values), *self.interface.action_shape)


class MBMPOPolicy(NetworkPolicy):
    """The meta-policy before any adaptation, taking its most likely action."""

    algorithm = "mbmpo"
    ignores_rewards = True
    remembers = ()

    def __init__(self, actor: Actor, conditions: dict[str, Any] | None = None) -> None:
        super().__init__(conditions)
        self.networks = self.actor = actor

    def reset(self, context: Context) -> None:
        self.actor.interface.check(context)
        # A view with a gradient would tie the weights to a stream, and so break a CUDA graph.
        self._weights = [each.detach() for each in self.actor.weights()]
        self._action_mask = context.action_mask

    @torch.inference_mode()
    def act(self, observations: np.ndarray, rewards: np.ndarray | None = None) -> np.ndarray:
        actor = self.actor
        features = actor.features(actor.states(observations).to(actor.device))
        centre = actor.centre(self._weights, features[None])[0]
        return actor.for_environment(masked(centre, self._action_mask()))

    def to_stored(self) -> dict[str, Any]:
        return {
            "model": self.actor.config.model_dump(include=set(MBMPOConfig.model_fields)),
            "interface": self.actor.interface.model_dump(),
        }

    @classmethod
    def from_stored(cls, stored: dict[str, Any], source: str) -> Self:
        config = MBMPOConfig.parse(stored["model"], source)
        return cls(Actor(config, Interface.parse(stored["interface"], source)))
