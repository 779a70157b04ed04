"""The interface of both engines, and the layout that lets differing buildings share a batch."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from rlyard.tasks.district.equipment import Equipment
from rlyard.tasks.district.rules import EngineName
from rlyard.tasks.district.schema import District


@dataclass(frozen=True)
class Layout:
    """A batch's columns: the union over all buildings. Columns that a building lacks are zero."""

    names: tuple[str, ...]
    columns: tuple[tuple[int, ...], ...]  # Each building's own, in its own order.

    @classmethod
    def of(cls, names_by_building: Sequence[Sequence[str]], order: Sequence[str]) -> Layout:
        """Return the layout for these buildings' names.

        Columns follow the schema's `order`, and names that it doesn't list come last.
        """
        used = dict.fromkeys(name for names in names_by_building for name in names)
        names = tuple(name for name in dict.fromkeys([*order, *used]) if name in used)
        return cls(names, tuple(tuple(map(names.index, own)) for own in names_by_building))

    def names_of(self, building: int) -> tuple[str, ...]:
        return tuple(self.names[column] for column in self.columns[building])

    def spread(self, rows: Sequence[Sequence[float]]) -> np.ndarray:
        """Return an array (buildings, columns) with each building's own values in their columns."""
        batch = np.zeros((len(self.columns), len(self.names)))
        for target, columns, row in zip(batch, self.columns, rows, strict=True):
            target[list(columns)] = row
        return batch


def layouts_of(district: District) -> tuple[Layout, Layout]:
    """Return the layout of the schema's observations, and the layout of its actions."""
    observations, actions = (
        Layout.of([district.active(what, b) for b in district.buildings], district.schema[what])
        for what in ("observations", "actions")
    )
    return observations, actions


class EngineStep(NamedTuple):
    observations: np.ndarray  # (copies, buildings, observation), float32
    net: np.ndarray  # (copies, buildings): kWh, in the row that the action applied to
    charge: np.ndarray  # (copies, buildings): kWh stored at the end of that row


class Engine(Protocol):
    name: EngineName
    observations: Layout
    actions: Layout
    action_low: np.ndarray  # (buildings, action)
    action_high: np.ndarray
    equipment: list[Equipment]
    # The net consumption (rows, buildings) with idle stores, and heating and cooling as recorded.
    idle_net: np.ndarray

    def reset(self) -> np.ndarray: ...

    def step(self, step: int, actions: np.ndarray) -> EngineStep:
        """Take the episode's `step`th actions, (copies, buildings, action)."""

    def close(self) -> None: ...
