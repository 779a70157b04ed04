"""`MBMPOTorchPolicy`: the meta-policy and the ensemble of dynamics, under RLlib's names."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from gymnasium import Space
from ray.rllib.utils.error import UnsupportedSpaceException
from torch import Tensor, nn

from rlyard.agents.mbmpo.deterministic import DeterministicModel
from rlyard.agents.mbmpo.policy import Actor
from rlyard.agents.mbmpo.spaces import check_spaces
from rlyard.compat.rllib_mbmpo.distributions import (
    ActionDistribution,
    TorchCategorical,
    TorchDiagGaussian,
)
from rlyard.compat.rllib_mbmpo.options import MBMPOOptions
from rlyard.learning.scaling import Interface
from rlyard.system.devices import choose_device
from rlyard.system.errors import UnsupportedSpaceError
from rlyard.tasks.formulas import Formulas
from rlyard.tasks.interface import Context


def interface_for(observation_space: Space, action_space: Space) -> Interface:
    try:
        check_spaces(context := Context(observation_space, action_space))
        return Interface.in_context(context)
    except UnsupportedSpaceError as error:
        raise UnsupportedSpaceException(
            f"Action space ({action_space}) with observation space ({observation_space}) is not "
            f"supported for MB-MPO. {error}"
        ) from None


def _flat(values: Any, device: torch.device) -> Tensor:
    return torch.as_tensor(values, dtype=torch.float32, device=device).reshape(len(values), -1)


class PolicyModel(nn.Module):
    def __init__(self, actor: Actor) -> None:
        super().__init__()
        self.actor = actor

    def forward(
        self, inputs: Any, state: Any = None, seq_lens: Any = None
    ) -> tuple[Tensor, list[Any]]:
        """Return the action distribution's inputs, given `{"obs": batch}` or the batch itself."""
        actor, weights = self.actor, self.actor.weights()
        states = _flat(inputs["obs"] if isinstance(inputs, Mapping) else inputs, actor.device)
        centre = actor.centre(weights, actor.features(states)[None])[0]
        if actor.discrete:
            return centre, []
        return torch.cat([centre, weights[-1][0].expand_as(centre)], dim=-1), []


class DynamicsModel(nn.Module):
    def __init__(self, model: DeterministicModel, actor: Actor) -> None:
        super().__init__()
        self.model, self.features, self.scale = model, actor.features, actor.scale
        self.num_models = actor.config.ensemble.members

    def forward(self, observations: Any, actions: Any) -> Tensor:
        """Return each member's next observations, of shape (members, batch, flat observation)."""
        states, taken = (_flat(each, self.model.lowest.device) for each in (observations, actions))
        known = torch.cat([self.features(states), self.scale.to_vector(taken)], dim=-1)
        return states + self.model.dynamics(known.expand(self.num_models, -1, -1))


class MBMPOTorchPolicy:
    def __init__(
        self,
        observation_space: Space,
        action_space: Space,
        config: MBMPOOptions | Mapping[str, Any] | None = None,
    ) -> None:
        self._interface = interface_for(observation_space, action_space)
        if not isinstance(config, MBMPOOptions):
            options = {key: value for key, value in (config or {}).items() if key != "policies"}
            config = MBMPOOptions().update_from_dict(options)
        self.observation_space, self.action_space = observation_space, action_space
        self.config, self._settings = config.to_dict(), config.native()
        self.device = choose_device(config.device)
        self.model, self.dist_class = self.make_model_and_action_dist()

    def make_model_and_action_dist(self) -> tuple[PolicyModel, type[ActionDistribution]]:
        """Make a new `pi` and a new `dynamics_model`, as RLlib does."""
        actor = Actor(self._settings, self._interface)
        actor.limit_to(self.action_space)
        self.use(actor.to(self.device), DeterministicModel(actor, Formulas()).to(self.device))
        return self.pi, TorchCategorical if actor.discrete else TorchDiagGaussian

    def use(self, actor: Actor, model: DeterministicModel) -> None:
        self.model = self.pi = PolicyModel(actor)
        self.dynamics_model = DynamicsModel(model, actor)

    @torch.no_grad()
    def compute_actions(
        self, obs_batch: Any, explore: bool | None = None
    ) -> tuple[np.ndarray, list[Any], dict[str, Any]]:
        """Return actions in the environment's scale: the most likely, unless `explore` is set."""
        actor = self.pi.actor
        features = actor.features(_flat(np.asarray(obs_batch), actor.device))[None]
        vectors = (actor.sample if explore else actor.centre)(actor.weights(), features)[0]
        return actor.for_environment(vectors).astype(self.action_space.dtype), [], {}

    def compute_single_action(
        self, obs: Any, explore: bool | None = None
    ) -> tuple[Any, list[Any], dict[str, Any]]:
        return self.compute_actions([obs], explore)[0][0], [], {}

    def get_weights(self) -> dict[str, np.ndarray]:
        return {name: each.cpu().numpy().copy() for name, each in self.pi.state_dict().items()}

    def set_weights(self, weights: Mapping[str, np.ndarray]) -> None:
        self.pi.load_state_dict({name: torch.as_tensor(each) for name, each in weights.items()})
