"""The inverter of `tasks/site/inverter.py` in torch, so that the bill has a gradient."""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor

from rlyard.agents.apg.site.policy import bounds_of
from rlyard.tasks.site import description as columns


class Controls(NamedTuple):
    """The inverters' settings over time. Each tensor's last axes are (steps, batch)."""

    levels: Tensor  # (4, steps, batch), in kWh.
    import_limit: Tensor  # kW
    export_stopped: Tensor  # From 0 to 1. The bill is linear in it, so the best is one of the ends.
    pv_stopped: Tensor  # From 0 to 1.


def simulate(
    homes: Tensor, controls: Controls, charge: Tensor, load: Tensor, pv: Tensor, hours: float
) -> tuple[Tensor, Tensor]:
    """Return the grid's and the battery's power, (steps, batch). `homes` is (columns, batch)."""
    efficiency, power = homes[columns.ONE_WAY_EFFICIENCY], homes[columns.POWER]
    most_import = controls.import_limit.minimum(homes[columns.IMPORT_LIMIT])
    most_export, load = homes[columns.EXPORT_LIMIT], load + homes[columns.STANDBY]
    net = load - pv.minimum((pv * (1 - controls.pv_stopped)).maximum(load - most_import))

    def stored(powers: Tensor) -> Tensor:
        return hours * powers * torch.where(powers > 0, efficiency, 1 / efficiency)

    most_in = torch.where(homes[columns.CHARGE_FROM_GRID] > 0, power, (-net).relu().minimum(power))
    most_out = torch.where(homes[columns.EXPORT_TO_GRID] > 0, power, net.relu().minimum(power))
    highest = stored((most_import - net).clamp(-most_out, most_in))
    lowest = stored((-most_export - net).clamp(-most_out, most_in))
    empty, full, charges = homes[columns.RESERVE], homes[columns.CAPACITY], [charge]
    steps = controls.levels.unbind(1), stored(-net).unbind(), lowest.unbind(), highest.unbind()
    for levels, unaided, least, most in zip(*steps, strict=True):
        floor, ceiling = bounds_of(levels, charge)
        change = (charge + unaided).minimum(ceiling).maximum(floor) - charge
        charge = (charge + change.clamp(least, most)).clamp(empty, full)
        charges.append(charge)

    changes = torch.stack(charges).diff(dim=0)
    battery = changes / hours * torch.where(changes > 0, 1 / efficiency, efficiency)
    grid = (net + battery).maximum(-most_export)
    return torch.where(grid > 0, grid, grid * (1 - controls.export_stopped)), battery
