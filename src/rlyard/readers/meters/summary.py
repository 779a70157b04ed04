"""How files of readings, prices or carbon were read, and their totals."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from rlyard.readers.meters.balance import Meter
from rlyard.readers.meters.config import ReadingConfig
from rlyard.readers.meters.exports import read_exports
from rlyard.readers.meters.joining import shared_period
from rlyard.readers.meters.series import TimeSeries
from rlyard.readers.meters.side_series import SeriesRequest, read_one
from rlyard.system.durations import HOUR, as_text

_TITLES = {"import_kwh": "import", "export_kwh": "export", "load_kwh": "load", "pv_kwh": "PV"}


@dataclass(frozen=True)
class Summary:
    figures: dict[str, Any]
    lines: list[str]


def summarise_meters(files: Sequence[Path], config: ReadingConfig) -> Summary:
    read = read_exports(files, config)
    step, notes = math.lcm(*(each.step for each in read.energy.values())), list(read.notes)
    on_one_step = replace(read, energy={k: each.at_step(step) for k, each in read.energy.items()})
    starts, clock = shared_period(on_one_step, (), config, least=HOUR)
    first, end = int(starts[0]), int(starts[-1]) + step
    totals = [_totals(meter, first, end) for meter in read.meters.values()]
    figures: dict[str, Any] = {"buildings": len(totals), "hours": _hours(end - first)}
    for key in _TITLES:
        is_known = all(key in own for own in totals)
        figures[key] = round(sum(own[key] for own in totals), 6) if is_known else None
    amounts = (
        f"{title} {'unknown' if figures[key] is None else f'{figures[key]:,.1f} kWh'}"
        for key, title in _TITLES.items()
    )
    lines = [*notes, *read.notes[len(notes) : -1], "", _period(clock, step, notes)]
    count = f"{len(totals)} building{'s' if len(totals) > 1 else ''}"
    return Summary(figures, [*lines, f"{count}: {', '.join(amounts)}."])


def _totals(meter: Meter, first: int, end: int) -> dict[str, float]:
    """Return a building's kWh with no battery. Where the grid is not metered, a step is netted."""

    def kilowatt_hours(series: TimeSeries) -> np.ndarray:
        return series.between(first, end).values * series.step / HOUR

    load, pv = kilowatt_hours(meter.load), kilowatt_hours(meter.pv)
    if meter.grid:
        bought, sold = (kilowatt_hours(each) for each in meter.grid)
        own = {"import_kwh": bought, "export_kwh": sold}
    else:
        own = {"import_kwh": np.maximum(load - pv, 0), "export_kwh": np.maximum(pv - load, 0)}
    if not meter.is_grid:
        own["load_kwh"] = np.maximum(load, 0) - np.minimum(pv, 0)
        own["pv_kwh"] = np.maximum(pv, 0) - np.minimum(load, 0)
    return {key: float(values.sum()) for key, values in own.items()}


def summarise_series(wanted: SeriesRequest, config: ReadingConfig) -> Summary:
    series = read_one(wanted, config, notes := list[str]())
    values, unit = series.values, "for a kWh" if wanted.quantity == "tariff" else "kg for a kWh"
    figures = {"hours": _hours(len(values) * series.step), "mean": round(float(values.mean()), 9)}
    spread = f"Mean {values.mean():.4g} {unit}, from {values.min():.4g} to {values.max():.4g}."
    return Summary(figures, [*notes, "", _period(series.clock, series.step, notes), spread])


def _hours(seconds: int) -> float:
    return seconds // HOUR if seconds % HOUR == 0 else round(seconds / HOUR, 4)


def _period(clock: np.ndarray, step: int, notes: Sequence[str]) -> str:
    gaps = "Gaps were filled, as above" if any(" gaps " in note for note in notes) else "No gaps"
    return (
        f"{_hours(len(clock) * step):,} hours from {as_text(clock[0])} until "
        f"{as_text(clock[-1] + step)}, in steps of {step // 60} minutes. {gaps}."
    )
