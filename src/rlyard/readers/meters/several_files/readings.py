"""The numbers of one series' files, in one unit."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from rlyard.readers.meters.channels import Channel
from rlyard.readers.meters.config import ReadingConfig
from rlyard.readers.meters.headers import ENERGY_UNITS
from rlyard.readers.meters.samples import is_running_total
from rlyard.readers.meters.several_files.pieces import step_of
from rlyard.system.durations import DAY, HOUR
from rlyard.system.errors import UserError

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
    sizes = {place: size for place, own in values.items() if (size := _size(own))}
    # A cell such as 1.200 is taken to have a decimal point, unless the files then differ in size.
    are_uneven = bool(sizes) and max(sizes.values()) > _MOST_RATIO * min(sizes.values())
    choices = {
        place: _by_mark(channels[place]) for place in (*faults, *(sizes if are_uneven else ()))
    }
    doubtful = [place for place, own in choices.items() if place in faults or len(own) > 1]
    certain = [
        size
        for place, size in sizes.items()
        if place not in doubtful and (channels[place].unit or not unit)
    ]
    usual = float(np.median(certain)) if certain else 0.0
    for place in doubtful:
        scaled = (own * factors[place] for own in choices[place])
        fitting = [own for own in scaled if usual / _MOST_RATIO < _size(own) < usual * _MOST_RATIO]
        if len(fitting) == 1:
            values[place] = fitting[0]
        elif place in faults:
            raise faults[place]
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


def _by_mark(channel: Channel) -> list[np.ndarray]:
    """Return the channel's different readings, with a decimal point and with a decimal comma."""
    found: list[np.ndarray] = []
    for mark in ".,":
        with suppress(UserError):
            own = channel.table.numbers(channel.column, allow_blank=True, mark=mark)
            if not (found and np.array_equal(own, found[0], equal_nan=True)):
                found.append(own)
    return found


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
