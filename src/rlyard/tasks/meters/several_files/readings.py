"""The numbers of one series' files, in one unit."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from rlyard.system.durations import DAY, HOUR
from rlyard.system.errors import UserError
from rlyard.tasks.meters.channels import Channel
from rlyard.tasks.meters.config import ReadingConfig
from rlyard.tasks.meters.headers import ENERGY_UNITS
from rlyard.tasks.meters.samples import is_running_total
from rlyard.tasks.meters.several_files.pieces import step_of

# A wrong decimal mark or unit is out by a thousand. Seasons differ by far less than its root.
_MOST_RATIO = 30


def in_one_unit(
    channels: Sequence[Channel], unit: str | None, config: ReadingConfig
) -> list[np.ndarray]:
    """Return each file's values in `unit`. The others settle a file's decimal mark and unit."""
    factors = [_factor(channel, unit, config) for channel in channels]
    values, faults = dict[int, np.ndarray](), dict[int, UserError]()
    for place, channel in enumerate(channels):
        try:
            values[place] = channel.values * factors[place]
        except UserError as error:
            faults[place] = error
    sizes = [_size(own) for place, own in values.items() if channels[place].unit or not unit]
    usual = float(np.median([each for each in sizes if each])) if any(sizes) else 0.0
    for place, fault in faults.items():
        channel, fitting = channels[place], []
        for mark in ".,":
            with suppress(UserError):
                own = channel.table.numbers(channel.column, True, mark) * factors[place]
                fitting += [own] if usual / _MOST_RATIO < _size(own) < usual * _MOST_RATIO else []
        if len(fitting) != 1:
            raise fault
        values[place] = fitting[0]
    for place, channel in enumerate(channels):
        size = _size(values[place])
        is_alike = usual / _MOST_RATIO**1.5 < size < usual * _MOST_RATIO**1.5
        if unit and not channel.unit and size and usual and not is_alike:
            raise UserError(
                f"{channel.source} gives no unit, and its numbers are of another size than those "
                "of the other files. Put its unit in its header."
            )
    _check_one_kind(channels, config)
    return [values[place] for place in range(len(channels))]


def _size(values: np.ndarray) -> float:
    """Return the mean size of the values other than 0, or 0 if there are none."""
    sizes = np.abs(values[np.nan_to_num(values) != 0])
    return float(sizes.mean()) if len(sizes) else 0.0


def _factor(channel: Channel, unit: str | None, config: ReadingConfig) -> float:
    own = channel.unit or (config.unit and config.unit.lower())
    if not own or not unit or own == unit:
        return 1.0
    (size, is_power), (wanted_size, wants_power) = ENERGY_UNITS[own], ENERGY_UNITS[unit]
    hours = step_of(channel.times.clock) / HOUR
    return size / wanted_size * hours ** (is_power - wants_power)


def _check_one_kind(channels: Sequence[Channel], config: ReadingConfig) -> None:
    """Refuse running totals in one file, and each interval's own amount in another."""
    kinds = {}
    for channel in channels:
        if np.ptp(channel.times.clock) > 2 * DAY:
            with suppress(UserError):
                kinds[is_running_total(channel, config.key)] = channel
    if True in kinds and False in kinds:
        raise UserError(
            f"{kinds[True].source} is a running total, but that of {kinds[False].path} is not. "
            "Download both in the same form."
        )
