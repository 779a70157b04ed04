"""A building's load and PV, from whichever of its flows are metered."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rlyard.readers.meters.channels import Channel, quoted
from rlyard.readers.meters.config import ROLES, ReadingConfig
from rlyard.readers.meters.empty_columns import check_empty_columns
from rlyard.readers.meters.flows import Flow, with_one_unit
from rlyard.readers.meters.gaps import at_task_step, without_gaps
from rlyard.readers.meters.needed_flows import GRID, needed_flows
from rlyard.readers.meters.own_battery import OwnBattery
from rlyard.readers.meters.series import TimeSeries, aligned
from rlyard.readers.meters.spare_grid import agreeing_grid
from rlyard.readers.meters.timeline import PlacedChannel
from rlyard.system.durations import HOUR
from rlyard.system.errors import UserError


@dataclass(frozen=True)
class Meter:
    """One building's flows in kW, on the shortest step of its files."""

    load: TimeSeries  # For a grid meter, this is the import.
    pv: TimeSeries  # For a grid meter, this is the export. A battery sees only the difference.
    is_grid: bool
    usual_step: int
    parts: list[PlacedChannel]  # The channels that were read.
    # The import and export that the supplier would count with no battery, where they are metered.
    # One step may have both.
    grid: tuple[TimeSeries, TimeSeries] | None = None
    is_by_phase: bool = False  # Whether `grid` adds up the imports or exports of several phases.

    def for_task(self, series: TimeSeries, config: ReadingConfig) -> TimeSeries:
        return at_task_step(series, self.usual_step, config.shortest_step, is_energy=True)


def balance(
    name: str,
    flows: dict[str, Flow],
    others: Sequence[Channel],
    config: ReadingConfig,
    notes: list[str],
) -> Meter:
    """Return the building as it is with no battery. `others` are its files' unused channels."""
    given = with_one_unit(flows, config)
    battery = OwnBattery(name, given, others, config)
    flows = {role: flow for role, flow in given.items() if role in ROLES}
    if not flows:
        raise battery.has_no_building()
    empty = {column for flow in given.values() for use in flow.uses for column in use.empty}
    check_empty_columns(name, empty, set(flows), config, notes)
    flows = needed_flows(name, flows, config, notes)
    stored = battery.flows_within(flows)
    series = _without_gaps(name, flows | stored, config, notes)
    like = next(iter(series.values()))
    own = defaultdict(lambda: np.zeros(len(like.values)), {r: s.values for r, s in series.items()})
    net = own["net"] + own["import"] - own["export"]
    if stored:
        net = battery.taken_out(like.with_values(net), series, notes)
        bought = np.maximum(net, 0)
    else:
        # A negative import or export counts as the other.
        bought = np.maximum(own["net"] + own["import"], 0) - np.minimum(own["export"], 0)
    is_metered, is_grid = bool(set(flows) & set(GRID)), not {"load", "pv"} & set(flows)
    if not is_metered:
        load, pv = own["load"], own["pv"]
    elif is_grid:
        load, pv = bought, bought - net
        notes.append(f"{name} has a grid meter, which knows neither the whole load nor the PV.")
    elif "pv" in flows:
        load, pv = net + own["pv"], own["pv"]
        notes.append(f"{name}: the load is the PV and the import, less the export.")
    else:
        load, pv = own["load"], own["load"] - net
        notes.append(f"{name}: the PV is the load and the export, less the import.")
    if not stored:
        battery.check_absent(like.with_values(load), like.with_values(pv), flows)
    if is_metered and not is_grid:
        _check_sum(name, like.with_values(load), pv, flows, config)
    parts = [part for flow in (flows | stored).values() for part in flow.parts]
    step = math.lcm(*(flow.usual_step for flow in (flows | stored).values()))
    grid = (like.with_values(bought), like.with_values(bought - net)) if is_metered else None
    at_the_grid = [flows[role] for role in ("import", "export") if role in flows]
    spare = [given[role] for role in ("import", "export") if role in given and role not in flows]
    has_spare = len(spare) == 2 and not battery.has_flows
    if has_spare and (agreeing := agreeing_grid(spare, like.with_values(load - pv))):
        grid, at_the_grid = agreeing, spare
        parts += [part for flow in spare for part in flow.parts]
        notes.append(f"{name}, import and export: from {spare[0].names} and {spare[1].names}.")
    return Meter(
        load=like.with_values(load),
        pv=like.with_values(pv),
        is_grid=is_grid,
        usual_step=step,
        parts=parts,
        grid=grid,
        is_by_phase=any(flow.adds_phases for flow in at_the_grid),
    )


