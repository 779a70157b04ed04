"""The three splits: each from its own source, or cut from one by time or by building."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

import numpy as np

from rlyard.readers.tables import plain_name
from rlyard.system.errors import UserError, suggestion
from rlyard.tasks.district.config import SPLITS, DistrictConfig, Split
from rlyard.tasks.district.meters.assembly import metered_district
from rlyard.tasks.district.meters.batteries import check_names
from rlyard.tasks.district.meters.config import KEY, MetersConfig
from rlyard.tasks.district.schema import District, read_district
from rlyard.tasks.district.sources import find_schema, meter_files

LEAST_DAYS = 2


def read_splits(config: DistrictConfig) -> tuple[dict[str, District], list[str]]:
    """Return the splits' districts by name, and notes for the user on how they were read."""
    districts, notes, metered = {}, list[str](), list[str]()
    beside = {Path(file).resolve() for _, file in config.meters.files()}
    for key, sources in config.sources.items():
        if files := meter_files(sources):
            # Skip side files, such as the tariff, in a folder. A file listed by name may hold both.
            own = [f for f in files if f.resolve() not in beside or f in map(Path, sources)]
            districts[key], said = metered_district(own or files, config.meters)
            notes, metered = notes + said, [*metered, *districts[key].buildings]
        else:
            districts[key] = read_district(find_schema(sources[0]))
    if metered:
        check_names(config.meters, metered)
    elif config.meters != MetersConfig():
        raise UserError(f"{KEY} is for meter exports, but district.data names none.")
    if config.data:
        cut = _by_time if config.split.by == "time" else _by_building
        districts = cut(districts["data"], config.split)
        if _has_new_months(districts):
            notes.append(
                "Train lacks some of the later months, so controllers don't see the month."
            )
            districts = {split: _without_month(each) for split, each in districts.items()}
    if any(_observes_outages(each) for each in districts.values()):
        districts = {name: _observing_outages(each) for name, each in districts.items()}
    return districts, list(dict.fromkeys(notes))


def _observes_outages(district: District) -> bool:
    return bool(district.schema["observations"].get("power_outage", {}).get("active"))


def _observing_outages(district: District) -> District:
    """Return the district with `power_outage` observed, if all its outages are switched off.

    The 2023 challenge's first set is such a district, and would otherwise lack an observation that
    the others have.
    """
    outages = (building.get("power_outage") or {} for building in district.buildings.values())
    switches = district.schema["observations"]
    if not all(each and not each.get("simulate_power_outage") for each in outages):
        return district
    switches = switches | {"power_outage": {"active": True, "shared_in_central_agent": False}}
    return replace(district, schema=district.schema | {"observations": switches})


def _has_new_months(districts: dict[str, District]) -> bool:
    """Return whether the month is observed, and a later split has a month that train lacks.

    A learner's behaviour on such unseen values is unpredictable.
    """
    months = {split: set(each.series("month").flat) for split, each in districts.items()}
    observed = districts["train"].schema["observations"].get("month", {}).get("active")
    return bool(observed and (months["validation"] | months["test"]) - months["train"])


def _without_month(district: District) -> District:
    switches = district.schema["observations"]
    switches = switches | {"month": switches["month"] | {"active": False}}
    return replace(district, schema=district.schema | {"observations": switches})


def _counts(total: int, shares: tuple[float, ...]) -> list[int]:
    """Divide `total` by the shares. Validation and test get at least one, and train the rest."""
    later = [max(round(total * share / sum(shares)), 1) for share in shares[1:]]
    return [total - sum(later), *later]


def _by_time(district: District, split: Split) -> dict[str, District]:
    """Split chronologically, so that no training data is later than the data that is scored."""
    each_day = round(24 / district.hours_per_row)
    days = _counts(district.rows // each_day, split.shares)
    if min(days) < LEAST_DAYS:
        raise UserError(
            f"{district.path} has {sum(days)} days, which leaves {SPLITS[days.index(min(days))]} "
            f"fewer than {LEAST_DAYS}. Provide more data, or change district.split.shares."
        )
    first = district.window.start
    edges = [first, *(first + each_day * np.cumsum(days[:-1])).tolist(), district.window.stop]
    return {
        name: replace(
            district,
            schema=district.schema
            | {"simulation_start_time_step": start, "simulation_end_time_step": stop - 1},
        )
        for name, start, stop in zip(SPLITS, edges, edges[1:], strict=False)
    }


def _by_building(district: District, split: Split) -> dict[str, District]:
    names = list(district.buildings)
    if split.validation:
        held = {key: [_find(n, key, names) for n in getattr(split, key)] for key in SPLITS[1:]}
        if both := set(held["validation"]) & set(held["test"]):
            raise UserError(f"district.split has {min(both)} in both validation and test.")
    else:
        train, validation, _ = _counts(len(names), split.shares)
        held = {
            "validation": names[train : train + validation],
            "test": names[train + validation :],
        }
    parts = {"train": [n for n in names if n not in (*held["validation"], *held["test"])]} | held
    if len(names) < len(SPLITS) or not all(parts.values()):
        raise UserError(
            f"Each split needs a building, and {district.path} has {len(names)}. "
            "Set district.split.by to time."
        )
    return {key: district.with_buildings(own) for key, own in parts.items()}


def _find(name: str, key: str, names: list[str]) -> str:
    for each in sorted(names, key=lambda each: each != name):
        if plain_name(each) == plain_name(name):
            return each
    raise UserError(f"district.split.{key}: there is no building {name}. {suggestion(name, names)}")
