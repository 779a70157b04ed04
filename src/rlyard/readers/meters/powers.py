"""Each channel of energy or power in kW: its unit, and whether it is a running total."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from rlyard.readers.meters import samples
from rlyard.readers.meters.channels import Channel
from rlyard.readers.meters.config import ReadingConfig
from rlyard.readers.meters.headers import ENERGY_UNITS, words
from rlyard.readers.meters.timeline import PlacedChannel, place_intervals
from rlyard.system.durations import HOUR
from rlyard.system.errors import UserError

# With no unit given, a mean above this may be a home's Wh, so kWh is not assumed.
_MOST_ASSUMED_KWH = 50
_MOST_READING = 1e12
LEAST_PEAK_KW = 0.02  # A home's kW or kWh, taken for W or Wh, stay below this.


class Powers:
    """The channels in kW.

    Each is read when it is first needed, so that a fault in an unused one stops nothing.
    """

    def __init__(self, channels: Sequence[Channel], config: ReadingConfig) -> None:
        self._config, self._read = config, dict[Channel, PlacedChannel]()
        self._beside = defaultdict(list)
        for channel in channels:
            self._beside[channel.path, channel.owner].append(channel)
        self._spans = {key: span_of(own) for key, own in self._beside.items()}
        self._have_totals: dict[object, bool] = {}

    def of(self, channel: Channel, is_signed: bool = False) -> PlacedChannel:
        if channel not in self._read:
            self._read[channel] = self._in_kilowatts(channel, is_signed or channel.role == "net")
        return self._read[channel]

    def shape_of(self, channel: Channel) -> PlacedChannel | None:
        """Return a channel on its grid of times, in any unit, or None if it can't be read."""
        for unit in (channel.unit, "kwh"):
            with suppress(UserError):
                return self.of(channel if unit == channel.unit else replace(channel, unit=unit))
        return None

    def is_idle(self, channel: Channel) -> bool:
        shape = self.shape_of(channel)
        return shape is not None and not np.nan_to_num(shape.series.values).any()

    def _in_kilowatts(self, channel: Channel, is_signed: bool) -> PlacedChannel:
        given = self._config.unit and self._config.unit.lower()
        if (is_too_large := np.abs(channel.values) > _MOST_READING).any():
            row = int(is_too_large.argmax())
            value = channel.values[row]
            raise UserError(f"{channel.where(row)}: {value:g} is too large for a reading.")
        placed = self._in_unit(channel, channel.unit or given, is_signed)
        if channel.unit and given and given != channel.unit and self.is_implausible(placed):
            return self._in_unit(channel, given, is_signed)  # The header is wrong.
        return placed

    def is_implausible(self, placed: PlacedChannel) -> bool:
        sizes = np.abs(np.nan_to_num(placed.series.values))
        return bool(sizes.mean() > self._config.most_mean_kw or 0 < sizes.max() < LEAST_PEAK_KW)

    def _in_unit(self, channel: Channel, unit: str | None, is_signed: bool) -> PlacedChannel:
        config, span = self._config, self._spans[channel.path, channel.owner]
        size, is_power = ENERGY_UNITS[unit or "kwh"]
        if not (is_power and channel.unit) and self._is_total(channel, is_power):
            if is_power:  # That unit is for the file's other columns.
                unit, size = None, 1.0
            placed = samples.place_totals(channel, config, span, is_signed)
            doubt = None
        elif samples.is_uneven(channel) and (is_power or not unit):
            placed, doubt = samples.place_held(channel, config, span), "W or kW"
        else:
            placed = place_intervals(channel, config, not is_power, channel.values * size)
            minutes, size = placed.series.step // 60, 1.0
            is_short = placed.series.step < HOUR
            doubt = f"kW or kWh, which differ in rows of {minutes} minutes" if is_short else None
        if not unit:
            if not doubt and np.abs(np.nan_to_num(placed.series.values)).mean() > _MOST_ASSUMED_KWH:
                doubt = "kWh or Wh"
            if doubt:
                raise UserError(
                    f"{channel.where(0)}: the header doesn't say if this is {doubt}. "
                    f"Set {config.key}.unit to kWh, Wh, kW or W."
                )
        spelt = (unit or "kwh").replace("w", "W").replace("m", "M")
        series = placed.series.with_values(placed.series.values * size)
        return replace(placed, series=series, how=f"as {spelt} in {placed.how}")

    def _is_total(self, channel: Channel, may_be_power: bool) -> bool:
        if self._config.cumulative is not None and not may_be_power:
            return self._config.cumulative
        verdict = samples.is_running_total(channel, self._config.key)
        if verdict is not None or may_be_power or "power" in words(channel.label):
            return bool(verdict)
        # A register that hardly changes is of the same kind as those beside it.
        key = channel.path, channel.owner
        if key not in self._have_totals:
            verdicts = set(map(self._verdict, self._beside[key]))
            self._have_totals[key] = True in verdicts and False not in verdicts
        return self._have_totals[key] or channel.times.is_log_of_changes

    def _verdict(self, channel: Channel) -> bool | None:
        if not (channel.unit and ENERGY_UNITS[channel.unit][1]):
            with suppress(UserError):
                return samples.is_running_total(channel, self._config.key)
        return None


def span_of(channels: Sequence[Channel]) -> tuple[float, float]:
    """Return the first and the last time of any of the channels, on their file's clock."""
    clocks = [times.clock for times in {id(c.times): c.times for c in channels}.values()]
    return min(clock.min() for clock in clocks), max(clock.max() for clock in clocks)
