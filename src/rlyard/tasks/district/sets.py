"""A split of several sets: districts of the same buildings, played side by side."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path
from statistics import fmean
from typing import Any, Self

import numpy as np
from gymnasium.spaces import Box

from rlyard.tasks.district.columns import OLD_HEADERS
from rlyard.tasks.district.env import DistrictEnv
from rlyard.tasks.district.schema import District
from rlyard.tasks.district.schema_checks import other_files
from rlyard.tasks.interface import Step


class DistrictSets:
    """An environment that plays several sets side by side, and averages their results.

    Each copy has the first set's buildings, then the second's, and so on.
    """

    def __init__(self, parts: Sequence[DistrictEnv]) -> None:
        self.parts, first = parts, parts[0]
        self._shape = first.copies, len(parts), len(first.district.buildings)
        buildings = tuple(b for each in parts for b in each.context.buildings[: self._shape[-1]])
        self.context = replace(
            first.context,
            action_space=Box(
                np.min([each.engine.action_low for each in parts], (0, 1)).astype(np.float32),
                np.max([each.engine.action_high for each in parts], (0, 1)).astype(np.float32),
            ),
            batch_size=len(parts) * first.context.batch_size,
            buildings=buildings * first.copies,
        )

    def _joined(self, arrays: Sequence[np.ndarray]) -> np.ndarray:
        by_copy = [each.reshape(self._shape[0], -1, *each.shape[1:]) for each in arrays]
        return np.concatenate(by_copy, axis=1).reshape(-1, *arrays[0].shape[1:])

    def reset(self, seed: int | None = None) -> np.ndarray:
        return self._joined([each.reset(seed) for each in self.parts])

    def step(self, actions: np.ndarray) -> Step:
        own = np.reshape(actions, (*self._shape, -1))
        steps = [
            each.step(own[:, number].reshape(each.context.batch_size, -1))
            for number, each in enumerate(self.parts)
        ]
        return Step(*map(self._joined, zip(*steps, strict=True)))

    def results(self) -> list[dict[str, float | None]]:
        """Return each copy's results. A term is the mean over the sets that have it."""
        return [
            {term: _mean([own.get(term) for own in sets]) for term in chain(*sets)}
            for sets in zip(*(each.results() for each in self.parts), strict=True)
        ]

    def close(self) -> None:
        for each in self.parts:
            each.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def parts_of(env: DistrictEnv | DistrictSets) -> Sequence[DistrictEnv]:
    return env.parts if isinstance(env, DistrictSets) else [env]


def as_one(districts: Sequence[District]) -> District:
    """Return all the sets' buildings as one district, for learners to train on."""
    if len(districts) == 1:
        return districts[0]
    buildings, tables = {}, {}
    for number, district in enumerate(districts, 1):
        for (kind, file), columns in district.tables.items():
            own = {name: column[district.window] for name, column in columns.items()}
            tables[kind, f"{number}_{file}"] = own
        own_buildings = district.buildings if number == 1 else _with_absolute_files(district)
        for name, building in own_buildings.items():
            files = {kind: f"{number}_{building[kind]}" for kind in OLD_HEADERS if building[kind]}
            buildings[name if number == 1 else f"{name}_{number}"] = building | files
    first = districts[0]
    period = {"simulation_start_time_step": 0, "simulation_end_time_step": first.rows - 1}
    return replace(first, schema=first.schema | period | {"buildings": buildings}, tables=tables)


def _with_absolute_files(district: District) -> dict[str, dict[str, Any]]:
    """Return the buildings, with paths to their models that hold in another set's folder too."""
    schema = copy.deepcopy(district.schema)
    for _, block, name in other_files(schema):
        block[name] = str(Path(schema["root_directory"], block[name]).absolute())
    return schema["buildings"]


def _mean(values: list[float | None]) -> float | None:
    present = [value for value in values if value is not None]
    return fmean(present) if present else None
