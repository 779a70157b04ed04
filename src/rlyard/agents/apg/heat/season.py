"""Made-up districts for some days, with all of the network's inputs that no action changes."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from rlyard.agents.apg.heat.outlook import MEMORY_SIZE, RECORDED, SET_POINT_COLUMN, outlook
from rlyard.learning.cuda_graphs import Graphed
from rlyard.system.devices import upload
from rlyard.system.nested import Parts
from rlyard.tasks.district.schema import District
from rlyard.tasks.district.thermal.differentiable import TorchBuildings
from rlyard.tasks.heat.made_up import made_up

_OUTAGES_A_DAY = 0.02  # So that the policy also meets the hours after one.


class Season(Parts):
    """A batch of made-up districts that some updates in a row train on.

    Series are (rows, districts, buildings, ...). In half of all seasons, districts have twice the
    usual number of buildings. `networks` keeps each set's LSTMs from one season to the next, so
    that one CUDA graph serves them all.
    """

    def __init__(
        self,
        sets: Sequence[District],
        rng: np.random.Generator,
        buildings: int,
        rows: int,
        device: torch.device,
        networks: dict[int, Any],
    ) -> None:
        source = sets[number := int(rng.integers(len(sets)))]
        size = len(source.buildings) * int(rng.integers(1, 3))
        self.shape = max(buildings // size, 1), size
        districts = [made_up(source, rng, rows, size, _OUTAGES_A_DAY) for _ in range(self.shape[0])]
        self.buildings = own = TorchBuildings(districts, len(source.buildings), device)
        own.networks = networks.setdefault(number, own.networks)

        table = np.array(
            [[each.series(name) for name in RECORDED] for each in districts], np.float32
        )
        recorded = upload(table.transpose(2, 0, 3, 1).copy(), device)
        recorded[..., RECORDED.index("solar_generation")] = self.by_district(own.solar)
        self.set_point = recorded[..., SET_POINT_COLUMN]
        self.occupied = (recorded[..., RECORDED.index("occupant_count")] > 0).float()
        self.carbon = recorded[..., RECORDED.index("carbon_intensity")]
        self.whole_idle_net, self.whole_carbon = self.by_district(own.idle_net), self.carbon

        sizes = own.capacity, own.power, own.cooling_power, own.tank_capacity
        equipment = torch.stack(sizes, -1).view(*self.shape, -1)
        memory, outlooks = equipment.new_zeros(*self.shape, MEMORY_SIZE), []
        look_ahead = Graphed(outlook)
        for row in recorded:
            features, memory = look_ahead(row, equipment, memory)
            outlooks.append(features)
        self.outlooks = torch.stack(outlooks)

    def during(self, rows: slice) -> Self:
        """Return these rows of the season, counted from 0 again. The `whole_` series stay whole."""
        part = copy.copy(self)
        part.set_point, part.occupied = self.set_point[rows], self.occupied[rows]
        part.carbon, part.outlooks = self.carbon[rows], self.outlooks[rows]
        part.buildings = self.buildings.during(rows)
        return part

    def by_district(self, values: Tensor) -> Tensor:
        return values.unflatten(-1, self.shape)
