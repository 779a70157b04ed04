"""A policy that is one MLP with no memory. The baselines all act, save and export as this."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor, nn

from rlyard.learning.networks import Standardiser, mlp
from rlyard.learning.policy_folders import CONFIG, WEIGHTS, policy_folder
from rlyard.learning.policy_step import PolicyStep
from rlyard.learning.scaling import ActionScale, Interface, ObservationFeatures, masked
from rlyard.system.checkpoints import load_weights, save_weights
from rlyard.system.devices import choose_device
from rlyard.system.settings import Settings
from rlyard.tasks.interface import Context

CLIP = 10.0  # Of standardised features, as in Stable-Baselines3.


class Architecture(Settings):
    widths: tuple[int, ...]
    activation: Literal["relu", "tanh"] = "relu"
    squash: bool = True  # Whether tanh brings actions within their bounds. Otherwise they are cut.


class FeedForward(nn.Module):
    """From observations to logits, or to actions on the scale of `ActionScale`."""

    def __init__(self, interface: Interface, architecture: Architecture) -> None:
        super().__init__()
        self.interface, self.architecture = interface, architecture
        self.features, self.scale = ObservationFeatures(interface), ActionScale(interface)
        self.standardise = Standardiser(self.features.size)
        activation = nn.ReLU if architecture.activation == "relu" else nn.Tanh
        self.layers = mlp(
            self.features.size, architecture.widths, self.scale.size, activation=activation
        )
        self.discrete = interface.action_choices is not None

    def inputs(self, observations: Tensor) -> Tensor:
        """(batch, flat observation) to (batch, feature)."""
        return self.standardise(self.features(observations)).clamp(-CLIP, CLIP)

    def forward(self, inputs: Tensor) -> Tensor:
        outputs = self.layers(inputs)
        if not self.scale.bounded:
            return outputs
        return outputs.tanh() if self.architecture.squash else outputs.clamp(-1, 1)

    def act(self, observations: Tensor, mask: np.ndarray | None = None) -> Tensor:
        """The most likely actions, in the environment's own shape and scale."""
        outputs = self(self.inputs(observations[:, None].flatten(1)))
        return self.scale.to_action(masked(outputs, mask)).reshape(-1, *self.interface.action_shape)


class FeedForwardPolicy:
    ignores_rewards = True

    def __init__(
        self, algorithm: str, networks: FeedForward, conditions: dict[str, Any] | None = None
    ) -> None:
        self.algorithm, self.networks, self.conditions = algorithm, networks, conditions or {}

    def reset(self, context: Context) -> None:
        self.networks.interface.check(context)
        self._action_mask = context.action_mask

    @torch.inference_mode()
    def act(self, observations: np.ndarray, rewards: np.ndarray | None = None) -> np.ndarray:
        device = self.networks.standardise.mean.device
        seen = torch.tensor(observations, dtype=torch.float32, device=device)
        return self.networks.act(seen, self._action_mask()).cpu().numpy()

    def save(self, path: str | os.PathLike[str]) -> None:
        config = {
            "model": self.networks.architecture.model_dump(),
            "interface": self.networks.interface.model_dump(),
            "conditions": self.conditions,
        }
        with policy_folder(path, self.algorithm, config) as folder:
            save_weights(self.networks, folder / WEIGHTS)


def load(folder: Path, config: dict[str, Any], device: str) -> FeedForwardPolicy:
    source = str(folder / CONFIG)
    interface = Interface.parse(config["interface"], source)
    networks = FeedForward(interface, Architecture.parse(config["model"], source))
    load_weights(networks, folder / WEIGHTS)
    networks.to(choose_device(device))
    return FeedForwardPolicy(config["algorithm"], networks, config["conditions"])


class FeedForwardStep(PolicyStep):
    def __init__(self, policy: FeedForwardPolicy) -> None:
        super().__init__()
        self.networks, self.interface = policy.networks, policy.networks.interface

    def inputs(self, rows: int) -> dict[str, Tensor]:
        return {"observations": torch.zeros(rows, *self.interface.observation_shape)}

    def facts(self) -> dict[str, Any]:
        return {"observation_names": self.interface.observation_names}

    def forward(self, observations: Tensor) -> tuple[Tensor, ...]:
        return (self.networks.act(observations),)
