"""The battery that a building already has: taking it out of the grid's flows, or asking for it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from rlyard.readers.meters import vocabulary
from rlyard.readers.meters.channels import Channel, quoted
from rlyard.readers.meters.config import BATTERY_ROLES, ReadingConfig
from rlyard.readers.meters.flows import Flow
from rlyard.readers.meters.hidden_battery import ZeroSteps, find_zero_steps
from rlyard.readers.meters.needed_flows import GRID, MAY_BE_IMPORT
from rlyard.readers.meters.series import TimeSeries
from rlyard.readers.meters.shapes import DARK_HOURS, hours_after_noon, stops_in_the_sun
from rlyard.readers.tables import plain_name
from rlyard.system.durations import DAY, HOUR, as_text
from rlyard.system.errors import UserError

_CLEAR_LOAD_KW = 0.15
_IDLE_KWH = 0.2  # A battery that moves less in a day is idle, or is not being metered.


@dataclass(frozen=True)
class OwnBattery:
    """What a building's files and params say of a battery that was there while it was metered."""

    name: str  # The building's.
    given: Mapping[str, Flow]  # All of its flows.
    others: Sequence[Channel]  # The channels of its files that have no use.
    config: ReadingConfig

    @property
    def has_flows(self) -> bool:
        return any(not flow.is_idle for flow in self._flows.values())

    @property
    def _flows(self) -> dict[str, Flow]:
        return {role: self.given[role] for role in BATTERY_ROLES if role in self.given}

    @property
    def _whole_flows(self) -> dict[str, Flow]:
        """Return the charge and the discharge, or else the signed flow, or else nothing."""
        flows = self._flows
        choices = [
            {role: flows[role] for role in roles}
            for roles in (("charge", "discharge"), ("battery_net",))
            if set(roles) <= set(flows) and not all(flows[role].is_idle for role in roles)
        ]
        return max(choices, key=lambda own: any(f.is_named for f in own.values()), default={})

    @property
    def _stated(self) -> bool | None:
        """Return the building's own `has_battery`, or else that of all buildings."""
        buildings = self.config.buildings.items()
        own = [e.has_battery for name, e in buildings if plain_name(name) == plain_name(self.name)]
        return next((each for each in (*own, self.config.has_battery) if each is not None), None)

    def has_no_building(self) -> UserError:
        source, key = next(iter(self._flows.values())).channels[0].source, self.config.key
        return UserError(
            f"{source} is a battery's flow, but {self.name} has no load or import. Add a column or "
            f"a file with one. For several buildings, set {key}.buildings, as "
            "NAME: {import: ..., export: ..., charge: ..., discharge: ...}."
        )

    def flows_within(self, flows: Mapping[str, Flow]) -> dict[str, Flow]:
        """Return the battery's flows that these include. A battery that lacks them is an error."""
        key, whole = self.config.key, self._whole_flows
        if not set(flows) & set(GRID):
            if "pv" not in flows and not flows["load"].is_named and (whole or self._stated):
                names = flows["load"].names.replace(" + ", ", ")
                raise UserError(
                    f"{flows['load'].series.source}: {self.name} has a battery. If this is the "
                    f"supplier's reading, set {key}.import to [{names}]. If it is the building's "
                    f"whole use, before the battery, set {key}.load to [{names}]."
                )
            return {}
        if whole or self._stated is False:
            return whole
        if self._stated:
            raise self._asking(flows, f"{key}.has_battery is true", may_be_absent=False)
        signs = [c for flow in self._flows.values() for c in flow.channels] + [
            channel
            for channel in self.others
            if channel.role == vocabulary.BATTERY or vocabulary.shows_a_battery(channel.label)
        ]
        if names := quoted(channel.name for channel in signs if _changes(channel)):
            cause = f"its files show one ({names}), but not both its charge and its discharge"
            raise self._asking(flows, cause)
        return {}

    def check_absent(self, load: TimeSeries, pv: TimeSeries, flows: Mapping[str, Flow]) -> None:
        """Refuse flows whose net rests at zero, as it does behind a battery."""
        if self._stated is False:
            return
        net, needs_dark = load.values - pv.values, not pv.values.any()
        if set(flows) & set(GRID):
            needs_dark &= not set(flows) & {"export", "net", "pv"}
        elif flows["load"].is_headed_load or (
            pv.values.any() and stops_in_the_sun(load, pv) < MAY_BE_IMPORT
        ):
            # This is a true load, but an inverter may count its battery's output as PV.
            net, needs_dark = np.where(load.values > _CLEAR_LOAD_KW, net, np.nan), True
        if found := find_zero_steps(load.with_values(net), needs_dark):
            raise self._asking(flows, _as_cause(found))

    def _asking(
        self, flows: Mapping[str, Flow], cause: str, may_be_absent: bool = True
    ) -> UserError:
        key, source = self.config.key, next(iter(flows.values())).series.source
        is_import = set(flows) == {"load"} or set(flows) == {"load", "pv"}
        named = f", with the supplier's readings named in {key}.import and .export"
        grid = named if is_import else ""
        lines = [
            f"{source}: the flows of {self.name} seem to include a battery's, since {cause}. "
            "So they don't show what the building would draw with no battery.",
            "Give the building's whole load and its PV in their place, which the inverter's portal "
            f"has ({key}.load and .pv). Or add the battery's own flows ({key}.charge and "
            f".discharge, or .battery_net for one signed column){grid}. Or keep only the rows from "
            "before the battery was installed.",
        ]
        if may_be_absent:
            lines.append(
                f"If there is no battery, set {key}.has_battery to false, or for this building "
                f"alone {key}.buildings.{self.name}.has_battery. A water heater that follows the "
                "PV, a limit of no exports and an empty house can look like one."
            )
        return UserError("\n".join(lines))

    def taken_out(
        self, net: TimeSeries, series: Mapping[str, TimeSeries], notes: list[str]
    ) -> np.ndarray:
        """Return the net at the grid without the battery, in kW. `series` has its flows."""
        key, flows = self.config.key, self._whole_flows
        names = " and ".join(flow.names for flow in flows.values())
        source = f"{next(iter(flows.values())).channels[0].path}: {names}"
        is_signed = "battery_net" in flows
        if is_signed:
            taken = series["battery_net"].values
            sign = {"charge": 1, "discharge": -1, None: 0}[self.config.battery_positive]
        else:
            taken, sign = series["charge"].values - series["discharge"].values, 1
        shown = self._sign_by_load(net, taken, series.get("pv"))
        if sign * shown < 0:
            cure = f"Set {key}.battery_positive to {'charge' if shown > 0 else 'discharge'}"
            raise UserError(
                f"{source}: read this way round, the battery would give {self.name} a negative "
                f"load. {cure if is_signed else f'Swap them in {key}.charge and .discharge'}."
            )
        sign = sign or shown or _sign_by_losses(net.with_values(taken))
        if not sign:
            raise UserError(
                f"{source} is a battery's flow, but the data doesn't show which sign is its "
                f"charging. Set {key}.battery_positive to charge or discharge."
            )
        charged, discharged = (_daily_kwh(net.with_values(own * taken)) for own in (sign, -sign))
        held = max(charged.max(), discharged.max())  # About as much as the battery can hold.
        is_small = charged.sum() < 0.1 * _daily_kwh(net).sum()  # Its standby use may be all.
        least = 0 if is_small else 0.3 * charged.sum() - held
        if not least <= discharged.sum() <= 1.05 * charged.sum() + held:
            raise UserError(
                f"{source}: no battery takes in {charged.sum():,.0f} kWh and gives out "
                f"{discharged.sum():,.0f} kWh. Name its whole flows in {key}.charge and "
                ".discharge, or .battery_net. A state of charge is not a flow. Or give the "
                f"building's whole load and its PV instead ({key}.load and .pv)."
            )
        is_idle = (charged + discharged < _IDLE_KWH)[_days(net)]
        if found := find_zero_steps(net.with_values(np.where(is_idle, net.values, np.nan)), True):
            raise UserError(
                f"{source}: the battery shows no flows on days when it is at work, since "
                f"{_as_cause(found)}. Correct their unit, or keep only the rows in which the "
                "battery was metered."
            )
        positive = "charge" if sign > 0 else "discharge"
        way = f", whose positive values are {positive}" if is_signed else ""
        notes.append(
            f"{self.name}: its battery took in {charged.sum():,.1f} kWh and gave out "
            f"{discharged.sum():,.1f} kWh, by {names}{way}. Both are taken out of the import and "
            "the export, which gives the building with no battery."
        )
        return np.asarray(np.round(net.values - sign * taken, 9))

    def _sign_by_load(self, net: TimeSeries, taken: np.ndarray, pv: TimeSeries | None) -> int:
        """Return the sign of charging, if the other sign gives a negative load, and else 0."""
        if pv is None:
            # In the dark the net is the load. On UTC, only exports can show when it is dark.
            is_utc = (
                any(p.only_utc for f in self._whole_flows.values() for p in f.parts)
                and not self.config.zone
            )
            if is_utc and -np.minimum(net.values, 0).sum() < 0.05 * np.abs(taken).sum():
                return 0
            is_known = np.abs(hours_after_noon(net)) >= DARK_HOURS
        else:
            is_known = np.ones(len(taken), dtype=bool)
        whole = net.values + (0 if pv is None else pv.values)
        lacks = {s: np.maximum(s * taken - whole, 0)[is_known].sum() for s in (1, -1)}
        sign = min(lacks, key=lacks.__getitem__)
        return sign if lacks[-sign] > 5 * lacks[sign] + 0.02 * np.abs(taken).sum() else 0


def _sign_by_losses(taken: TimeSeries) -> int:
    """Return the sign with clearly more energy, since a battery gives out less than it takes in."""
    one, other = (_daily_kwh(taken.with_values(sign * taken.values)) for sign in (1, -1))
    lost, held = one.sum() - other.sum(), max(one.max(), other.max())
    return int(np.sign(lost)) if abs(lost) > 1.5 * held + 0.02 * one.sum() else 0


def _days(series: TimeSeries) -> np.ndarray:
    return np.asarray(series.clock // DAY - series.clock.min() // DAY)


def _daily_kwh(power: TimeSeries) -> np.ndarray:
    """Return each day's energy in the positive direction."""
    return np.bincount(_days(power), np.maximum(power.values, 0)) * power.step / HOUR


def _changes(channel: Channel) -> bool:
    with suppress(UserError):
        return len(np.unique(channel.values[~np.isnan(channel.values)])) > 1
    return True


def _as_cause(found: ZeroSteps) -> str:
    return (
        f"the net is about zero in {found.share:.0%} of the steps of the {found.days} days from "
        f"{as_text(found.first)[:10]}"
    )
