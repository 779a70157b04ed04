"""A policy that is one MLP with no memory. The baselines all act, save and export as this."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Literal, Self

import numpy as np
import torch
from torch import Tensor, nn

from rlyard.learning.networks import Standardiser, mlp
from rlyard.learning.policy_step import PolicyStep, mask_input
from rlyard.learning.scaling import ActionScale, Interface, ObservationFeatures, masked
from rlyard.learning.starting import Start
from rlyard.learning.stored_policy import NetworkPolicy
from rlyard.system.settings import Settings
from rlyard.tasks.interface import Context

CLIP = 10.0  # Of standardised features, as in Stable-Baselines3.


class Architecture(Settings):
    """The shape of a baseline's policy network, which is stored with its weights."""

    widths: tuple[int, ...]
    activation: Literal["relu", "tanh"] = "relu"
    squash: bool = True  # Whether tanh brings actions within their bounds. Otherwise they are cut.


def architecture_of(start: Start | None) -> Architecture | None:
    """Return the architecture that a run takes over from its start, if it has one."""
    return start.policy.networks.architecture if start else None


class FeedForward(nn.Module):
    """An MLP from observations to logits, or to actions on the scale of `ActionScale`."""

    def __init__(
        self, interface: Interface, architecture: Architecture, more_inputs: int = 0
    ) -> None:
        super().__init__()
        self.interface, self.architecture = interface, architecture
        self.features, self.scale = ObservationFeatures(interface), ActionScale(interface)
        self.standardise = Standardiser(self.features.size)
        activation = nn.ReLU if architecture.activation == "relu" else nn.Tanh
        self.layers = mlp(
            self.features.size + more_inputs,
            architecture.widths,
            self.scale.size,
            activation=activation,
        )
        self.discrete = interface.action_choices is not None

    def inputs(self, observations: Tensor) -> Tensor:
        """Map (batch, flat observation) to standardised inputs, (batch, feature)."""
        return self.standardise(self.features(observations)).clamp(-CLIP, CLIP)

    def forward(self, inputs: Tensor) -> Tensor:
        outputs = self.layers(inputs)
        if not self.scale.bounded:
            return outputs
        return outputs.tanh() if self.architecture.squash else outputs.clamp(-1, 1)

    def act(self, observations: Tensor, mask: np.ndarray | Tensor | None = None) -> Tensor:
        """Return the most likely actions, in the environment's own shape and scale."""
        outputs = self(self.inputs(observations[:, None].flatten(1)))
        return self.scale.to_action(masked(outputs, mask)).reshape(-1, *self.interface.action_shape)


class FeedForwardPolicy(NetworkPolicy):
    """Acts with a `FeedForward` network, taking its most likely action."""

    networks: FeedForward
    ignores_rewards = True
    remembers: tuple[str, ...] = ()
    network_class: Callable[[Interface, Architecture], FeedForward] = FeedForward

    def __init__(
        self, algorithm: str, networks: FeedForward, conditions: dict[str, Any] | None = None
    ) -> None:
        super().__init__(conditions)
        self.algorithm, self.networks = algorithm, networks

    def reset(self, context: Context) -> None:
        self.networks.interface.check(context)
        self._action_mask = context.action_mask

    @torch.inference_mode()
    def act(self, observations: np.ndarray, rewards: np.ndarray | None = None) -> np.ndarray:
        device = self.networks.standardise.mean.device
        seen = torch.tensor(observations, dtype=torch.float32, device=device)
        return self.networks.act(seen, self._action_mask()).cpu().numpy()

    def to_stored(self) -> dict[str, Any]:
        return {
            "model": self.networks.architecture.model_dump(),
            "interface": self.networks.interface.model_dump(),
        }

    @classmethod
    def from_stored(cls, stored: dict[str, Any], source: str) -> Self:
        interface = Interface.parse(stored["interface"], source)
        architecture = Architecture.parse(stored["model"], source)
        return cls(stored["algorithm"], cls.network_class(interface, architecture))


class FeedForwardStep(PolicyStep):
    """One step of a baseline's policy, for ONNX. If its task has a mask, that is an input."""

    def __init__(self, policy: FeedForwardPolicy) -> None:
        super().__init__()
        self.networks, self.interface = policy.networks, policy.networks.interface
        self._conditions = policy.conditions

    def inputs(self, rows: int) -> dict[str, Tensor]:
        inputs = {"observations": torch.zeros(rows, *self.interface.observation_shape)}
        return inputs | mask_input(self._conditions, self.interface, rows)

    def facts(self) -> dict[str, Any]:
        return {"observation_names": self.interface.observation_names}

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        return (self.networks.act(*inputs),)