def _check_sum(
    name: str, load: TimeSeries, pv: np.ndarray, flows: dict[str, Flow], config: ReadingConfig
) -> None:
    """Refuse a load or a PV that was worked out from the grid's flows, if it is negative."""
    if -np.minimum(np.minimum(load.values, pv), 0).sum() <= 0.02 * np.abs(load.values).sum():
        return
    role, result = ("pv", "load") if "pv" in flows else ("load", "PV")
    key, names = config.key, quoted(channel.name for channel in flows[role].channels)
    sign = f" If the net counts exports as positive, set {key}.positive to export."
    raise UserError(
        f"{load.source}: the flows of {name} don't add up, since they give a negative {result}."
        f"{sign if 'net' in flows and not config.positive else ''} If there is a battery, add its "
        f"flows, and name them in {key}.charge and .discharge. If {names} is only a part of the "
        f"{role.replace('pv', 'PV')}, or is wrong, set {key}.ignore to [{names}], which leaves a "
        "grid meter."
    )


def _without_gaps(
    name: str, flows: dict[str, Flow], config: ReadingConfig, notes: list[str]
) -> dict[str, TimeSeries]:
    """Return the flows on one grid of times, over the period that they share.

    A time that a flow lacks within its own file's period is a gap, which is filled or refused.
    """
    by_file = defaultdict(list)
    for role, flow in flows.items():
        by_file[flow.parts[0].channel.path].append(role)
    filled = {}
    for roles in by_file.values():
        signed = [flows[role].signed(notes, "pv" in flows) for role in roles]
        for role, series in zip(roles, aligned(_same_ends(signed)), strict=True):
            flow = flows[role]
            notes += [note for part in flow.parts for note in part.notes]
            filled[role] = without_gaps(series, flow.parts, config, notes)
            notes.append(
                f"{name}, {role}: {filled[role].values.mean() * 24:.1f} kWh a day, from "
                f"{flow.names} {flow.parts[0].how}."
            )
    check_anchors(list(filled.values()), config)
    first, end = max(int(s.starts[0]) for s in filled.values()), min(s.end for s in filled.values())
    if end - first < 2 * HOUR:
        sources = " and ".join(series.source for series in filled.values())
        raise UserError(f"{sources} are flows of {name}, but share no period.")
    if len(by_file) > 1 and any(len(s.starts) * s.step > end - first for s in filled.values()):
        notes.append(f"{name}: only the period that its files share is read.")
    shared = (series.between(first, end) for series in aligned(list(filled.values())))
    return dict(zip(filled, shared, strict=True))


def _same_ends(series: list[TimeSeries]) -> list[TimeSeries]:
    """Cut off ends that differ by less than a step, as those of uneven readings do."""
    step = max(each.step for each in series)
    firsts, ends = [int(each.starts[0]) for each in series], [each.end for each in series]
    first = max(firsts) if max(firsts) - min(firsts) < step else None
    end = min(ends) if max(ends) - min(ends) < step else None
    return [
        each.at_step(math.gcd(*(own.step for own in series))).between(
            first or int(each.starts[0]), end or each.end
        )
        for each in series
    ]


def check_anchors(series: Sequence[TimeSeries], config: ReadingConfig) -> None:
    """Refuse a mix of series that have an offset from UTC and series that have none."""
    kinds = {each.anchored: each for each in series}
    if len(kinds) > 1:
        raise UserError(
            f"{kinds[True].source} has times with an offset from UTC, but {kinds[False].source} "
            f"has none. Set {config.key}.timezone to the home's zone. If that file is on another "
            "clock, also add its offset to its time's header, as in 'time (UTC+10:00)'."
        )
