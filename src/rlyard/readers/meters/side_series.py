"""Reading a file of prices, carbon intensities or weather."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from rlyard.readers.meters import headers, samples
from rlyard.readers.meters.channels import Channel, channels_named, listing_in_errors, quoted
from rlyard.readers.meters.config import ReadingConfig, SeriesFile
from rlyard.readers.meters.gaps import at_task_step, without_gaps
from rlyard.readers.meters.layouts import open_channels
from rlyard.readers.meters.powers import span_of
from rlyard.readers.meters.series import TimeSeries
from rlyard.readers.meters.timeline import place_intervals
from rlyard.readers.meters.vocabulary import is_price, phrase
from rlyard.system.durations import DAY
from rlyard.system.errors import UserError

MOST_CARBON = 3.0  # kg for a kWh. Lignite is near 1.2.
MOST_PRICE, LEAST_MEAN = 2.0, 0.002  # For a kWh on average, in a currency as large as the euro.
_TEMPERATURE = "outdoor_dry_bulb_temperature"
_LARGE_CURRENCIES = re.compile(r"[€£]|\b(eur|euros?|usd|gbp|chf|aud|cad|nzd)\b")
_EXAMPLES = {"tariff": "EUR/kWh, ct/kWh or EUR/MWh", "carbon": "kg/kWh or g/kWh"}


@dataclass(frozen=True)
class SeriesRequest:
    """A request for one series of a file of prices, carbon or weather."""

    quantity: str  # tariff, carbon, or one of `headers.WEATHER`.
    key: str  # The dotted key of `source`, for messages.
    source: SeriesFile
    side: str | None = None  # For a price: import or export.


def read_series(
    key: str, path: Path, config: ReadingConfig, notes: list[str], source: SeriesFile | None = None
) -> dict[str, TimeSeries]:
    """Read the `tariff`, `carbon` or `weather` file into series, by quantity."""
    source = source or SeriesFile(file=str(path))
    if key != "weather":
        return {key: read_one(SeriesRequest(key, f"{config.key}.{key}", source), config, notes)}
    channels, series = open_channels(path, config), {}
    with listing_in_errors(channel.name for channel in channels):
        for quantity in headers.WEATHER:
            found = [each for each in channels if headers.quantity_of(each.label) == quantity]
            if len(found) > 1:
                names = " and ".join(each.name for each in found)
                raise UserError(f"{path}: {names} may each be the {quantity}. Keep one.")
            if found:
                series[quantity] = _series(
                    found[0], SeriesRequest(quantity, key, source), config, notes
                )
        if not series:
            raise UserError(f"{path}: no header says temperature, humidity, direct or diffuse.")
    return series


def read_one(wanted: SeriesRequest, config: ReadingConfig, notes: list[str]) -> TimeSeries:
    """Read a price in its currency for a kWh, or a carbon intensity in kg for a kWh."""
    reading = _with_own_keys(config, wanted.source)
    channels = open_channels(Path(wanted.source.file or ""), reading)
    with listing_in_errors(channel.name for channel in channels):
        local = reading.model_copy(update={"timezone": config.timezone or reading.timezone})
        return _series(_choose(channels, wanted), wanted, local, notes)


def chosen_channel(wanted: SeriesRequest, config: ReadingConfig) -> Channel:
    """Return the column or register that `read_one` reads."""
    channels = open_channels(Path(wanted.source.file or ""), _with_own_keys(config, wanted.source))
    return _choose(channels, wanted)


def _with_own_keys(config: ReadingConfig, source: SeriesFile) -> ReadingConfig:
    own = source.model_dump(include={"stamps", "timezone", "date_order", "time_column"})
    return config.model_copy(update={key: value for key, value in own.items() if value})


def _choose(channels: Sequence[Channel], wanted: SeriesRequest) -> Channel:
    if len({channel.owner for channel in channels}) > 1:
        channels = [replace(each, name=f"{each.owner} {each.name}") for each in channels]
    if column := wanted.source.column:
        found = channels_named(column, channels) or [
            each for each in channels if f" {phrase(column)} " in f" {phrase(each.name)} "
        ]
    elif wanted.quantity == "carbon":
        found = [each for each in channels if headers.quantity_of(each.label) == "carbon"]
        found = found or (list(channels) if len(channels) == 1 else [])
    else:
        found = _prices(channels, wanted.side)
    if len(found) != 1:
        what = "price" if wanted.quantity == "tariff" else "carbon intensity"
        raise UserError(
            f"{channels[0].path}: which of {quoted(each.name for each in found or channels)} is "
            f"the {what}? Set {wanted.key}.column to it, as in {{file: ..., column: ...}}."
        )
    return found[0]


def _prices(channels: Sequence[Channel], side: str | None) -> list[Channel]:
    said = {each: set(headers.words(each.label)) for each in channels}
    priced = [
        each
        for each in channels
        if (is_price(each.label) or said[each] & headers.PRICE)
        and not said[each] & {"cost", "forecast"}
        and headers.quantity_of(each.label) != "carbon"
    ]
    selling = [each for each in channels if said[each] & headers.SELLING]
    if len(channels) == 1:
        priced = list(channels)
    elif side == "export" and selling:  # With no word for a price, it may be the exported energy.
        priced = [each for each in selling if each in priced]
    other_way = headers.BUYING if side == "export" else headers.SELLING
    return [each for each in priced if not said[each] & other_way]


def _series(
    channel: Channel, wanted: SeriesRequest, config: ReadingConfig, notes: list[str]
) -> TimeSeries:
    scale, shift = _to_our_unit(channel, wanted)
    if samples.is_uneven(channel):
        placed = samples.place_held(channel, config, span_of([channel]), longest=3 * DAY)
    else:
        placed = place_intervals(channel, config, per_hour=False)
    known = placed.series.starts[~np.isnan(placed.series.values)]
    if not len(known):
        raise UserError(f"{channel.source} has no values.")
    series = placed.series.between(known[0], known[-1] + placed.series.step)
    series = series.with_values((series.values - shift) * scale)
    notes += placed.notes
    series = without_gaps(series, [placed], config, notes, is_energy=False)
    unit = {"tariff": " for a kWh", "carbon": " kg for a kWh"}.get(wanted.quantity, "")
    notes.append(
        f"{wanted.key if wanted.side else wanted.quantity}: {series.values.mean():.3g}{unit} on "
        f"average, from '{channel.name}' in {placed.how}."
    )
    return at_task_step(series, series.step, config.shortest_step, is_energy=False)


def _to_our_unit(channel: Channel, wanted: SeriesRequest) -> tuple[float, float]:
    """Return the factor that converts a channel's unit, and what to subtract before it.

    Values that are implausible after that conversion are refused.
    """
    quantity, unit = wanted.quantity, wanted.source.unit
    if unit and not headers.unit_of(unit) and headers.scale_of(unit, quantity) == 1:
        raise UserError(f"{wanted.key}.unit is '{unit}', but should be like {_EXAMPLES[quantity]}.")
    label = unit or " ".join([channel.table.header[channel.column], channel.unit_text])
    scale, shift = headers.scale_of(label, quantity), 0.0
    if quantity == _TEMPERATURE and {"f", "degf", "fahrenheit"} & {*headers.words(label)}:
        scale, shift = 1 / 1.8, 32.0
    values = (channel.values - shift) * scale
    cure = f"Set {wanted.key}.unit to its true unit, such as {_EXAMPLES.get(quantity)}"
    low, high, advice = {
        "carbon": (0, MOST_CARBON, f"kg for a kWh. {cure}"),
        _TEMPERATURE: (-70, 60, "°C. If these are Fahrenheit, put (°F) in the header"),
    }.get(quantity, (-1e9, 1e9, "in any unit"))
    if (out_of_range := (values < low) | (values > high)).any():
        row = int(out_of_range.argmax())
        raise UserError(f"{channel.where(row)}: it can't be {values[row]:g} {advice}.")
    mean = float(np.abs(values[~np.isnan(values)]).sum() / max((~np.isnan(values)).sum(), 1))
    # A price in another currency, such as yen, may be large.
    may_be_large = (
        "/" in label and headers.unit_of(label) and not _LARGE_CURRENCIES.search(label.lower())
    )
    is_large = quantity == "tariff" and mean > MOST_PRICE and not may_be_large
    if quantity in _EXAMPLES and not unit and (is_large or 0 < mean < LEAST_MEAN):
        raise UserError(
            f"{channel.source} comes to {mean:.3g} for a kWh on average, which is implausible. "
            f"{cure}, as in {{file: ..., unit: ...}}."
        )
    return scale, shift
