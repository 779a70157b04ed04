"""Choosing the flows that give a building's net, among all that its files hold."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from rlyard.readers.meters.config import ReadingConfig
from rlyard.readers.meters.flows import Flow
from rlyard.readers.meters.series import TimeSeries, aligned
from rlyard.readers.meters.shapes import is_unlike_pv, side_by_side, stops_for, stops_in_the_sun
from rlyard.system.durations import HOUR
from rlyard.system.errors import UserError

GRID = ("import", "export", "net")
# A consumption may be, or is, an import if it stops in these shares of the high-production steps.
MAY_BE_IMPORT, _IS_IMPORT = 0.5, 0.8


def needed_flows(
    name: str, given: dict[str, Flow], config: ReadingConfig, notes: list[str]
) -> dict[str, Flow]:
    """Return the fewest flows that give the building's net. Those that params name come first."""
    key, flows = config.key, dict(given)

    def is_named(*roles: str) -> bool:
        return any(flows[role].is_named for role in roles if role in flows)

    if set(flows) == {"load", "pv"} and not is_named("load", "pv") and _are_at_the_grid(flows, key):
        used, made = flows["load"], flows["pv"]
        notes.append(
            f"{name}: {used.names} stops while {made.names} runs, so they are read as the "
            "import and the export."
        )
        return {"import": replace(used, role="import"), "export": replace(made, role="export")}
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
        elif "pv" not in flows and not flows["export"].is_idle:
            load = flows["load"].names
            raise UserError(
                f"{flows['export'].series.source} is an export, but {load} goes on during exports, "
                f"so it may be the whole load. If it is the import, set {key}.import to {load}. "
                f"Otherwise the PV is missing: add a column or a file with the PV or the import, "
                f"and name it in {key}.pv or .import."
            )
    if "load" in flows:
        needs_grid = "pv" not in flows and set(flows) & {"import", "net"} and _differs(flows)
        return flows if needs_grid else {r: flows[r] for r in ("load", "pv") if r in flows}
    if not set(flows) & {"import", "net"}:
        role, flow = next(iter(flows.items()))
        raise UserError(
            f"{flow.channels[0].source} is the {role.replace('pv', 'PV')} of {name}, which has no "
            f"load or import. Add a column or a file with one, or name the column that holds one "
            f"in {key}.load or .import. For several buildings, set {key}.buildings, as "
            "NAME: {load: ..., pv: ...}."
        )
    if "pv" in flows and not set(flows) & {"export", "net"} and not flows["pv"].is_idle:
        bought, pv = flows["import"].names, flows["pv"].names
        raise UserError(
            f"{flows['pv'].series.source} is the PV of {name}, which has no load and no export. "
            f"If {bought} is the whole load, set {key}.load to it. If {pv} is the export, set "
            f"{key}.export to it. Otherwise add the export. Only if nothing is ever exported, set "
            f"{key}.ignore to {pv}."
        )
    return flows


def _are_at_the_grid(flows: dict[str, Flow], key: str) -> bool:
    """Return whether a consumption and a production are the import and the export, or ask."""
    if flows["load"].is_headed_load or not (shapes := _shapes(flows["load"], flows["pv"])):
        return False
    share = stops_in_the_sun(*shapes)
    is_doubtful = share >= MAY_BE_IMPORT or (share >= 0.1 and is_unlike_pv(shapes[1]))
    if is_doubtful and share < _IS_IMPORT:
        load, pv = (flows[role].names.replace(" + ", ", ") for role in ("load", "pv"))
        raise UserError(
            f"{flows['load'].channels[0].path}: by day, either {load} or {pv} is often zero, as "
            f"at a grid meter. If they are the supplier's readings, set {key}.import to [{load}] "
            f"and {key}.export to [{pv}]. If they are the building's whole use and the panels' "
            f"whole yield, set {key}.load and {key}.pv to them."
        )
    return share >= _IS_IMPORT


def _is_import(load: Flow, export: Flow) -> bool:
    """Return whether a supposed load is the import, which suppliers often call consumption."""
    if all(channel.role == "import" for channel in load.channels):
        return True
    shapes = _shapes(load, export)
    return bool(shapes and (stops_for(*shapes) or stops_in_the_sun(*shapes) >= _IS_IMPORT))


def _shapes(one: Flow, other: Flow) -> tuple[TimeSeries, TimeSeries] | None:
    """Return the sum of each flow's channels in any unit, or None if one can't be read."""
    shapes = [flow.powers.shape_of(channel) for flow in (one, other) for channel in flow.channels]
    if not all(shapes):
        return None
    series = [each.series for each in shapes if each]
    like, count = aligned(series)[0], len(one.channels)
    values = side_by_side(series)
    first, second = (like.with_values(own.sum(axis=0)) for own in (values[:count], values[count:]))
    return first, second


def _differs(flows: dict[str, Flow]) -> bool:
    """Return whether the net at the grid differs from the load by more than 1%."""
    roles = [role for role in ("load", *GRID) if role in flows]
    own = dict(zip(roles, side_by_side([flows[role].series for role in roles], HOUR), strict=True))
    net = own.get("net", 0) + own.get("import", 0) - np.abs(own.get("export", 0))
    return bool(np.abs(own["load"] - net).sum() > 0.01 * np.abs(own["load"]).sum())
