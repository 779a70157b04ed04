"""What a meter export's columns hold, going by the words in their headers."""

from __future__ import annotations

import re
from dataclasses import dataclass

from rlyard.system.errors import UserError, suggestion
from rlyard.system.tables import Table, plain_name
from rlyard.tasks.district.meters.config import KEY

_DATE = {"date", "day", "datum"}
_TIME = {"time", "timestamp", "datetime", "zeit", "uhrzeit", "zeitstempel", "hour"}
_START, _END = {"start", "starting", "beginning", "from"}, {"end", "ending", "to", "until"}
# By quantity, in the order in which they are tried: "solar irradiance" is no PV.
_WORDS = {
    "diffuse_solar_irradiance": {"diffuse", "dhi"},
    "direct_solar_irradiance": {"direct", "dni"},
    "outdoor_dry_bulb_temperature": {"temperature", "temp"},
    "outdoor_relative_humidity": {"humidity"},
    "other": {"irradiance", "radiation", "forecast", "predicted", "prediction", "self", "net"},
    "carbon": {"carbon", "co2", "intensity"},
    "tariff": {"price", "pricing", "tariff", "rate", "preis"},
    "pv": {"pv", "solar", "generation", "production", "erzeugung"},
    "load": {"load", "consumption", "usage", "demand", "verbrauch"},
}
WEATHER = tuple(_WORDS)[:4]
_OWNERS = {"building", "home", "house", "household", "site", "meter", "id", "name"}
_FILLERS = {"energy", "power", "electricity", "electric", "total", "in", "of"}
# Each unit's size in kW or kWh, and whether it is a power.
ENERGY_UNITS = {
    f"{prefix}w{hour}": (size, not hour)
    for prefix, size in (("", 1e-3), ("k", 1.0), ("m", 1e3))
    for hour in ("", "h")
}


def words(header: str) -> list[str]:
    return plain_name(header.replace("\N{SUBSCRIPT TWO}", "2")).split("_")


def is_time(header: str) -> bool:
    own = set(words(header))
    named = own & (_DATE | _TIME) or own <= _START | _END | {"interval", "period", "utc", "local"}
    return bool(named) and not (own & {"zone", "type"} or quantity_of(header) or unit_of(header))


def quantity_of(header: str) -> str | None:
    own = set(words(header))
    return next((name for name, known in _WORDS.items() if own & known), None)


def is_known(header: str) -> bool:
    return bool(is_time(header) or quantity_of(header) or unit_of(header))


def unit_of(header: str) -> str | None:
    return next((word for word in reversed(words(header)) if word in ENERGY_UNITS), None)


def owner_of(header: str) -> str:
    """What is left of a header such as `Flat 2 load (kWh)` for the building's name."""
    skipped = _WORDS["load"] | _WORDS["pv"] | _FILLERS | set(ENERGY_UNITS)
    parts = re.split(r"[\W_]+", header)
    return " ".join(part for part in parts if part and part.casefold() not in skipped)


def owner_column(table: Table) -> int | None:
    """In a file with a row for each building and time, the column that names the building."""
    found = (i for i, header in enumerate(table.header) if set(words(header)) <= _OWNERS)
    return next((i for i in found if _names_owners([row[i] for row in table.rows])), None)


def _names_owners(cells: list[str]) -> bool:
    """As against a running number, or readings under a header such as `Home`."""
    has_fraction = any(re.fullmatch(r"\d*[.,]\d+(e[+-]\d+)?", cell) for cell in cells[:200])
    return len(set(cells)) * 24 <= len(cells) and not has_fraction


def scale_of(header: str, quantity: str) -> float:
    """What turns a column into money for a kWh, kg for a kWh, or degrees Celsius' steps."""
    own, unit = set(words(header)), unit_of(header)
    per_kwh = 1 / ENERGY_UNITS[unit][0] if unit else 1.0
    if quantity == "tariff":
        cents = own & {"c", "ct", "cent", "cents", "p", "pence"} or "\N{CENT SIGN}" in header
        return per_kwh * (0.01 if cents else 1)
    if quantity == "carbon":
        masses = {"g": 1e-3, "lb": 0.45359237, "lbs": 0.45359237, "t": 1e3}
        found = (masses.get(re.sub(r"co2(e|eq)?$", "", word)) for word in words(header))
        return per_kwh * next(filter(None, found), 1)
    return 1.0


def column_named(table: Table, name: str) -> int | None:
    found = [i for i, header in enumerate(table.header) if plain_name(header) == plain_name(name)]
    if len(found) > 1:
        raise UserError(
            f"{table.path} has {len(found)} columns named '{name}'. Remove all but one."
        )
    return found[0] if found else None


@dataclass(frozen=True)
class TimeColumns:
    columns: tuple[int, ...]  # A timestamp, or a date and a time.
    stamps: str | None  # start or end, if the header says.
    in_utc: bool


def time_columns(table: Table, chosen: str | None) -> TimeColumns:
    own = {i: set(words(header)) for i, header in enumerate(table.header) if is_time(header)}
    if chosen and (column := column_named(table, chosen)) is not None:
        own = {column: set(words(chosen))}
    if any(each & _START for each in own.values()):
        own = {i: each for i, each in own.items() if not each & _END}
    sample = {i: " ".join(row[i] for row in table.rows[:100]) for i in own}
    dated = [
        i for i in own if re.search(r"\d[-/. ]+\w+[-/., ]+\d\d|\d{5}", sample[i][:30].split(":")[0])
    ]
    clocks = [i for i in own if i not in dated and ":" in sample[i]]
    whole = [i for i in dated if len({row[i] for row in table.rows[:8]}) > 2]
    columns = whole or (dated + clocks)
    if not columns and own:
        columns = [next(iter(own))]  # Reading it will say what is wrong with it.
    if len(whole) > 1 or not 0 < len(columns) <= 2:
        names = [table.header[i] for i in columns]
        problem = f"{' and '.join(names)} may each give" if names else "found no column with"
        hint = f" {suggestion(chosen, table.header)}" if chosen else ""
        raise UserError(f"{table.path}: {problem} the time. Set {KEY}.time_column.{hint}")
    said = set().union(*(own[i] for i in columns))
    stamps = "start" if said & _START else "end" if said & _END else None
    return TimeColumns(tuple(columns), stamps, bool(said & {"utc", "gmt"}))
