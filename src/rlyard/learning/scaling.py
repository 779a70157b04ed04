"""Scaling observations and actions for a network. The scales are saved with the weights."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

import numpy as np
import torch
from gymnasium import Space
from gymnasium.spaces import Box, Discrete
from torch import Tensor, nn

from rlyard.data.episodes import Dataset
from rlyard.learning.networks import Standardiser
from rlyard.system.devices import upload
from rlyard.system.errors import UnsupportedSpaceError, UserError, suggestion
from rlyard.system.settings import Settings
from rlyard.tasks.interface import Context

HARMONICS = 3  # Sine and cosine pairs for each cyclic observation.


class Columns(Settings):
    """The columns of an observation that a network gets, in JSON-serialisable form."""

    observation_shape: tuple[int, ...]
    observation_names: tuple[str, ...] = ()
    plain_columns: tuple[int, ...]  # The observations that are standardised.
    cyclic_columns: tuple[tuple[int, int], ...] = ()  # Periodic ones, as (column, period).

    @staticmethod
    def choose(
        shape: tuple[int, ...],
        names: tuple[str, ...],
        periods: Mapping[str, int],
        use: Sequence[str] | None,
    ) -> Columns:
        """Select the observations named in `use`, or by default all of them."""
        for name in use or ():
            if name not in names:
                hint = suggestion(name, names) if names else "Set observations to null."
                raise UserError(f"The data has no observation {name}. {hint}")
        columns = [names.index(name) for name in use] if use else range(math.prod(shape))
        cyclic = {names.index(name): period for name, period in periods.items()}
        return Columns(
            observation_shape=shape,
            observation_names=names,
            plain_columns=tuple(c for c in columns if c not in cyclic),
            cyclic_columns=tuple((c, cyclic[c]) for c in columns if c in cyclic),
        )

    def suits(self, shape: tuple[int, ...] | None, names: tuple[str, ...]) -> bool:
        renamed = names and self.observation_names and names != self.observation_names
        return shape == self.observation_shape and not renamed


class Actions(Settings):
    """An action space, in JSON-serialisable form."""

    action_shape: tuple[int, ...] = ()
    action_bounds: tuple[tuple[float, float], ...] | None = None  # For a bounded Box.
    action_choices: tuple[int, int] | None = None  # For Discrete: the first, and how many.

    @staticmethod
    def in_space(space: Space) -> Actions:
        if isinstance(space, Discrete):
            return Actions(action_choices=(int(space.start), int(space.n)))
        if not isinstance(space, Box):
            raise UnsupportedSpaceError(f"Actions must be a Box or Discrete, not {space}.")
        bounds = tuple(zip(space.low.ravel().tolist(), space.high.ravel().tolist(), strict=True))
        return Actions(
            action_shape=space.shape, action_bounds=bounds if space.is_bounded() else None
        )

    def check_actions(self, context: Context) -> None:
        if any(getattr(self, key) != value for key, value in self.in_space(context.action_space)):
            raise UserError(f"The policy was trained on other actions than {context.action_space}.")


class Interface(Actions, Columns):
    """The observations and actions of a policy whose observation is a single array."""

    @classmethod
    def of(cls, data: Dataset, use: Sequence[str] | None = None) -> Interface:
        space = data.observation_space
        if not isinstance(space, Box):
            raise UnsupportedSpaceError(
                f"Observations must be a Box, not {space}. "
                "Wrap the environment in gymnasium.wrappers.FlattenObservation."
            )
        columns = Columns.choose(space.shape, data.observation_names, data.periods, use)
        return cls(**dict(columns), **dict(cls.in_space(data.action_space)))

    @classmethod
    def in_context(cls, context: Context, use: Sequence[str] | None = None) -> Interface:
        spaces = context.observation_space, context.action_space
        return cls.of(Dataset([], *spaces, context.observation_names, dict(context.periods)), use)

    def check(self, context: Context) -> None:
        """Refuse an environment that differs from the one that the policy was made for."""
        if not self.suits(context.observation_space.shape, context.observation_names):
            raise UserError(
                f"The policy was trained on other observations: shape {self.observation_shape}"
                + (f" ({', '.join(self.observation_names)})." if self.observation_names else ".")
            )
        self.check_actions(context)


def masked(scores: Tensor, mask: np.ndarray | Tensor | None) -> Tensor:
    """Return the (batch, choices) logits, with no chance left for actions that `mask` forbids."""
    if mask is None:
        return scores
    return scores.masked_fill(~upload(mask, scores.device), -1e9)


class ObservationFeatures(nn.Module):
    """Standardises plain observations, and puts cyclic ones such as the hour on circles."""

    plain: Tensor
    cyclic: Tensor
    frequencies: Tensor

    def __init__(self, interface: Columns) -> None:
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
        """Map (..., flat observation) to features of shape (..., size)."""
        plain = self.standardise(_columns(observations, self.plain))
        if self.size == plain.shape[-1]:
            return plain
        angles = _columns(observations, self.cyclic) * self.frequencies
        return torch.cat([plain, angles.sin(), angles.cos()], dim=-1)


def _columns(values: Tensor, columns: Tensor) -> Tensor:
    """Return `values[..., columns]`, several times as fast as indexing would."""
    return values.gather(-1, columns.expand(*values.shape[:-1], -1))


class ActionScale(nn.Module):
    """Maps actions to vectors and back: a bounded Box to [-1, 1], and Discrete to one-hot."""

    centre: Tensor
    radius: Tensor

    def __init__(self, interface: Actions) -> None:
        super().__init__()
        self.choices, self.bounded = interface.action_choices, interface.action_bounds is not None
        self.size = self.choices[1] if self.choices else math.prod(interface.action_shape)
        low, high = torch.tensor(interface.action_bounds or [(-1.0, 1.0)] * self.size).T
        self.register_buffer("centre", (high + low) / 2, persistent=False)
        self.register_buffer("radius", ((high - low) / 2).clamp(min=1e-12), persistent=False)

    def to_vector(self, actions: Tensor) -> Tensor:
        """Map (..., flat action) to (..., size).

        A discrete action is one number in its last axis.
        """
        if self.choices:
            return nn.functional.one_hot(
                actions[..., 0].long() - self.choices[0], self.size
            ).float()
        return (actions - self.centre) / self.radius

    def to_action(self, vectors: Tensor) -> Tensor:
        """Map vectors back to actions. For discrete actions this picks the highest score."""
        if self.choices:
            return vectors.argmax(dim=-1, keepdim=True) + self.choices[0]
        return self.centre + self.radius * vectors
