"""What a meter export's columns hold, going by the words in their headers."""

from __future__ import annotations

import re

from rlyard.system.cells import visible_text
from rlyard.system.errors import UserError
from rlyard.system.tables import Table, plain_name

_TIME = {
    *("date", "day", "time", "timestamp", "datetime", "hour"),
    *("datum", "zeit", "uhrzeit", "zeitstempel"),
}
START = {"start", "starting", "beginning", "from", "von"}
END = {"end", "ending", "to", "until", "bis"}
_LOAD = {"load", "consumption", "consumed", "usage", "use", "demand", "verbrauch"}
_PV = {"pv", "solar", "generation", "generated", "production", "produced", "yield", "erzeugung"}
PRICE = {"price", "pricing", "tariff", "rate", "preis"}
BUYING = {"import", "buy", "buying", "purchase"}
SELLING = {"export", "exported", "feed", "sell", "selling", "injection", "einspeisung"}
# Keywords for each quantity, tried in this order so that "solar irradiance" is not read as PV.
_WORDS = {
    "carbon": {"carbon", "co2", "intensity"},
    "tariff": PRICE,
    "diffuse_solar_irradiance": {"diffuse", "dhi"},
    "direct_solar_irradiance": {"direct", "dni"},
    "outdoor_dry_bulb_temperature": {"temperature", "temp"},
    "outdoor_relative_humidity": {"humidity"},
    "pv": _PV,
    "load": _LOAD,
}
WEATHER = tuple(_WORDS)[2:6]
# Words that mark a column as another quantity, or only part of one. Params can still name it.
_NEVER = {
    *("forecast", "predicted", "prediction", "export", "exported", "feed", "battery", "charge"),
    *("percentage", "indoor", "module", "cost"),
}
_NOT_ENERGY = {
    *("irradiance", "radiation", "m2", "voltage", "current", "kva", "kvah", "kvar", "kvarh"),
    *("self", "net", "directly", "grid", "import", "imported", "factor", "today", "daily"),
    *("max", "maximum", "min", "minimum", "peak", "offpeak", "phase", "l1", "l2", "l3"),
}
_OWNERS = {"building", "home", "house", "household", "site", "meter", "customer", "id", "name"}
_FILLERS = {"energy", "power", "electricity", "electric", "total", "in", "of"}
# Each unit's size in kW or kWh, and whether it is a power.
ENERGY_UNITS = {
    f"{prefix}w{hour}": (size, not hour)
    for prefix, size in (("", 1e-3), ("k", 1.0), ("m", 1e3))
    for hour in ("", "h")
}
_SPELT_OUT = re.compile(
    r"(?<![^_])(?:(k)(?:ilo)?_?|(m)(?:ega)?)?w(?:atts?)?(?:_?(h)(?:ours?|r)?)?(?![^_])"
)
_SIGNS = str.maketrans({"₂": "2", "²": "2", "℉": " f", "¢": " ct "})
DATE_LIKE = re.compile(r"\d[-/. ]+\w+[-/., ]+\d\d|\d, \d{4}|\d{5}")


def words(header: str) -> list[str]:
    name = _SPELT_OUT.sub(r"\1\2w\3", plain_name(header.translate(_SIGNS)))
    return re.sub(r"(?<![^_])pv\d(?![^_])", "pv", name).split("_")


def is_time(header: str) -> bool:
    own = set(words(header))
    bare = own <= START | END | {"interval", "period", "valid", "utc", "local"}
    other = own & {"zone", "type"} or quantity_of(header) or unit_of(header)
    return bool(own & _TIME or bare) and not other


def quantity_of(header: str) -> str | None:
    own = set(words(header))
    quantity = next((name for name, known in _WORDS.items() if own & known), None)
    if quantity in ("load", "pv"):
        is_other = bool(own & _NOT_ENERGY or re.search(r"[%$€£]|[(\[][VA][)\]]", header))
    else:
        is_other = quantity in WEATHER and bool(own & _LOAD)
    return None if is_other or own & _NEVER else quantity


def likeness(cell: str) -> int:
    """A cell's evidence that its row is the header: 1, 0, or -1 for a date or a long title."""
    if len(cell) > 80 or re.match(r"\s*\d+[-/.]\d+[-/.]\d", cell):
        return -1
    return int(bool(is_time(cell) or set(words(cell)) & set().union(*_WORDS.values())))


def unit_of(header: str) -> str | None:
    return next((word for word in reversed(words(header)) if word in ENERGY_UNITS), None)


def owner_of(header: str) -> str:
    """The building's name in a header: `Flat 2 load (kWh)` gives `Flat 2`."""
    skipped = _LOAD | _PV | _FILLERS | set(ENERGY_UNITS)
    parts = re.split(r"[\W_]+", visible_text(header))
    return " ".join(part for part in parts if part and words(part)[0] not in skipped)


def is_not_a_building(name: str) -> bool:
    return set(words(name)) <= _PV | {"export", "exported", "feed", "in"}


def owner_column(table: Table, others: set[int | None]) -> int | None:
    """In a file with a row for each building and time, the column that names the building."""
    found = {}
    for column, header in enumerate(table.header):
        if column not in others and {*words(header)} - {"number"} <= _OWNERS and header:
            cells = [visible_text(cell).casefold() for cell in table.cells(column)]
            # Rule out a row counter, and readings under a header such as `Home`.
            has_fraction = any(re.fullmatch(r"\d*[.,]\d+(e[+-]\d+)?", c) for c in cells[:200])
            if len(set(cells)) * 24 <= len(cells) and not has_fraction:
                found[column] = len(set(cells))
    return max(found, key=found.__getitem__, default=None)


def scale_of(header: str, quantity: str) -> float:
    """The factor that converts a column to currency per kWh, or to kg per kWh."""
    own, unit = words(header), unit_of(header)
    per_kwh = 1 / ENERGY_UNITS[unit][0] if unit else 1.0
    if quantity == "tariff":
        cents = {"c", "ct", "cent", "cents", "ceur", "p", "pence", "rp", "öre", "øre"}
        return per_kwh * (0.01 if cents & set(own) else 1)
    if quantity == "carbon":
        masses = {"g": 1e-3, "gram": 1e-3, "lb": 0.45359237, "t": 1e3, "tonne": 1e3}
        found = (masses.get(re.sub(r"s?(co2(e|eq)?)?$", "", word)) for word in own)
        return per_kwh * next(filter(None, found), 1)
    return 1.0


def column_named(table: Table, name: str) -> int | None:
    """The index of the column with this name, which may omit the header's unit."""
    found = [i for i, header in enumerate(table.header) if plain_name(header) == plain_name(name)]
    found = found or [
        i
        for i, header in enumerate(table.header)
        if words(header) == [*words(name), unit_of(header)]
    ]
    if len(found) > 1:
        raise UserError(f"{table.path} has {len(found)} columns named '{name}'. Keep one.")
    return found[0] if found else None
