"""One flow of a building, such as its import: the channels that add up to it, without gaps."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from rlyard.readers.meters import vocabulary
from rlyard.readers.meters.channels import Channel, quoted
from rlyard.readers.meters.config import ReadingConfig
from rlyard.readers.meters.powers import LEAST_PEAK_KW, Powers
from rlyard.readers.meters.roles import CONSUMING, Use
from rlyard.readers.meters.series import TimeSeries, aligned
from rlyard.readers.meters.shapes import (
    follows_the_sun,
    is_same,
    night_and_noon,
    side_by_side,
    take_turns,
)
from rlyard.readers.meters.timeline import PlacedChannel
from rlyard.system.durations import HOUR, as_text
from rlyard.system.errors import UserError

_SPIKE = 50  # Times the usual highest power.


@dataclass(frozen=True)
class Flow:
    role: str
    uses: Sequence[Use]
    powers: Powers
    config: ReadingConfig
    wrong_unit: str | None = None  # A unit that the file's headers give in place of `config.unit`.

    @property
    def is_idle(self) -> bool:
        return all(map(self.powers.is_idle, self.channels))

    @property
    def is_headed_load(self) -> bool:
        """Return whether a header says `load`.

        A `consumption` or a `load profile` does not count, since it may be an import.
        """
        said = (set(vocabulary.phrase(channel.label).split()) for channel in self.channels)
        return any("load" in own and not own & {"profile", "curve"} for own in said)

    @property
    def is_named(self) -> bool:
        return any(use.key for use in self.uses)

    @property
    def adds_phases(self) -> bool:
        labels = (vocabulary.phrase(part.channel.label) for part in self.parts)
        return sum(bool(vocabulary.PHASE.search(label)) for label in labels) > 1

    @property
    def channels(self) -> list[Channel]:
        return [channel for use in self.uses for channel in use.channels]

    @cached_property
    def parts(self) -> list[PlacedChannel]:
        """Return the channels that are added up. One that only repeats others is left out."""
        first, *others = self.uses
        for other in others:
            if not first.key or other.key != first.key or set(other.channels) & set(first.channels):
                raise UserError(
                    f"{first.channels[0].source} and {other.channels[0].source} both give the "
                    f"{self.role} of {first.building}. Name the right one, or list all that add "
                    f"up, in {self.config.key}.buildings.{first.building}.{self.role}."
                )
        return [part for use in self.uses for part in self._choose(use.channels)]

    @cached_property
    def series(self) -> TimeSeries:
        """Return the sum of the parts in kW, with NaN in its gaps."""
        if len(self.parts) == 1:
            return self.parts[0].series
        each = aligned([part.series for part in self.parts])
        values = np.stack([own.values for own in each])
        is_known = ~np.isnan(values)
        # A register may have rows only in its own hours.
        is_sparse = (is_known.sum(axis=0) > 1).mean() < 0.1
        is_gap = ~is_known.any(axis=0) if is_sparse else ~is_known.all(axis=0)
        clock = np.stack([own.clock for own in each])[
            is_known.argmax(axis=0), np.arange(len(is_gap))
        ]
        total = np.where(is_gap, np.nan, np.nansum(values, axis=0))
        source = f"{self.parts[0].channel.path}, {self.names}"
        return replace(each[0], clock=clock, values=total, source=source)

    @property
    def names(self) -> str:
        return " + ".join(quoted([part.channel.name]) for part in self.parts)

    @property
    def usual_step(self) -> int:
        return math.lcm(*(part.usual_step for part in self.parts))

    def _placed(self, channel: Channel) -> PlacedChannel:
        is_signed = self.role in ("net", "battery_net")
        if self.config.unit and channel.unit and channel.unit == self.wrong_unit:
            placed = self.powers.of(replace(channel, unit=self.config.unit.lower()), is_signed)
            if not self.powers.is_implausible(placed):
                return replace(placed, channel=channel)
        return self.powers.of(channel, is_signed)

    def _choose(self, channels: Sequence[Channel]) -> list[PlacedChannel]:
        channels = [c for c in channels if not vocabulary.is_stand_in(c.label)] or channels
        found = [self._placed(channel) for channel in channels]
        running = [each for each in found if np.nan_to_num(each.series.values).any()] or found[:1]
        if len(running) == 1:  # A register that stays at zero still covers its own hours.
            is_rates = all(vocabulary.is_part(channel.label) for channel in channels)
            return found if is_rates else running
        hourly = dict(
            zip(map(id, running), side_by_side([e.series for e in running], HOUR), strict=True)
        )
        kept: list[PlacedChannel] = []
        for each in sorted(running, key=lambda each: (each.usual_step, "h in" not in each.how)):
            label = each.channel.label  # Two phases may be equal, and yet are not the same.
            alike = (
                other for other in kept if not vocabulary.are_parts(label, other.channel.label)
            )
            if not any(is_same(hourly[id(each)], hourly[id(other)]) for other in alike):
                kept.append(each)
        total = np.sum([hourly[id(each)] for each in kept], axis=0)
        for each in kept:
            # One phase may equal the other two together, and yet is not their total.
            may_be_total = len(kept) > 2 and not vocabulary.is_part(each.channel.label)
            if len(kept) == 1 or (may_be_total and is_same(2 * hourly[id(each)], total)):
                return [each]
        wholes = [each for each in kept if not vocabulary.is_part(each.channel.label)]
        if len(wholes) == 1 and (total <= 2.05 * hourly[id(wholes[0])] + 1e-3).mean() > 0.99:
            return wholes
        are_strings = self.role == "pv" and all(vocabulary.is_string(e.channel.label) for e in kept)
        phases = [e for e in kept if vocabulary.PHASE.search(vocabulary.phrase(e.channel.label))]
        if not wholes and len(phases) < len(kept):  # Rates and phases each add up to the whole.
            left_out = {id(each) for each in phases} | {id(e) for e in running} - set(map(id, kept))
            return [each for each in found if id(each) not in left_out]
        if not wholes or are_strings or take_turns([each.series for each in kept]):
            return kept
        names = quoted(each.channel.name for each in kept)
        raise UserError(
            f"{channels[0].path}: {names} may each be the {self.role}. If they add up, set "
            f"{self.config.key}.{self.role} to [{names}]. Otherwise set it to the right one, and "
            f"{self.config.key}.ignore to the others."
        )

    def signed(self, notes: list[str], has_pv: bool = False) -> TimeSeries:
        """Check the series and return it with the usual signs.

        A net is positive when the building imports, and any other flow is positive.
        """
        series, key = self.series, self.config.key
        # A file's night in UTC may be the home's day, and then no other remedy is right.
        is_clock_unknown = self.parts[0].only_utc and not self.config.zone
        first = (
            f"Set {key}.timezone, since the file is in UTC. If the problem remains: "
            if is_clock_unknown
            else ""
        )
        if self.role == "net":
            night, noon = night_and_noon(series)
            if not self.config.positive and night < min(noon, 0):
                raise UserError(
                    f"{series.source} is negative at night, so it may count exports as positive. "
                    f"{first}Set {key}.positive to export or import."
                )
            sign = -1 if self.config.positive == "export" else 1
        elif self.role == "battery_net":
            sign = 1  # Only the other flows can settle it.
        else:
            sign = -1 if self.role not in CONSUMING and np.nansum(series.values) < 0 else 1
            if sign < 0:
                flow = {"pv": "generation", "export": "exports"}.get(self.role, self.role)
                notes.append(
                    f"{self.parts[0].channel.path}: {self.names} counts {flow} as negative."
                )
            self._check_negatives(sign)
        series = series.with_values(sign * series.values + 0.0)
        may_be_pv = self.role == "import" or (self.role == "load" and not has_pv)
        if may_be_pv and not self.is_named and follows_the_sun(series):
            raise UserError(
                f"{series.source} runs only by day, as PV or an export does. {first}Set {key}.pv, "
                f".export or .{self.role} to {self.names.replace(' + ', ', ')}, or to its file's "
                "name if another file has that header too."
            )
        if self.config.sizes == "refuse":
            self._check_size(series)
        return series

    def _check_negatives(self, sign: int) -> None:
        for part in self.parts if self.config.negatives == "refuse" else ():
            values = sign * part.channel.values
            if (values < 0).any():
                row, key = int((values < 0).argmax()), self.config.key
                names = self.names.replace(" + ", ", ")
                as_net = f" If this is import less export, set {key}.net to [{names}]."
                raise UserError(
                    f"{part.channel.where(row)}: this is a negative {self.role} of "
                    f"{-values[row]:g}.{as_net if self.role in CONSUMING else ''} If it marks a "
                    f"missing reading, empty such cells and set {key}.gaps. If it is a true "
                    f"reading, such as an inverter's own use, set {key}.negatives to keep."
                )

    def _check_size(self, series: TimeSeries) -> None:
        sizes, key = np.abs(np.nan_to_num(series.values)), self.config.key
        most, peak = self.config.most_mean_kw, sizes.max()
        cure = f"Set {key}.unit to its true unit, or {key}.cumulative to true if it only ever rises"
        if sizes.mean() > most:
            problem = f"is {sizes.mean():,.0f} kW on average"
        elif self.role in CONSUMING and 0 < peak < LEAST_PEAK_KW:
            problem, cure = (
                f"is never above {1000 * peak:.2g} W",
                f"Set {key}.unit to its true unit",
            )
        elif peak > most and peak > _SPIKE * np.quantile(sizes[sizes > 0], 0.95):
            problem = f"is {peak:,.0f} kW at {as_text(series.clock[sizes.argmax()])}"
            cure = f"Empty that cell and set {key}.gaps"
        else:
            return
        raise UserError(
            f"{series.source}, read {self.parts[0].how}, {problem}, which is implausible. "
            f"{cure}. If it is right, set {key}.sizes to keep."
        )


def with_one_unit(flows: dict[str, Flow], config: ReadingConfig) -> dict[str, Flow]:
    """Return the flows, with `unit` in place of each header's unit that it corrects anywhere.

    A small PV in Wh can pass for kWh, although the load beside it can't.
    """
    given = config.unit and config.unit.lower()
    for flow in flows.values():
        for channel in (each for each in flow.channels if given and each.unit not in (None, given)):
            shape = flow.powers.shape_of(channel)
            if shape and shape.how.lower().startswith(f"as {given} "):
                return {role: replace(own, wrong_unit=channel.unit) for role, own in flows.items()}
    return flows
