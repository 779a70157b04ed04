"""A district as CityLearn's schema and CSV files describe it."""

from __future__ import annotations

import logging
import os
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
from pydantic import Field

from rlyard.system.errors import UserError
from rlyard.system.files import read_json
from rlyard.tasks.district.columns import (
    OLD_HEADERS,
    new_observation_name,
    read_columns,
)
from rlyard.tasks.district.row_length import PV_UNIT, check_row_length, settle_pv_unit
from rlyard.tasks.district.schema_checks import (
    OpenSettings,
    check_blocks,
    check_other_files,
    check_spelling,
)
from rlyard.tasks.district.schema_repairs import (
    repair_end,
    repair_paths,
    repair_set_point,
    unused_columns,
)
from rlyard.tasks.district.schema_writing import rename_observations, strings_in, write_district
from rlyard.tasks.district.thermal.lstm import (
    LSTM_TYPE,
    Weights,
    inputs_of,
    models_of,
    read_weights,
)

log = logging.getLogger(__name__)

# Release 3 draws default battery curves from the schema's seed, and needs one to be repeatable.
DEFAULT_SEED = 2022


class _Switch(OpenSettings):
    active: bool
    shared_in_central_agent: bool = False


class _Device(OpenSettings):
    type: str
    attributes: dict[str, Any] | None = None


class _Building(OpenSettings):
    include: bool = True
    energy_simulation: str
    weather: str
    carbon_intensity: str | None = None
    pricing: str | None = None
    inactive_observations: list[str] | None = None
    inactive_actions: list[str] | None = None
    electrical_storage: _Device | None = None
    pv: _Device | None = None


class _Schema(OpenSettings):
    root_directory: str | None = None
    random_seed: int | None = Field(None, ge=0)
    simulation_start_time_step: int = Field(0, ge=0)
    simulation_end_time_step: int = Field(ge=1)
    seconds_per_time_step: float = Field(3600, ge=1)
    solar_generation_unit: Literal["W/kW", "Wh/kW"] | None = None
    observations: dict[str, _Switch]
    actions: dict[str, _Switch]
    buildings: dict[str, _Building]


@dataclass(frozen=True)
class District:
    """A checked schema with its data. It holds the included buildings only."""

    path: Path  # The schema's file.
    schema: dict[str, Any]
    tables: dict[tuple[str, str], dict[str, np.ndarray]]  # By kind of file and its name.
    weights: dict[str, Weights] = field(default_factory=dict)  # Of the LSTMs, by file name.

    @property
    def buildings(self) -> dict[str, dict[str, Any]]:
        return self.schema["buildings"]

    @property
    def window(self) -> slice:
        """Return the rows of the files that are simulated."""
        first, last = (self.schema[f"simulation_{end}_time_step"] for end in ("start", "end"))
        return slice(first, last + 1)

    @property
    def rows(self) -> int:
        return self.window.stop - self.window.start

    @property
    def hours_per_row(self) -> float:
        return self.schema["seconds_per_time_step"] / 3600

    @property
    def is_metered(self) -> bool:
        """Return whether the district was made from meter exports."""
        return bool(self.schema.get("meter_exports"))

    def active(self, what: str, building: str) -> list[str]:
        """Return the names of a building's active `observations` or `actions`, in order."""
        inactive = self.buildings[building][f"inactive_{what}"] or ()
        switches = self.schema[what]
        return [name for name in switches if switches[name]["active"] and name not in inactive]

    def file_of(self, building: str, column: str) -> tuple[str, str] | None:
        """Return the key of the table that holds a building's column, or None if none does."""
        kind = next((k for k in OLD_HEADERS if column in OLD_HEADERS[k]), "energy_simulation")
        key = (kind, self.buildings[building][kind])
        return key if column in self.tables.get(key, ()) else None

    def column(self, building: str, name: str) -> np.ndarray:
        """Return a building's column over the simulated rows.

        As in CityLearn, a column that the building lacks, such as a tariff, is all zeros.
        """
        key = self.file_of(building, name)
        return self.tables[key][name][self.window] if key else np.zeros(self.rows)

    def series(self, name: str) -> np.ndarray:
        """Return a column of every building, (rows, buildings)."""
        return np.stack([self.column(building, name) for building in self.buildings], axis=1)

    def weights_in(self, file: str) -> Weights:
        """Return the weights in an LSTM's file, which is read once."""
        if file not in self.weights:
            self.weights[file] = read_weights(Path(self.schema["root_directory"], file))
        return self.weights[file]

    def read_weights(self) -> None:
        """Fill `weights` with any of the fast engine's LSTMs that it lacks."""
        for model in (m for each in self.buildings.values() for m in models_of(each).values()):
            file = (model.get("attributes") or {}).get("filename")
            if model.get("type") == LSTM_TYPE and isinstance(file, str):
                self.weights_in(file)

    def first_days(self, days: int) -> District:
        rows = min(self.rows, round(days * 24 / self.hours_per_row))
        last = self.window.start + rows - 1
        return replace(self, schema=self.schema | {"simulation_end_time_step": last})

    def with_buildings(self, names: Collection[str]) -> District:
        buildings = {name: each for name, each in self.buildings.items() if name in names}
        used = {(kind, each[kind]) for each in buildings.values() for kind in OLD_HEADERS}
        tables = {key: columns for key, columns in self.tables.items() if key in used}
        return replace(self, schema=self.schema | {"buildings": buildings}, tables=tables)

    def write(self, folder: Path, old_spelling: bool = False) -> Path:
        """Write a clean, self-contained copy that the real CityLearn reads. Returns its schema."""
        return write_district(self, folder, old_spelling)


