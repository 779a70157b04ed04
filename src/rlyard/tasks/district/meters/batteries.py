"""Each metered building's battery, from params or from a table, as CityLearn describes one."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from rlyard.readers.meters import headers
from rlyard.readers.tables import plain_name, read_table
from rlyard.system.errors import UserError, suggestion
from rlyard.tasks.district.meters.config import KEY, Battery, MetersConfig

_WORDS = {
    "efficiency": {"efficiency"},
    "capacity": {"capacity", "kwh", "wh", "mwh"},
    "power": {"power", "kw", "w", "mw"},
    "building": {"building", "name", "home", "site", "meter", "id"},
}


def batteries_of(names: Mapping[str, str], config: MetersConfig) -> dict[str, Battery]:
    """Return each building's battery, by the building's plain name.

    A building's own entry takes priority, then the `batteries` table, then the default `battery`.
    """
    listed = _read(Path(config.batteries)) if config.batteries else {}
    own = {plain_name(name): each.battery for name, each in config.buildings.items()}
    found = {}
    for plain, name in names.items():
        if not (battery := own.get(plain) or listed.get(plain) or config.battery):
            raise UserError(
                f"{name} has no battery. Set {KEY}.battery, such as {{capacity: 10, power: 5}} "
                "in kWh and kW. A capacity of 0 is none."
            )
        found[plain] = battery
    if not any(each.capacity and each.power for each in found.values()):
        raise UserError(
            f"No building has a battery, so there is nothing to control. Set {KEY}.battery."
        )
    return found


def check_names(config: MetersConfig, buildings: Collection[str]) -> None:
    """Raise if a configured name matches no building, since it would be silently ignored."""
    listed = _read(Path(config.batteries)) if config.batteries else {}
    for where, names in ((f"{KEY}.buildings", config.buildings), (config.batteries, listed)):
        for name in names:
            if plain_name(name) not in map(plain_name, buildings):
                hint = suggestion(name, buildings)
                raise UserError(
                    f"{where}: the meters have no building {name}, or none of its headers. {hint}"
                )


def _meaning(header: str) -> str | None:
    own = set(headers.words(header))
    found = (key for key, known in _WORDS.items() if known & own)
    return None if own & {"pv", "solar", "kwp", "ah"} else next(found, None)


def _read(path: Path) -> dict[str, Battery]:
    expected = "building, capacity (kWh) and power (kW)"
    table = read_table(path, lambda cell: bool(_meaning(cell)), expected)
    known = [(key, i) for i, header in enumerate(table.header) if (key := _meaning(header))]
    columns = dict(known)
    if len(columns) < len(known) or not {"building", "capacity", "power"} <= set(columns):
        raise UserError(f"{path} needs one column each for {expected}, and may have efficiency.")
    owners, sizes = columns.pop("building"), {}
    for key, column in columns.items():
        header = table.header[column]
        size = 0.01 if "%" in header else headers.ENERGY_UNITS[headers.unit_of(header) or "kw"][0]
        sizes[key] = (table.numbers(column) * size).tolist()
    found = {}
    for row, cells in enumerate(table.rows):
        name, where = plain_name(cells[owners]), table.where(owners, row)
        if name in found:
            raise UserError(f"{where}: {cells[owners]} is listed twice.")
        found[name] = Battery.parse({key: own[row] for key, own in sizes.items()}, where)
    return found


def as_device(battery: Battery) -> dict[str, Any]:
    """Return the battery as an entry of a CityLearn schema.

    The defaults are spelt out, so that all rules simulate the same battery.
    """
    return {
        "type": "citylearn.energy_model.Battery",
        "autosize": False,
        "attributes": {
            "capacity": battery.capacity,
            "nominal_power": battery.power,
            "efficiency": battery.efficiency,
            "loss_coefficient": 0.0,
            "capacity_loss_coefficient": 1e-5,
            "power_efficiency_curve": [[0.0, battery.efficiency], [1.0, battery.efficiency]],
            "capacity_power_curve": [[0.0, 1.0], [1.0, 1.0]],
        },
    }
