"""Joining the meters that have been read: the period that they share, and each one's power."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from rlyard.readers.meters.balance import check_anchors
from rlyard.readers.meters.config import ReadingConfig
from rlyard.readers.meters.exports import Readings
from rlyard.readers.meters.series import TimeSeries
from rlyard.system.durations import DAY, HOUR, as_text
from rlyard.system.errors import UserError


def shared_period(
    read: Readings, series: Iterable[TimeSeries], config: ReadingConfig, least: int = 2 * DAY
) -> tuple[np.ndarray, np.ndarray]:
    """Return the steps that all meters and `series` cover, as instants and on the local clock."""
    meters, series = list(read.energy.values()), list(series)
    check_anchors([*meters, *series], config)
    last_in = max(meters, key=lambda each: each.starts[0])
    first_out = min(meters, key=lambda each: each.end)
    is_shared = last_in.starts <= first_out.starts[-1]
    if is_shared.sum() * last_in.step < least:
        if len(read.names) == 1:
            raise UserError(
                f"{last_in.source} covers {as_text(last_in.clock[0])} to "
                f"{as_text(last_in.clock[-1])}, which is less than two days. Give a longer period."
            )
        raise UserError(
            f"{last_in.source} starts on {as_text(last_in.clock[0])} and {first_out.source} ends "
            f"on {as_text(first_out.clock[-1])}, so the meters share less than "
            f"{'two days' if least > HOUR else 'an hour'}. Their names don't show them to be one "
            "building's. If they are, name them alike, as in 'home 2024-01.csv' and "
            f"'home 2024-02.csv', or list them, as in {config.key}.buildings: "
            "{home: {load: [FILE, FILE]}} (import for a grid meter). Otherwise give each "
            "building's readings for the same period."
        )
    starts, clock = last_in.starts[is_shared], last_in.clock[is_shared]
    for each in meters:
        if not np.array_equal(each.clock[np.isin(each.starts, starts)], clock):
            raise UserError(
                f"{each.source} is on another clock than {last_in.source}. "
                f"Set {config.key}.timezone."
            )
    was_cut = any(len(meter.starts) > len(starts) for meter in meters)
    for each in series:
        is_covered = (starts >= each.starts[0]) & (starts + last_in.step <= each.end)
        if is_covered.all():
            continue
        covers = f"{each.source} covers {as_text(each.clock[0])} to {as_text(each.clock[-1])}"
        if is_covered.sum() * last_in.step < least:
            raise UserError(
                f"{covers}, but the meters {as_text(clock[0])} to {as_text(clock[-1])}, so they "
                "share less than two days. Give a file for the meters' period."
            )
        hours = (~is_covered).sum() * last_in.step / HOUR
        read.notes.append(f"{covers}. Only the overlap is used, without {hours:,g} metered hours.")
        starts, clock = starts[is_covered], clock[is_covered]
    if read.only_utc:
        read.notes.append(f"Hours and days go by UTC, since {config.key}.timezone is not set.")
    cut = ", which is all that the meters share" if was_cut else ""
    read.notes.append(
        f"{len(starts) * last_in.step // HOUR:,} hours from {as_text(clock[0])}{cut}."
    )
    return starts, clock


def load_and_pv(read: Readings, plain: str, starts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return one building's load and PV in kW. A negative value of either counts as the other."""
    load, pv = (read.energy[plain, each].during(starts) for each in ("load", "pv"))
    return np.maximum(load, 0) - np.minimum(pv, 0), np.maximum(pv, 0) - np.minimum(load, 0)
