"""Writing a district as a self-contained folder that the real CityLearn reads."""

from __future__ import annotations

import copy
import os
import shutil
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from rlyard.system.csv_writing import write_table
from rlyard.system.files import write_json
from rlyard.tasks.district.columns import (
    HEADERS_OF_2023,
    OLD_HEADERS,
    SET_POINT,
    old_observation_name,
)
from rlyard.tasks.district.schema_checks import other_files
from rlyard.tasks.district.thermal.lstm import models_of

if TYPE_CHECKING:
    from rlyard.tasks.district.schema import District


def write_district(district: District, folder: Path, old_spelling: bool) -> Path:
    """Write the district's tables, other files and schema to `folder`. Returns the schema."""
    schema = copy.deepcopy(district.schema)
    names: dict[tuple[str, str], str] = {}
    for (kind, source), columns in district.tables.items():
        name = Path(source).with_suffix(".csv").name
        names[kind, source] = name if name not in names.values() else f"{len(names)}_{name}"
        headers = _headers(district, kind, columns, old_spelling)
        absent = np.zeros(district.window.stop)
        values = np.stack([columns.get(n, absent)[: district.window.stop] for n in headers], axis=1)
        write_table(folder / names[kind, source], list(headers.values()), values.tolist())
    for building in schema["buildings"].values():
        for kind in OLD_HEADERS:
            building[kind] = names.get((kind, building[kind]))
    _copy_other_files(schema, folder, skip=set(names.values()))
    if old_spelling:
        rename_observations(schema, old_observation_name)
    write_json(folder / "schema.json", schema | {"root_directory": None})
    return folder / "schema.json"


def _headers(
    district: District, kind: str, columns: Collection[str], old_spelling: bool
) -> dict[str, str]:
    has_models = any(map(models_of, district.buildings.values()))
    if not old_spelling:  # Release 3 would fail on that column.
        return {name: name for name in columns if has_models or name != SET_POINT}
    if has_models and kind == "energy_simulation":
        return OLD_HEADERS[kind] | HEADERS_OF_2023
    return OLD_HEADERS[kind] | ({"minutes": "Minutes"} if "minutes" in columns else {})


def _copy_other_files(schema: dict[str, Any], folder: Path, skip: set[str]) -> None:
    """Copy the schema's other files, such as charger schedules and dynamics models."""
    root = Path(schema["root_directory"])
    for number, (_, block, name) in enumerate(other_files(schema)):
        if not _is_inside(block[name]):
            source, block[name] = root / block[name], f"other_{number}_{Path(block[name]).name}"
            shutil.copyfile(source, folder / block[name])
            skip = skip | {block[name]}
    for text in set(strings_in(schema)) - skip - set(schema["buildings"]):
        if _is_inside(text) and os.path.isfile(root / text):  # noqa: PTH113 - no error on overlong text
            (folder / text).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(root / text, folder / text)


def _is_inside(path: str) -> bool:
    return not Path(path).is_absolute() and ".." not in Path(path).parts


def strings_in(value: Any) -> Iterator[str]:
    """Yield every text in a schema, or in any part of one."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from strings_in(item)


def rename_observations(schema: dict[str, Any], rename: Any) -> None:
    schema["observations"] = {rename(name): v for name, v in schema["observations"].items()}
    for building in schema["buildings"].values():
        building["inactive_observations"] = list(
            map(rename, building["inactive_observations"] or ())
        )
