"""Power that flows both ways within one step, as it does when a kettle boils on a sunny day.

The simulator's steps see only the import less the export, but a supplier bills each of them.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from rlyard.readers.meters.series import aligned
from rlyard.tasks.site.config import SiteConfig
from rlyard.tasks.site.description import CAPACITY, EXPORT_LIMIT, ONE_WAY_EFFICIENCY, POWER, RESERVE
from rlyard.tasks.site.inverter import BATTERY, CURTAILED, GRID
from rlyard.tasks.site.period import Period

if TYPE_CHECKING:
    from rlyard.readers.meters.balance import Meter


def read_both_ways(
    meters: Sequence[Meter], starts: np.ndarray, step: int, config: SiteConfig
) -> np.ndarray | None:
    """Return (time, connections) in kW, or None if nothing is billed both ways within a step."""
    if config.netted or not meters:
        return None
    connections = [meters] if config.billing == "together" else [[each] for each in meters]
    hidden = []
    for own in connections:
        if len(own) == 1 and own[0].grid and config.pv_scale == 1:
            flows = [own[0].for_task(each, config.meters) for each in own[0].grid]
        else:  # The data's own steps may be shorter than the site's.
            nets = [m.load.with_values(m.load.values - config.pv_scale * m.pv.values) for m in own]
            if len(own) > 1:
                nets = aligned(
                    [m.for_task(x, config.meters) for m, x in zip(own, nets, strict=True)]
                )
            net = np.sum([each.values for each in nets], axis=0)
            flows = [nets[0].with_values(np.maximum(sign * net, 0)) for sign in (1, -1)]
            flows = [own[0].for_task(each, config.meters) for each in flows]
        hidden.append(np.minimum(*(each.at_step(step).during(starts) for each in flows)))
    return np.stack(hidden, axis=1) if np.max(hidden) > 1e-9 else None


class Metered(NamedTuple):
    """Each is (time, homes), in kW, and is never negative."""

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
