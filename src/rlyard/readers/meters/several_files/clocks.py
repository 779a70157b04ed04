"""Putting the times of one series' files on one clock."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from rlyard.readers.meters.channels import Channel
from rlyard.readers.meters.clocks import in_utc, offsets_at
from rlyard.readers.meters.config import ReadingConfig
from rlyard.readers.meters.several_files.pieces import step_of
from rlyard.readers.meters.time_columns import RowTimes
from rlyard.readers.timestamps import Times
from rlyard.system.durations import DAY
from rlyard.system.errors import UserError


def on_one_clock(channels: Sequence[Channel], config: ReadingConfig) -> list[RowTimes]:
    """Return each file's times, all with or all without offsets, and stamped at the same end."""
    times = [channel.times for channel in channels]
    zones = {each.zone for each in times if each.zone}
    zone = zones.pop() if len(zones) == 1 else config.zone or min(zones, key=str, default=None)
    offsets = [each.times.offsets for each in times if each.times.offsets is not None]
    is_mixed = 0 < len(offsets) < len(times)
    if zone and len(offsets) < len(times):
        for place, each in enumerate(times):
            if each.times.offsets is not None:
                instants = each.clock - each.times.offsets
            elif each.zone and each.zone != zone:
                instants = in_utc(each.clock, each.zone)
            else:
                continue
            times[place] = _at(each, instants + offsets_at(instants, zone), None)
    elif is_mixed:
        _check_files_meet(channels, config)
        # The files without offsets are on the others' clock, whose offset may never change.
        offset = offsets[0][0] if np.ptp(np.concatenate(offsets)) == 0 else None
        for place, each in enumerate(times):
            own = None if offset is None else np.full(len(each.clock), offset)
            times[place] = replace(each, times=each.times._replace(offsets=own))
    marks = {each.stamps or config.stamps for each in times} - {None}
    if len(marks) > 1:
        times = [_as_starts(each, config) for each in times]
    stamps = next((each.stamps for each in times if each.stamps), None)
    return [replace(each, zone=zone, stamps=stamps) for each in times]


def _at(times: RowTimes, clock: np.ndarray, offsets: np.ndarray | None) -> RowTimes:
    return replace(times, times=Times((clock // DAY).astype(np.int64), clock % DAY, offsets))


def _as_starts(times: RowTimes, config: ReadingConfig) -> RowTimes:
    if (times.stamps or config.stamps) == "end":
        times = _at(times, times.clock - step_of(times.clock), times.times.offsets)
    return replace(times, stamps="start")


def _check_files_meet(channels: Sequence[Channel], config: ReadingConfig) -> None:
    """Refuse a mix of files with and without offsets, unless their times show one clock.

    They show it if one file starts at the time of day at which the other ends.
    """
    for earlier, later in pairwise(channels):
        anchored, local = sorted((earlier, later), key=lambda c: c.times.times.offsets is None)
        if anchored.times.times.offsets is None or local.times.times.offsets is not None:
            continue
        apart = later.times.clock.min() - earlier.times.clock.max()
        if apart % DAY not in (0, step_of(earlier.times.clock), step_of(later.times.clock)):
            raise UserError(
                f"{anchored.path} has times with an offset from UTC, but {local.path} has none. "
                f"Set {config.key}.timezone to the zone of the file that has none."
            )