def has_battery(building: dict[str, Any]) -> bool:
    battery = building["electrical_storage"] or {"attributes": {"capacity": 0}}
    sizes = battery["attributes"] or {}
    return battery.get("autosize") or 0 not in (sizes.get("capacity"), sizes.get("nominal_power"))


def _schema_file(path: str | os.PathLike[str]) -> Path:
    return Path(path) / "schema.json" if Path(path).is_dir() else Path(path)


def schema_files(path: str | os.PathLike[str]) -> list[Path]:
    """Return the schema's own file, and all the files that it names."""
    file = _schema_file(path)
    schema = checked_district(read_json(file), file).schema
    repair_paths(schema, file.parent)
    named = (Path(schema["root_directory"], text) for text in sorted(set(strings_in(schema))))
    return [file, *filter(os.path.isfile, named)]


def checked_district(values: Any, file: Path) -> District:
    """Check a schema's values, and return a district with their defaults and no tables yet."""
    check_spelling(values, file)
    schema = _Schema.parse(values, str(file)).model_dump()
    if schema[PV_UNIT] is None:
        del schema[PV_UNIT]
    schema["buildings"] = {name: b for name, b in schema["buildings"].items() if b["include"]}
    if not schema["buildings"]:
        raise UserError(f"{file}: no building is included.")
    if schema["simulation_end_time_step"] <= schema["simulation_start_time_step"]:
        raise UserError(f"{file}: simulation_end_time_step must be after the start.")
    check_blocks(schema, file)
    rename_observations(schema, new_observation_name)
    root = file.parent / (schema["root_directory"] or "")
    schema |= {
        "root_directory": str(root),
        "random_seed": DEFAULT_SEED if schema["random_seed"] is None else schema["random_seed"],
        # We always play the whole period with one agent per building, and compute our own rewards.
        "central_agent": False,
        "episode_time_steps": None,
        "rolling_episode_split": False,
        "random_episode_split": False,
        "reward_function": {"type": "citylearn.reward_function.RewardFunction", "attributes": None},
    }
    district = District(file, schema, {})
    for name, building in district.buildings.items():
        if not has_battery(building) and "electrical_storage" in district.active("actions", name):
            building["inactive_actions"] = [
                *(building["inactive_actions"] or ()),
                "electrical_storage",
            ]
    return district


def read_district(path: str | os.PathLike[str]) -> District:
    """Read and check a schema, or the folder that holds `schema.json`, in either spelling."""
    file = _schema_file(path)
    district = checked_district(read_json(file), file)
    schema, lengths = district.schema, {}
    notes = repair_paths(schema, file.parent)
    for name, building in district.buildings.items():
        for kind in OLD_HEADERS:
            if building[kind] is None or (kind, building[kind]) in district.tables:
                continue
            source = Path(schema["root_directory"], building[kind])
            key = f"{file}: buildings.{name}.{kind}"
            observed = {*district.active("observations", name), *inputs_of(building)}
            try:
                columns = read_columns(
                    source, kind, observed, unused_columns(schema, building[kind])
                )
            except UserError as error:
                raise UserError(f"{key}: {error}") from None
            district.tables[kind, building[kind]] = columns
            lengths[f"{key}: {source}"] = len(next(iter(columns.values())))
    with suppress(UserError):  # Only some rules need them, and those raise this again.
        district.read_weights()
    notes += repair_end(schema, lengths.values())
    shortest = min(lengths, key=lengths.__getitem__)
    if lengths[shortest] < district.window.stop:
        raise UserError(
            f"{shortest} has {lengths[shortest]} rows of data, but simulation_end_time_step "
            f"needs {district.window.stop}."
        )
    check_other_files(schema, file)
    check_row_length(district)
    notes += repair_set_point(schema, district.tables)
    notes += settle_pv_unit(district)
    for note in notes:
        log.warning("%s: %s", file, note)
    return district
