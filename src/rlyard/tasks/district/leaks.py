"""Refusing data that a district is scored on, where it is also trained on or chosen on.

A building is known by its load alone. Splits may share their weather, PV, prices and carbon.
"""

from __future__ import annotations

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np

from rlyard.system.errors import UserError
from rlyard.tasks.contract import SPLITS
from rlyard.tasks.district.config import DistrictConfig, split_of
from rlyard.tasks.district.schema import District
from rlyard.tasks.shared_stretches import overlaps

LOAD = "non_shiftable_load"
# The 2023 challenge's sets overlap by design. These are their splits, by `_hash_of_loads`.
_CHALLENGE_2023 = {
    "15a30807555e4994": "train",  # phase_1 and phase_2_local_evaluation
    "6ce43554b9e8b517": "validation",  # phase_2_online_evaluation, 1 to 3
    "d4c62aa0ba5b667f": "test",  # phase_3, 1 to 3
}
_MOST_NAMED = 7


@dataclass(frozen=True)
class _Building:
    """A building of one set."""

    name: str
    set_name: str
    district: District
    is_challenge_set: bool  # True if its set is the 2023 challenge's own for its split.

    @property
    def table(self) -> dict[str, np.ndarray]:
        """Return the columns of the building's file, including rows that are not simulated."""
        file = self.district.buildings[self.name]["energy_simulation"]
        return self.district.tables["energy_simulation", file]

    @property
    def hourly_load(self) -> np.ndarray:
        """Return the building's load by the hour, so that a copy at another step is recognised."""
        load, rows = self.district.column(self.name, LOAD), _rows_an_hour(self.district)
        load = load[-self.district.window.start % rows :]
        return load[: len(load) // rows * rows].reshape(-1, rows).sum(axis=1)

    @property
    def content(self) -> bytes:
        """Return a hash of the building's simulated rows.

        The hash recognises a copy even if its load repeats every day.
        """
        columns = (self.table[name][self.district.window] for name in sorted(self.table))
        return hashlib.sha256(b"".join(each.tobytes() for each in columns)).digest()

    def is_other_time_of(self, other: _Building) -> bool:
        """Return whether the two are separate periods of one recording."""
        own, others = self.district.window, other.district.window
        is_apart = own.stop <= others.start or others.stop <= own.start
        return is_apart and np.array_equal(self.table[LOAD], other.table[LOAD])


def check_splits(districts: Mapping[str, District], config: DistrictConfig) -> None:
    """Raise a `UserError` if two splits have any building's data in common."""
    if config.data and config.split.by == "time":
        return  # The splits' periods don't overlap.
    buildings = {split: _buildings_of(districts, split) for split in SPLITS}
    for earlier, later in sorted(combinations(SPLITS, 2), key=lambda pair: pair[1] != "test"):
        if pairs := list(_same_buildings(buildings[earlier], buildings[later])):
            raise UserError(_describe(pairs, earlier, later, config))


def check_logs(logs: Any, districts: Mapping[str, District]) -> None:
    """Raise a `UserError` if a `Dataset` has loads of validation or test that train lacks."""
    if LOAD not in logs.observation_names:
        return
    column = logs.observation_names.index(LOAD)
    logged = [episode.observations[:, column] for episode in logs.episodes]
    rows_a_day = 24 * _rows_an_hour(districts["train"])
    train = [each.district.column(each.name, LOAD) for each in _buildings_of(districts, "train")]
    for split in ("test", "validation"):
        buildings = _buildings_of(districts, split)
        loads = [each.district.column(each.name, LOAD) for each in buildings]
        if found := next(overlaps(logged, loads, rows_a_day, allowed=train), None):
            raise UserError(
                f"logs.district: episode {found.first + 1} has the load of "
                f"{buildings[found.second].name} in the {split} split, so learners would be scored "
                f"on data that they trained on. Remove such episodes, or change the {split} split."
            )


def _rows_an_hour(district: District) -> int:
    return max(round(1 / district.hours_per_row), 1)


def _hash_of_loads(district: District) -> str:
    """Return a hash of a set's loads, whatever its buildings' names and order."""
    tables = (columns for columns in district.tables.values() if LOAD in columns)
    loads = sorted(np.round(1000 * each[LOAD]).astype("<i8").tobytes() for each in tables)
    return hashlib.sha256(b"".join(loads)).hexdigest()[:16]


def _buildings_of(districts: Mapping[str, District], split: str) -> list[_Building]:
    buildings = []
    for set_name, district in districts.items():
        if split_of(set_name) == split:
            is_challenge_set = _CHALLENGE_2023.get(_hash_of_loads(district)) == split
            buildings += [
                _Building(name, set_name, district, is_challenge_set) for name in district.buildings
            ]
    return buildings


def _same_buildings(
    earlier: Sequence[_Building], later: Sequence[_Building]
) -> Iterator[tuple[_Building, _Building]]:
    """Yield the pairs that have data in common, unless that is allowed."""
    if all(each.is_challenge_set for each in (*earlier, *later)):
        return
    found = overlaps([each.hourly_load for each in earlier], [each.hourly_load for each in later])
    pairs = [(earlier[each.first], later[each.second]) for each in found]
    by_content = {each.content: each for each in earlier}
    pairs += [(by_content[each.content], each) for each in later if each.content in by_content]
    for first, second in pairs:
        is_by_design = first.is_challenge_set and second.is_challenge_set
        if not (is_by_design or first.is_other_time_of(second)):
            yield first, second


def _describe(
    pairs: Sequence[tuple[_Building, _Building]], earlier: str, later: str, config: DistrictConfig
) -> str:
    def named(building: _Building) -> str:
        return building.name if config.data else f"{building.name} of {source_of(building)}"

    def source_of(building: _Building) -> str:
        return config.sources[building.set_name][0]

    names = list(dict.fromkeys(second.name for _, second in pairs))
    listed = ", ".join(names[:_MOST_NAMED]) + (" and more" if names[_MOST_NAMED:] else "")
    key = "district.data" if config.data else f"district.{earlier}"
    use = "trained" if earlier == "train" else "chosen"
    cure = (
        "Give each building once, or set district.split.by to time."
        if config.data
        else "Give each split its own buildings or its own days. To cut one source into the three "
        "splits, name it in district.data."
    )
    return (
        f"{key}: the {earlier} split holds data of the {later} split's {listed}. For one, "
        f"{named(pairs[0][0])} has the load of {named(pairs[0][1])}. Controllers would be scored "
        f"on data that they were {use} on. {cure}"
    )
