"""A split of several sets: districts of the same buildings, played side by side."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean
from typing import Self

import numpy as np
from gymnasium.spaces import Box

from rlyard.tasks.district.columns import OLD_HEADERS
from rlyard.tasks.district.env import DistrictEnv
from rlyard.tasks.district.schema import District
from rlyard.tasks.interface import Step


class DistrictSets:
    """Each copy has every set's buildings in turn, and its results are the sets' means."""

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
        """A term is the mean over the sets that have it."""
        by_copy = zip(*(each.results() for each in self.parts), strict=True)
        return [{term: _mean([own[term] for own in sets]) for term in sets[0]} for sets in by_copy]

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
    """All the sets' buildings as one district, for learners that train on one."""
    if len(districts) == 1:
        return districts[0]
    buildings, tables = {}, {}
    for number, district in enumerate(districts, 1):
        for (kind, file), columns in district.tables.items():
            own = {name: column[district.window] for name, column in columns.items()}
            tables[kind, f"{number}_{file}"] = own
        for name, building in district.buildings.items():
            files = {kind: f"{number}_{building[kind]}" for kind in OLD_HEADERS if building[kind]}
            buildings[name if number == 1 else f"{name}_{number}"] = building | files
    first = districts[0]
    period = {"simulation_start_time_step": 0, "simulation_end_time_step": first.rows - 1}
    return replace(first, schema=first.schema | period | {"buildings": buildings}, tables=tables)


def _mean(values: list[float | None]) -> float | None:
    present = [value for value in values if value is not None]
    return fmean(present) if present else None
