"""What a district's people need beside a low score: charged cars, comfort, and appliances run.

Going without any of these saves energy. So each is priced in the kWh that it would have taken.
"""

from __future__ import annotations

import numpy as np

from rlyard.tasks.district.appliances import Appliances
from rlyard.tasks.district.cars import Cars
from rlyard.tasks.district.real_engine import RealEngine
from rlyard.tasks.district.rooms import Rooms
from rlyard.tasks.district.schema import District
from rlyard.tasks.district.score import Scorer


class Needs:
    """Follows a district's needs through an episode. One that the district lacks is None."""

    def __init__(self, district: District, engine: RealEngine) -> None:
        self._engine, self._buildings = engine, len(district.buildings)
        self._rows = district.rows
        self.cars = Cars(engine.stays, district.rows - 1, self._buildings) if engine.stays else None
        self.rooms = Rooms(district, engine.hvac) if engine.hvac else None
        self.appliances = Appliances(engine.cycles, self._buildings) if engine.cycles else None

    @classmethod
    def of(cls, district: District, engine: object) -> Needs | None:
        """Return the district's needs, or None if it has none. Only the real engine has any."""
        if isinstance(engine, RealEngine) and (engine.stays or engine.hvac or engine.cycles):
            return cls(district, engine)
        return None

    def reset(self, copies: int) -> None:
        self._copies = copies
        self.unmet_kwh = np.zeros((self._rows, copies))  # By row, for all buildings together.
        for need in (self.cars, self.rooms, self.appliances):
            if need:
                need.reset(copies)

    def step(self, row: int) -> np.ndarray:
        """Return the kWh that the row just played failed to draw, (copies, buildings)."""
        kwh = np.zeros((self._copies, self._buildings))
        if self.cars:
            kwh += self.cars.step(row, self._engine.held_by_cars(row))
        if self.rooms:
            kwh += self.rooms.step(row, self._engine.indoors(row))
        if self.appliances:
            kwh += self.appliances.step(row, self._engine.has_started)
        self.unmet_kwh[row] = kwh.sum(axis=1)
        return kwh

    def score(self, scorer: Scorer, net: np.ndarray, copy: int) -> dict[str, float | None]:
        """Return one copy's score for the finished episode, with a term for each need."""
        return scorer.score_with_needs(
            net,
            cars=self.cars.shortfall(copy) if self.cars else None,
            rooms=self.rooms.discomfort(copy) if self.rooms else None,
            appliances=self.appliances.missed(copy) if self.appliances else None,
        )
