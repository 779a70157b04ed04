"""A building's load and PV, from whichever of its flows are metered."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from rlyard.system.durations import HOUR
from rlyard.system.errors import UserError
from rlyard.tasks.meters.channels import Channel, quoted
from rlyard.tasks.meters.config import ReadingConfig
from rlyard.tasks.meters.flows import Flow
from rlyard.tasks.meters.gaps import at_task_step, without_gaps
from rlyard.tasks.meters.series import TimeSeries, aligned
from rlyard.tasks.meters.shapes import side_by_side, stops_for
from rlyard.tasks.meters.timeline import Placed
from rlyard.tasks.meters.vocabulary import BATTERY

_GRID = ("import", "export", "net")


@dataclass(frozen=True)
class Meter:
    """One building's flows in kW, on the shortest step of its files."""

    load: TimeSeries  # Of a grid meter: its import,
    pv: TimeSeries  # and its export. A battery sees only the difference.
    is_grid: bool
    usual_step: int
    parts: list[Placed]  # The channels that were read.
    grid: tuple[TimeSeries, TimeSeries] | None = None  # Import and export, where those are metered.

    def for_task(self, series: TimeSeries, config: ReadingConfig) -> TimeSeries:
        return at_task_step(series, self.usual_step, config.shortest_step, is_energy=True)


def balance(
    name: str,
    flows: dict[str, Flow],
    others: Sequence[Channel],
    config: ReadingConfig,
    notes: list[str],
) -> Meter:
    """`others` are the channels of its files that have no use."""
    batteries = [channel for channel in others if channel.role == BATTERY]
    powers = next(iter(flows.values())).powers
    batteries = [channel for channel in batteries if not powers.is_idle(channel)]
    flows = _needed(name, dict(flows), config)
    if batteries and set(flows) & set(_GRID):
        names = quoted(channel.name for channel in batteries)
        raise UserError(
            f"{batteries[0].path}: the flows at the grid include those of a battery ({names}), so "
            f"they are not the building's own. Set {config.key}.load and .pv, or, to read them "
            f"all the same, set {config.key}.ignore to [{names}]."
        )
    series = _without_gaps(name, flows, config, notes)
    like = next(iter(series.values()))
    own = defaultdict(lambda: np.zeros(len(like.values)), {r: s.values for r, s in series.items()})
    net = own["net"] + own["import"] - own["export"]
    # A negative import or export counts as the other.
    bought = np.maximum(own["net"] + own["import"], 0) - np.minimum(own["export"], 0)
    grid = (
        (like.with_values(bought), like.with_values(bought - net))
        if set(flows) & set(_GRID)
        else None
    )
    is_grid = not {"load", "pv"} & set(flows)
    if not grid:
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
    if (
        grid
        and not is_grid
        and -np.minimum(np.minimum(load, pv), 0).sum() > 0.02 * np.abs(load).sum()
    ):
        raise UserError(
            f"{like.source}: the flows of {name} don't add up, since they give a negative "
            f"{'load' if 'pv' in flows else 'PV'}. Set {config.key}.ignore to the wrong ones "
            f"among {quoted(c.name for flow in flows.values() for c in flow.channels)}."
        )
    parts = [part for flow in flows.values() for part in flow.parts]
    step = math.lcm(*(flow.usual_step for flow in flows.values()))
    return Meter(like.with_values(load), like.with_values(pv), is_grid, step, parts, grid)


def _needed(name: str, flows: dict[str, Flow], config: ReadingConfig) -> dict[str, Flow]:
    """The fewest flows that give the building's net. Those that params name come first."""
    key = config.key

    def is_named(*roles: str) -> bool:
        return any(flows[role].is_named for role in roles if role in flows)

    def is_idle(role: str) -> bool:
        return all(map(flows[role].powers.is_idle, flows[role].channels))

    if is_named("import", "net") and not is_named("load"):
        flows.pop("load", None)
    if "net" in flows and set(flows) & {"import", "export"}:
        has_both = "import" in flows and "export" in flows
        is_kept = is_named("net") or not (has_both or is_named("import"))
        for role in ("import", "export") if is_kept else ("net",):
            flows.pop(role, None)
    if "load" in flows and not set(flows) & {"import", "net"} and "export" in flows:
        if _is_import(flows["load"], flows["export"]):
            flows["import"] = replace(flows.pop("load"), role="import")
        elif "pv" not in flows and not is_idle("export"):
            load, export = flows["load"].names, flows["export"].names
            raise UserError(
                f"{flows['export'].series.source} is an export, but {load} goes on during exports, "
                f"so it may be the whole load. If it is the import, set {key}.import to {load}. "
                f"Otherwise the PV is missing: set {key}.pv, or set {key}.ignore to {export}."
            )
    if "load" in flows:
        needs_grid = "pv" not in flows and set(flows) & {"import", "net"} and _differs(flows)
        return flows if needs_grid else {r: flows[r] for r in ("load", "pv") if r in flows}
    if not set(flows) & {"import", "net"}:
        role, flow = next(iter(flows.items()))
        raise UserError(
            f"{flow.channels[0].source} is the {role.replace('pv', 'PV')} of {name}, which has no "
            f"load or import. Set {key}.load or .import to its header. For several buildings, set "
            f"{key}.buildings, as NAME: {{load: ..., pv: ...}}."
        )
    if "pv" in flows and not set(flows) & {"export", "net"} and not is_idle("pv"):
        bought, pv = flows["import"].names, flows["pv"].names
        raise UserError(
            f"{flows['pv'].series.source} is the PV of {name}, which has no load and no export. "
            f"If {bought} is the whole load, set {key}.load to it. If {pv} is the export, set "
            f"{key}.export to it. If nothing is exported, set {key}.ignore to it."
        )
    return flows


def _is_import(load: Flow, export: Flow) -> bool:
    """Suppliers often call the import consumption."""
    if all(channel.role == "import" for channel in load.channels):
        return True
    shapes = [flow.powers.shape_of(channel) for flow in (load, export) for channel in flow.channels]
    if not all(shapes):
        return False
    series = [each.series for each in shapes if each]
    like, count = aligned(series)[0], len(load.channels)
    values = side_by_side(series)
    return stops_for(
        *(like.with_values(own.sum(axis=0)) for own in (values[:count], values[count:]))
    )


def _differs(flows: dict[str, Flow]) -> bool:
    """True if the flows at the grid are not simply the load."""
    roles = [role for role in ("load", *_GRID) if role in flows]
    own = dict(zip(roles, side_by_side([flows[role].series for role in roles], HOUR), strict=True))
    net = own.get("net", 0) + own.get("import", 0) - np.abs(own.get("export", 0))
    return bool(np.abs(own["load"] - net).sum() > 0.01 * np.abs(own["load"]).sum())


def _without_gaps(
    name: str, flows: dict[str, Flow], config: ReadingConfig, notes: list[str]
) -> dict[str, TimeSeries]:
    """The flows on one grid. What one lacks of its own file's period is a gap."""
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
    kinds = {each.anchored: each for each in series}
    if len(kinds) > 1:
        raise UserError(
            f"{kinds[True].source} has times with an offset from UTC, but {kinds[False].source} "
            f"has none. Set {config.key}.timezone to that file's."
        )
