"""Green Button's XML: an Atom feed of the entries that the standard ESPI defines."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from xml.etree.ElementTree import Element, ParseError

import numpy as np
import pyarrow as pa
from defusedxml import DefusedXmlException
from defusedxml.ElementTree import iterparse

from rlyard.readers.meters.channels import Channel
from rlyard.readers.meters.layouts.green_button_zone import ZONE_FIELDS, local_times
from rlyard.readers.meters.vocabulary import OTHER
from rlyard.readers.tables import Rows, Table
from rlyard.system.durations import DAY, HOUR
from rlyard.system.errors import UserError
from rlyard.system.limits import MAX_TABLE_BYTES, check_size

_DIRECTIONS = {"1": "import", "19": "export", "4": "net"}
_UNITS = {"72": "wh", "38": "w"}
_ELECTRICITY = ("0", "1", "2")  # Of `commodity`. Gas may be in Wh too.
_FIELDS = {"flowDirection", "uom", "powerOfTenMultiplier", "commodity", "intervalLength"}


@dataclass(eq=False)
class Entry:
    kinds: set[str] = field(default_factory=set)  # The names of its elements.
    links: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))  # By relation.
    fields: dict[str, str] = field(default_factory=dict)
    zone: dict[str, str] = field(default_factory=dict)  # Its LocalTimeParameters.
    readings: list[str] = field(default_factory=list)  # Starts, durations and values by turns.


def read(path: Path) -> list[Channel]:
    entries = list(_entries(path))
    types = [each for each in entries if "ReadingType" in each.kinds]
    type_at = {link: each for each in types for link in each.links["self"]}
    # A meter reading links to its type, and to the collection of its blocks.
    type_of = {
        address: type_at[link]
        for each in entries
        if "MeterReading" in each.kinds
        for link in each.links["related"]
        if link in type_at
        for address in (*each.links["related"], *each.links["self"])
    }
    series: dict[tuple[str, Entry], list[str]] = defaultdict(list)
    pending: list[Entry] = []
    last = types[0] if len(types) == 1 else None
    for entry in entries:
        if "ReadingType" in entry.kinds:
            pending.append(entry)
        if not entry.readings:
            continue
        if pending:  # Without links, blocks belong to the one type that comes before them.
            last, pending = pending[0] if len(pending) == 1 else None, []
        address = next(iter(entry.links["up"] + entry.links["self"]), "")
        kind = type_of.get(address) or type_of.get(address.partition("/IntervalBlock")[0]) or last
        if kind is None:
            raise UserError(f"{path}: no ReadingType says what its readings at '{address}' are.")
        place = address.partition("/MeterReading")[0] if "/MeterReading" in address else ""
        series[place.rpartition("/")[2], kind] += entry.readings
    zones = [each.zone for each in entries if each.zone]
    zone = zones[0] if zones and all(each == zones[0] for each in zones) else {}
    channels = {key: _channel(path, key[1].fields, zone, own) for key, own in series.items()}
    # Daily totals and peaks are left out.
    usable = {key: each for key, each in channels.items() if each and each.role != OTHER}
    if not usable:
        raise UserError(
            f"{path} has no Green Button readings of electricity, an hour or less apart."
        )
    is_one = len({place for place, _ in usable}) == 1
    has_energy = any(each.unit == "wh" for each in usable.values())
    return [
        each if is_one else replace(each, owner=f"{path.stem} {place}")
        for (place, _), each in usable.items()
        if each.unit == "wh" or not has_energy
    ]


def _entries(path: Path) -> Iterator[Entry]:
    if not path.is_file():
        raise UserError(f"{path}: no such file.")
    check_size(path.stat().st_size, MAX_TABLE_BYTES, path)
    entry = Entry()
    try:
        for _, element in iterparse(path, forbid_dtd=True):
            name = element.tag.rpartition("}")[2]
            entry.kinds.add(name)
            if name == "IntervalReading":
                texts = {each.tag.rpartition("}")[2]: _text(each) for each in element.iter()}
                entry.readings.extend(
                    (texts.get("start", ""), texts.get("duration", ""), texts.get("value", ""))
                )
            elif name == "ReadingType":
                named = ((each.tag.rpartition("}")[2], _text(each)) for each in element)
                entry.fields |= {key: text for key, text in named if key in _FIELDS}
            elif name == "LocalTimeParameters":
                named = ((each.tag.rpartition("}")[2], _text(each)) for each in element)
                entry.zone = {key: text for key, text in named if key in ZONE_FIELDS}
            elif name == "link":
                entry.links[element.get("rel", "")].append(element.get("href", "").rstrip("/"))
            if name in ("IntervalReading", "entry"):
                element.clear()
            if name == "entry":
                yield entry
                entry = Entry()
    except DefusedXmlException:
        raise UserError(
            f"{path} has a DOCTYPE, which Green Button's XML never has. Remove it."
        ) from None
    except (ParseError, LookupError, ValueError) as error:  # The last two: an unknown encoding.
        raise UserError(f"{path} is not readable XML ({error}).") from None
    yield entry


def _text(element: Element) -> str:
    return (element.text or "").strip()


def _channel(
    path: Path, fields: dict[str, str], zone: dict[str, str], readings: list[str]
) -> Channel | None:
    """Return one series of readings, or None if they are over an hour long.

    Messages give a reading's number in place of a row.
    """
    starts, durations, values = (readings[first::3] for first in range(3))
    durations = [each or fields.get("intervalLength", "") for each in durations]
    columns = [pa.array(each, pa.string()) for each in (starts, durations, values)]
    lines = np.arange(1, len(starts) + 1)
    table = Table(path, ["start", "duration", "value"], Rows(columns), lines, ",")
    clock, lengths = table.numbers(0), table.numbers(1)
    if (is_faulty := (clock < 365 * DAY) | (clock > 230 * 365 * DAY)).any():
        row = int(is_faulty.argmax())
        raise UserError(f"{table.where(0, row)}: {clock[row]:g} is not a date and time.")
    power = fields.get("powerOfTenMultiplier") or "0"
    if power not in map(str, range(-12, 13)):
        raise UserError(f"{path}: '{power[:40]}' is not a valid powerOfTenMultiplier.")
    if np.median(lengths) > HOUR:
        return None
    scaled = pa.array(table.numbers(2, allow_blank=True) * 10.0 ** int(power)).cast(pa.string())
    unit, direction = _UNITS.get(fields.get("uom", "")), fields.get("flowDirection", "1")
    is_electricity = unit and fields.get("commodity", "1") in _ELECTRICITY
    name = _DIRECTIONS.get(direction, f"flowDirection {direction}")
    return Channel(
        *(name, name, Table(path, [name], Rows([scaled]), lines, ","), 0),
        times=local_times(clock, lengths, zone),
        role=_DIRECTIONS.get(direction) if is_electricity else OTHER,
        unit=unit,
        is_register=True,
    )
