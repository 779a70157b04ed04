"""Reading a file of prices, carbon intensities or weather."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from rlyard.system.errors import UserError
from rlyard.tasks.meters import headers
from rlyard.tasks.meters.config import ReadingConfig
from rlyard.tasks.meters.meter_tables import open_export
from rlyard.tasks.meters.timeline import Timeline, TimeSeries

MOST_CARBON = 3.0  # kg for a kWh. Lignite is near 1.2.
_TEMPERATURE = "outdoor_dry_bulb_temperature"
# The plausible range of each quantity, and the advice for a value outside it.
_RANGES = {
    "carbon": (0, MOST_CARBON, "kg for a kWh. If these are grams, put (g/kWh) in the header"),
    _TEMPERATURE: (-70, 60, "°C. If these are Fahrenheit, put (°F) in the header"),
}


def read_series(
    key: str, path: Path, config: ReadingConfig, notes: list[str]
) -> dict[str, TimeSeries]:
    """Read the `tariff`, `carbon` or `weather` file into series, by quantity."""
    timeline = Timeline(open_export(path, config), config, notes)
    others = _value_columns(timeline)
    wanted, series = headers.WEATHER if key == "weather" else (key,), {}
    for quantity in wanted:
        found = [i for i, header in others.items() if headers.quantity_of(header) == quantity]
        found = found or ([*others] if len(others) == len(wanted) == 1 else [])
        if len(found) > 1:
            names = " and ".join(others[i] for i in found)
            raise UserError(f"{path}: {names} may each be the {quantity}. Keep one.")
        for column in found:
            series[quantity] = timeline.series(column, _values(timeline, column, quantity))
            unit = {"tariff": " for a kWh", "carbon": " kg for a kWh"}.get(key, "")
            notes.append(
                f"{quantity}: {series[quantity].values.mean():.3g}{unit} on average, from "
                f"'{others[column]}' in {timeline}."
            )
    if not series:
        words = {"tariff": "price", "weather": "temperature, humidity, direct or diffuse"}
        raise UserError(f"{path}: no header says {words.get(key, key)}.")
    return series


def read_prices(
    key: str, path: Path, header: str | None, is_export: bool, config: ReadingConfig
) -> tuple[TimeSeries, list[str]]:
    """One of a file's prices, which may have those of imports and of exports, and notes on it."""
    timeline = Timeline(open_export(path, config), config, notes := list[str]())
    others = _value_columns(timeline)
    words = {column: set(headers.words(each)) for column, each in others.items()}
    selling = [column for column in others if words[column] & headers.SELLING]
    found = [c for c in others if headers.quantity_of(others[c]) == "tariff" and c not in selling]
    if header:
        found = [
            column for column in others if column == headers.column_named(timeline.table, header)
        ]
    elif len(others) == 1:
        found = [*others]
    elif is_export and selling:  # With no word for a price, it may be the energy that is exported.
        found = [column for column in selling if words[column] & headers.PRICE]
    if not header:
        other_way = headers.BUYING if is_export else headers.SELLING
        found = [column for column in found if not words[column] & other_way]
    if len(found) != 1:
        raise UserError(
            f"{path}: which of {', '.join(others.values())} is the price? Give its header "
            f"in {key}, as {{file: ..., column: ...}}."
        )
    series = timeline.series(found[0], _values(timeline, found[0], "tariff"))
    mean = f"{series.values.mean():.3g} for a kWh on average"
    return series, [*notes, f"{key}: {mean}, from '{others[found[0]]}' in {timeline}."]


def _value_columns(timeline: Timeline) -> dict[int, str]:
    return {
        column: header
        for column, header in enumerate(timeline.table.header)
        if header and not headers.is_time(header) and column not in timeline.columns
    }


def _values(timeline: Timeline, column: int, quantity: str) -> np.ndarray:
    header = timeline.table.header[column]
    values = timeline.readings(column) * headers.scale_of(header, quantity)
    if quantity == _TEMPERATURE and {"f", "degf", "fahrenheit"} & {*headers.words(header)}:
        values = (values - 32) / 1.8
    low, high, advice = _RANGES.get(quantity, (-1e9, 1e9, "in any unit"))
    if (out_of_range := (values < low) | (values > high)).any():
        row = int(out_of_range.argmax())
        raise UserError(
            f"{timeline.table.where(column, row)}: it can't be {values[row]:g} {advice}."
        )
    return values
