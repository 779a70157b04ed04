"""From meter exports and tariffs to a site's whole days, at one step."""

from __future__ import annotations

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from rlyard.readers.meters.exports import Readings, read_exports
from rlyard.readers.meters.files import tables_at
from rlyard.readers.meters.home_clock import HomeClock
from rlyard.readers.meters.joining import load_and_pv, shared_period
from rlyard.readers.meters.series import TimeSeries
from rlyard.readers.meters.side_series import MOST_CARBON, MOST_PRICE, SeriesRequest, read_one
from rlyard.readers.tables import natural_order, plain_name
from rlyard.system.durations import DAY, HOUR
from rlyard.system.errors import UserError, suggestion
from rlyard.tasks.site.both_ways import read_both_ways
from rlyard.tasks.site.calendar import weekday_of
from rlyard.tasks.site.config import STEPS, SiteConfig
from rlyard.tasks.site.period import Period
from rlyard.tasks.site.tariffs import Tariff


@dataclass(frozen=True)
class SiteData:
    names: list[str]  # The meters' names, in the order of the period's columns.
    period: Period
    step: int
    price_step: int
    timezone: str | None  # The zone of the period's clock, or None if it is not known.
    at_the_grid: list[bool]  # Whether each meter knows only its import and export.
    notes: list[str]  # How the files were read.


def read_files(config: SiteConfig) -> tuple[Readings, dict[str, TimeSeries]]:
    """Read the meters, and return them with the series of each tariff that is a file."""
    files = dict.fromkeys(file for source in config.data or () for file in tables_at(source))
    read, series = read_exports(files, config.meters) if files else Readings(), {}
    for key, tariff in config.tariffs():
        if not tariff.file:
            continue
        path, stamps = Path(tariff.file), tariff.stamps or config.meters.stamps
        if stamps == "end" and not tariff.stamps and not any(map(path.samefile, files)):
            raise UserError(
                f"site.{key}: the meters' times mark the ends of their intervals. Say which those "
                f"of {path} mark, as {{file: {path}, stamps: start}} or end."
            )
        side = None if key == "carbon" else key.removesuffix("_price")
        wanted = SeriesRequest("tariff" if side else "carbon", f"site.{key}", tariff, side)
        series[key] = read_one(wanted, config.meters, read.notes)
    return read, series


def site_data(config: SiteConfig, read: Readings, series: dict[str, TimeSeries]) -> SiteData:
    """Put the meters and the tariffs on one step, over the whole days that they share."""
    step = _step_of(config, read)
    read.energy = {key: each.at_step(step) for key, each in read.energy.items()}
    home = HomeClock.of(read, config.meters)
    read.notes += home.notes
    starts, clock = shared_period(read, series.values(), config.meters)
    _check_names(config, read)
    rows = _whole_days(clock, step, config.days)
    starts, clock = starts[rows], clock[rows]
    meters = sorted(read.names, key=natural_order)
    load, pv = np.stack([load_and_pv(read, meter, starts) for meter in meters], axis=-1)
    at_the_grid = [meter in read.meters and read.meters[meter].is_grid for meter in meters]
    if any(at_the_grid) and config.pv_scale != 1:
        raise UserError("site.pv_scale needs the PV, which a grid meter doesn't know. Remove it.")
    shared = np.minimum(load, pv) * at_the_grid  # A grid meter's step keeps only its net.
    load, pv = load - shared, pv - shared
    metered = [read.meters[meter] for meter in meters if meter in read.meters]
    if (both_ways := read_both_ways(metered, starts, step, config)) is not None:
        read.notes.append(
            f"{both_ways.sum() * step / HOUR:,.1f} kWh flow both ways within a step, and each way "
            "is billed. If you pay only for each step's difference, set site.netted to true."
        )

    values = {key: np.zeros(len(clock)) for key in ("import_price", "export_price", "carbon")}
    intervals = [HOUR]
    for key, tariff in config.tariffs():
        if tariff.file:
            values[key] = tariff.charged(series[key].at_step(step).during(starts))
        else:
            values[key] = _on_schedule(key, tariff, clock, step, home)
            is_large = key != "carbon" and np.abs(values[key]).mean() > MOST_PRICE
            if is_large and config.currency in ("€", "£", "EUR", "GBP", "USD", "CHF"):
                raise UserError(f"site.{key} is in {config.currency} for a kWh, such as 0.3.")
        if key != "carbon":
            intervals.append(series[key].step if tariff.file else tariff.interval)
    if not 0 <= values["carbon"].min() <= values["carbon"].max() <= MOST_CARBON:
        raise UserError("site.carbon is in kg for a kWh, such as 0.35.")
    price_step = math.gcd(*intervals)
    if price_step % step:
        read.notes.append("A price that changes within a step counts with its mean over that step.")
        price_step = step
    period = Period(clock, load, pv * config.pv_scale, **values, both_ways=both_ways)
    if not home.zone and np.ptp(clock - starts):
        read.notes.append("The clocks change, so `rlyard control` needs site.meters.timezone.")
    names = [read.names[name] for name in meters]
    return SiteData(names, period, step, price_step, home.zone, at_the_grid, read.notes)


def _step_of(config: SiteConfig, read: Readings) -> int:
    own = math.lcm(60, *(each.step for each in read.energy.values()))
    if config.step is None:
        return own
    if 60 * config.step % own:
        choices = ", ".join(str(minutes) for minutes in STEPS if 60 * minutes % own == 0)
        raise UserError(
            f"site.step is {config.step}, but the data has steps of {own // 60} minutes. "
            f"Choose from: {choices}."
        )
    return 60 * config.step


def _check_names(config: SiteConfig, read: Readings) -> None:
    for key, names in (
        ("meters.buildings", config.meters.buildings),
        ("batteries", config.batteries),
    ):
        if unknown := [name for name in names if plain_name(name) not in read.names]:
            hint = suggestion(unknown[0], read.names.values())
            raise UserError(f"site.{key}: the data has no home {unknown[0]}. {hint}")


def _whole_days(clock: np.ndarray, step: int, most: int | None) -> np.ndarray:
    day = clock // DAY
    first = day[0] + (clock[0] % DAY > 0)
    end = (clock[-1] + step) // DAY
    rows = np.flatnonzero((first <= day) & (day < min(end, first + (most or end))))
    if not len(rows):
        raise UserError("site.data has no whole day, from midnight to midnight.")
    return rows


def _on_schedule(
    key: str, tariff: Tariff, clock: np.ndarray, step: int, home: HomeClock
) -> np.ndarray:
    table = tariff.on_schedule(step)
    home.check_schedule(f"site.{key}", table)
    return table[(weekday_of(clock // DAY) >= 5).astype(int), clock % DAY // step]
