"""Between an environment's scales and a network's. Both modules are saved with the weights."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from gymnasium import Space
from gymnasium.spaces import Box, Discrete
from torch import Tensor, nn

from rlyard.data.episodes import Dataset
from rlyard.system.errors import UnsupportedSpaceError, UserError, suggestion
from rlyard.system.settings import Settings
from rlyard.tasks.interface import Context

HARMONICS = 3  # Sine and cosine pairs for each cyclic observation.


class Interface(Settings):
    """What a policy sees and does, in a form that JSON holds."""

    observation_shape: tuple[int, ...]
    observation_names: tuple[str, ...] = ()
    plain_columns: tuple[int, ...]  # The observations that are standardised,
    cyclic_columns: tuple[tuple[int, int], ...] = ()  # and those with a period: (column, period).
    action_shape: tuple[int, ...] = ()
    action_bounds: tuple[tuple[float, float], ...] | None = None  # For a bounded Box.
    action_choices: tuple[int, int] | None = None  # For Discrete: the first, and how many.

    @classmethod
    def of(cls, data: Dataset, use: Sequence[str] | None = None) -> Interface:
        """`use` names the observations that the network gets; by default, all."""
        if not isinstance(data.observation_space, Box):
            raise UnsupportedSpaceError(
                f"Observations must be a Box, not {data.observation_space}. "
                "Wrap the environment in gymnasium.wrappers.FlattenObservation."
            )
        shape, names = data.observation_space.shape, data.observation_names
        for name in use or ():
            if name not in names:
                raise UserError(f"The data has no observation {name}. {suggestion(name, names)}")
        columns = [names.index(name) for name in use] if use else range(math.prod(shape))
        periods = {names.index(name): period for name, period in data.periods.items()}
        return cls(
            observation_shape=shape,
            observation_names=names,
            plain_columns=tuple(c for c in columns if c not in periods),
            cyclic_columns=tuple((c, periods[c]) for c in columns if c in periods),
            **_describe_actions(data.action_space),
        )

    def check(self, context: Context) -> None:
        """Refuse an environment that differs from the one that the policy was made for."""
        names = context.observation_names
        renamed = names and self.observation_names and names != self.observation_names
        if renamed or context.observation_space.shape != self.observation_shape:
            raise UserError(
                f"The policy was trained on other observations: shape {self.observation_shape}"
                + (f" ({', '.join(self.observation_names)})." if self.observation_names else ".")
            )
        if any(getattr(self, k) != v for k, v in _describe_actions(context.action_space).items()):
            raise UserError(f"The policy was trained on other actions than {context.action_space}.")


def _describe_actions(space: Space) -> dict[str, Any]:
    if isinstance(space, Discrete):
        return {"action_choices": (int(space.start), int(space.n))}
    if not isinstance(space, Box):
        raise UnsupportedSpaceError(f"Actions must be a Box or Discrete, not {space}.")
    bounds = zip(space.low.ravel().tolist(), space.high.ravel().tolist(), strict=True)
    return {
        "action_shape": space.shape,
        "action_bounds": tuple(bounds) if space.is_bounded() else None,
    }


class Standardiser(nn.Module):
    mean: Tensor
    deviation: Tensor

    def __init__(self, size: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(size))
        self.register_buffer("deviation", torch.ones(size))

    def fit(self, values: Tensor) -> None:
        """`values` is (samples, size). A constant column is only centred."""
        array = values.cpu().numpy()
        deviation = array.std(axis=0, dtype=np.float64)
        self.mean.copy_(torch.from_numpy(array.mean(axis=0, dtype=np.float64)))
        self.deviation.copy_(torch.from_numpy(np.where(deviation > 1e-6, deviation, 1.0)))

    def forward(self, values: Tensor) -> Tensor:
        return (values - self.mean) / self.deviation


class ObservationFeatures(nn.Module):
    """Standardises plain observations, and puts cyclic ones such as the hour on circles."""

    plain: Tensor
    cyclic: Tensor
    frequencies: Tensor

    def __init__(self, interface: Interface) -> None:
        super().__init__()
        waves = [
            (column, 2 * math.pi * harmonic / period)
            for column, period in interface.cyclic_columns
            for harmonic in range(1, HARMONICS + 1)
        ]
        constants = {
            "plain": torch.tensor(interface.plain_columns, dtype=torch.long),
            "cyclic": torch.tensor([column for column, _ in waves], dtype=torch.long),
            "frequencies": torch.tensor([frequency for _, frequency in waves]),
        }
        for name, value in constants.items():
            self.register_buffer(name, value, persistent=False)
        self.standardise = Standardiser(len(self.plain))
        self.size = len(self.plain) + 2 * len(waves)

    def fit(self, observations: Tensor) -> None:
        self.standardise.fit(observations[:, self.plain])

    def forward(self, observations: Tensor) -> Tensor:
        """(..., flat observation) to (..., size)."""
        angles = observations[..., self.cyclic] * self.frequencies
        plain = self.standardise(observations[..., self.plain])
        return torch.cat([plain, angles.sin(), angles.cos()], dim=-1)


class ActionScale(nn.Module):
    """Maps actions to vectors and back: a bounded Box to [-1, 1], and Discrete to one-hot."""

    centre: Tensor
    radius: Tensor

    def __init__(self, interface: Interface) -> None:
        super().__init__()
        self.choices, self.bounded = interface.action_choices, interface.action_bounds is not None
        self.size = self.choices[1] if self.choices else math.prod(interface.action_shape)
        low, high = torch.tensor(interface.action_bounds or [(-1.0, 1.0)] * self.size).T
        self.register_buffer("centre", (high + low) / 2, persistent=False)
        self.register_buffer("radius", ((high - low) / 2).clamp(min=1e-12), persistent=False)

    def to_vector(self, actions: Tensor) -> Tensor:
        """(..., flat action) to (..., size). A discrete action is one number in its last axis."""
        if self.choices:
            return nn.functional.one_hot(
                actions[..., 0].long() - self.choices[0], self.size
            ).float()
        return (actions - self.centre) / self.radius

    def to_action(self, vectors: Tensor) -> Tensor:
        """The inverse. For discrete actions it takes scores, and picks the highest."""
        if self.choices:
            return vectors.argmax(dim=-1, keepdim=True) + self.choices[0]
        return self.centre + self.radius * vectors
