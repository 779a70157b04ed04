"""Joining the meters that have been read: the period that they share, and each one's power."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from rlyard.system.errors import UserError
from rlyard.system.tables import plain_name
from rlyard.system.timestamps import DAY, HOUR, as_text
from rlyard.tasks.meters.config import ReadingConfig
from rlyard.tasks.meters.exports import Readings
from rlyard.tasks.meters.timeline import TimeSeries


def shared_period(
    read: Readings, series: Iterable[TimeSeries], config: ReadingConfig
) -> tuple[np.ndarray, np.ndarray]:
    """The steps that all meters cover, as instants and on the local clock."""
    _check_columns(read, config)
    meters = list(read.energy.values())
    kinds = {each.anchored: each for each in (*meters, *series)}
    if len(kinds) > 1:
        raise UserError(
            f"{kinds[True].source} has times with an offset from UTC, but {kinds[False].source} "
            f"has none. Set {config.key}.timezone to that file's."
        )
    last_in, first_out = (
        max(meters, key=lambda each: each.starts[0]),
        min(meters, key=lambda each: each.starts[-1]),
    )
    shared = last_in.starts <= first_out.starts[-1]
    if shared.sum() * last_in.step < 2 * DAY:
        raise UserError(
            f"{last_in.source} starts on {as_text(last_in.clock[0])} and {first_out.source} ends "
            f"on {as_text(first_out.clock[-1])}, so the meters share less than two days. "
            "Each file is a building of its own: join those of one building."
        )
    starts, clock = last_in.starts[shared], last_in.clock[shared]
    for each in meters:
        if (each.clock[np.isin(each.starts, starts)].tolist()) != clock.tolist():
            raise UserError(
                f"{each.source} is on another clock than {last_in.source}. "
                f"Set {config.key}.timezone."
            )
    if read.only_utc:
        read.notes.append(f"Hours and days go by UTC, since {config.key}.timezone is not set.")
    was_cut = any(len(meter.starts) > len(starts) for meter in meters)
    cut = ", which is all that the meters share" if was_cut else ""
    read.notes.append(
        f"{len(starts) * last_in.step // HOUR:,} hours from {as_text(clock[0])}{cut}."
    )
    return starts, clock


def _check_columns(read: Readings, config: ReadingConfig) -> None:
    for (owner, _), series in read.energy.items():
        if (owner, "load") not in read.energy:
            raise UserError(
                f"{series.source} is the PV of {read.names[owner]}, which has no load. Name each "
                f"building's headers in {config.key}.buildings, as NAME: {{load: ..., pv: ...}}."
            )
    for name, entry in config.buildings.items():
        plain = plain_name(name)
        for quantity in ("load", "pv") if plain in read.names else ():
            if (header := getattr(entry, quantity)) and (plain, quantity) not in read.named:
                raise UserError(
                    f"{config.key}.buildings.{name}.{quantity}: there is no column '{header}'."
                )


def load_and_pv(read: Readings, plain: str, starts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """One building's, in kW. A negative value of either counts as the other."""
    load, pv = (
        read.energy[plain, each].during(starts)
        if (plain, each) in read.energy
        else np.zeros(len(starts))
        for each in ("load", "pv")
    )
    return np.maximum(load, 0) - np.minimum(pv, 0), np.maximum(pv, 0) - np.minimum(load, 0)
