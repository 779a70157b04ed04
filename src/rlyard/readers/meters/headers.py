"""The words and units in headers, and finding a column by its name."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence

from rlyard.readers.cells import visible_text
from rlyard.readers.tables import Table, plain_name
from rlyard.system.errors import UserError

_TIME = {
    *("date", "day", "time", "timestamp", "datetime", "hour", "mtu", "datum", "zeit", "uhrzeit"),
    *("zeitstempel", "horodate", "heure", "giorno", "ora", "fecha", "hora", "tijd", "tijdstip"),
}
START = {
    *(
        "anfang",
        "start",
        "starting",
        "begin",
        "beginning",
        "from",
        "von",
        "ab",
        "beginn",
        "van",
        "du",
    ),
    *("début", "debut", "inizio", "inicio", "desde", "fra", "från"),
}
END = {
    "end",
    "ending",
    "to",
    "until",
    "bis",
    "ende",
    "tot",
    "au",
    "à",
    "fin",
    "fine",
    "hasta",
    "til",
}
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
# Each unit's size in kW or kWh, and whether it is a power.
ENERGY_UNITS = {
    f"{prefix}w{hour}": (size, not hour)
    for prefix, size in (("", 1e-3), ("k", 1.0), ("m", 1e3))
    for hour in ("", "h")
}
_SPELT_OUT = re.compile(
    r"(?<![^_])(?:(k)(?:ilo)?_?|(m)(?:ega)?)?w(?:atts?)?(?:_?(h)(?:ours?|r|e)?)?(?![^_])"
)
_SIGNS = str.maketrans({"₂": "2", "²": "2", "℉": " f", "¢": " ct "})
DATE_LIKE = re.compile(r"\d[-/. ]+\w+[-/., ]+\d\d|\d, \d{4}|\d{5}")


def words(header: str) -> list[str]:
    name = _SPELT_OUT.sub(r"\1\2w\3", plain_name(header.translate(_SIGNS)))
    return re.sub(r"(?<![^_])pv\d(?![^_])", "pv", name).split("_")


def spaced(header: str) -> str:
    """Return the header with spaces between words that only a capital divides: `StartDate`."""
    return re.sub(r"(?<=[a-z]{3})(?=[A-Z][a-z]{2}|[A-Z]{3})", " ", header)


def is_time(header: str) -> bool:
    own = set(words(spaced(header)))
    bare = own <= START | END | {"interval", "period", "valid", "utc", "local"}
    other = own & {"zone", "type", "rate"} or quantity_of(header) or unit_of(header)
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
    """Return 1 if a cell looks like a header, -1 for a date or a long title, and otherwise 0."""
    if len(cell) > 80 or re.match(r"\s*\d+[-/.]\d+[-/.]\d", cell):
        return -1
    return int(bool(is_time(cell) or set(words(cell)) & set().union(*_WORDS.values())))


def unit_of(header: str) -> str | None:
    return next((word for word in reversed(words(header)) if word in ENERGY_UNITS), None)


def scale_of(header: str, quantity: str) -> float:
    """Return the factor that converts a column to currency for a kWh, or to kg for a kWh."""
    own, unit = words(header), unit_of(header)
    per_kwh = 1 / ENERGY_UNITS[unit][0] if unit else 1.0
    if quantity == "tariff":
        cents = {"c", "ct", "cent", "cents", "ceur", "p", "pence", "rp", "öre", "øre", "ore"}
        return per_kwh * (0.01 if cents & set(own) else 1)
    if quantity == "carbon":
        masses = {"kg": 1, "g": 1e-3, "gram": 1e-3, "lb": 0.45359237, "t": 1e3, "tonne": 1e3}
        found = (masses.get(re.sub(r"s?(co2(e|eq)?)?$", "", word)) for word in own)
        return per_kwh * next(filter(None, found), 1)
    return 1.0


def with_signs(name: str) -> str:
    """Return the plain name, with the sign after a lone letter spelt out, as for A+ and A-."""
    text = visible_text(name).replace("\N{MINUS SIGN}", "-").replace("+", " plus ")
    return plain_name(re.sub(r"(?<=\b\w)-(?!\w)", " minus ", text))


def best_matches(name: str, labels: Sequence[str]) -> list[int]:
    """Return the indices of the labels that `name` means. It may differ in case, or omit a unit."""
    tests: tuple[Callable[[str], bool], ...] = (
        lambda label: visible_text(label) == visible_text(name),
        lambda label: with_signs(label) == with_signs(name),
        lambda label: words(with_signs(label)) == [*words(with_signs(name)), unit_of(label)],
    )
    found = ([index for index, label in enumerate(labels) if test(label)] for test in tests)
    return next(filter(None, found), [])


def column_named(table: Table, name: str) -> int | None:
    """Return the index of the column with this name, which may omit the header's unit."""
    found = best_matches(name, table.header)
    if len(found) > 1:
        raise UserError(f"{table.path} has {len(found)} columns named '{name}'. Keep one.")
    return found[0] if found else None
