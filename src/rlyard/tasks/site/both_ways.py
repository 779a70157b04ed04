"""Power that flows both ways within one step, as it does when a kettle boils on a sunny day.

The simulator's steps see only the import less the export, but a supplier bills each of them.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from rlyard.readers.meters.series import TimeSeries, aligned
from rlyard.system.errors import UserError
from rlyard.tasks.site.config import SiteConfig
from rlyard.tasks.site.description import CAPACITY, EXPORT_LIMIT, ONE_WAY_EFFICIENCY, POWER, RESERVE
from rlyard.tasks.site.inverter import BATTERY, CURTAILED, GRID
from rlyard.tasks.site.period import Period

if TYPE_CHECKING:
    from rlyard.readers.meters.balance import Meter


_PHASES_MATTER = 0.01  # With less than this share of the import at stake, nothing is asked.


def read_both_ways(
    meters: Sequence[Meter], starts: np.ndarray, step: int, config: SiteConfig
) -> np.ndarray | None:
    """Return the kW that flow both ways within each step, as (time, connections).

    Return None if nothing is billed both ways.
    """
    if config.netted or not meters:
        return None
    own = [_import_and_export(meter, config) for meter in meters]
    connections = [_through_one_connection(own)] if config.billing == "together" else own
    hidden = [np.minimum(*(x.at_step(step).during(starts) for x in each)) for each in connections]
    return np.stack(hidden, axis=1) if np.max(hidden) > 1e-9 else None


def _import_and_export(meter: Meter, config: SiteConfig) -> list[TimeSeries]:
    """Return what the supplier counts for one meter, on the data's own steps."""
    if meter.grid and config.pv_scale == 1 and not _sums_phases(meter, config):
        flows = list(meter.grid)
    else:
        net = meter.load.values - config.pv_scale * meter.pv.values
        flows = [meter.load.with_values(np.maximum(sign * net, 0)) for sign in (1, -1)]
    return [meter.for_task(each, config.meters) for each in flows]


def _sums_phases(meter: Meter, config: SiteConfig) -> bool:
    """Return whether one phase's export offsets another's import. Ask if that isn't known."""
    if not (meter.grid and meter.is_by_phase):
        return False
    imported, exported = (each.values for each in meter.grid)
    share = np.minimum(imported, exported).sum() / max(imported.sum(), 1e-9)
    if config.phases is None and share > _PHASES_MATTER:
        raise UserError(
            f"{meter.load.source}: the phases are metered one by one, and {share:.0%} of the "
            "import is matched by an export in the same step. Set site.phases to summed if your "
            "supplier's meter sets one phase's export against another's import, as most do. Set it "
            "to separate if you pay for each phase's own import."
        )
    return config.phases == "summed"


def _through_one_connection(meters: Sequence[Sequence[TimeSeries]]) -> list[TimeSeries]:
    """Return the import and the export of a connection that these meters share.

    One meter's export covers the others' imports in that step. It can't cover the meter's own
    import, which flowed at another moment.
    """
    series = aligned([flow for each in meters for flow in each])
    flows = np.reshape([each.values for each in series], (len(meters), 2, -1))
    totals = flows.sum(axis=0)  # (import or export, time)
    of_the_others = totals.sum(axis=0) - flows.sum(axis=1)  # (meters, time)
    passed_on = np.minimum(totals.min(axis=0), of_the_others.min(axis=0))
    return [series[0].with_values(np.maximum(each - passed_on, 0)) for each in totals]


class Metered(NamedTuple):
    """The powers that are billed, in kW. Each array is (time, homes), and is never negative."""

    imported: np.ndarray
    exported: np.ndarray
    discharged: np.ndarray
    curtailed: np.ndarray


def metered(period: Period, flows: np.ndarray, equipment: np.ndarray, hours: float) -> Metered:
    """Return the simulated flows, with those that the steps hide added to them.

    With no battery the meter counts all that flows both ways. An inverter follows the load within
    a step, so a battery stores that export and gives it back, less its losses. This is the same
    under every controller, so none of them has to plan for it.
    """
    grid, battery, curtailed = flows[..., GRID], flows[..., BATTERY], flows[..., CURTAILED]
    imported, exported, discharged = (np.maximum(x, 0) for x in (grid, -grid, -battery))
    if period.both_ways is None:
        return Metered(imported, exported, discharged, np.maximum(curtailed, 0))
    copies = (1, len(equipment) // period.load.shape[1])
    hidden = np.tile(period.both_ways, copies)
    # The import and the export take turns, so the power is at some time at least their sum.
    swing = np.tile(np.abs(period.load - period.pv), copies) + 2 * hidden
    share = np.minimum(equipment[:, POWER] / np.maximum(swing, 1e-12), 1)
    stored = np.minimum(share * hidden, (equipment[:, CAPACITY] - equipment[:, RESERVE]) / hours)
    returned = stored * equipment[:, ONE_WAY_EFFICIENCY] ** 2
    spare = exported + hidden - stored
    exported = np.minimum(spare, equipment[:, EXPORT_LIMIT])
    curtailed = np.maximum(curtailed, 0) + spare - exported
    return Metered(imported + hidden - returned, exported, discharged + returned, curtailed)
