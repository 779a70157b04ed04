"""When the grid is down, as CityLearn 2.1b12 draws it or reads it."""

from __future__ import annotations

import numpy as np
from pydantic import Field

from rlyard.system.errors import UserError
from rlyard.system.settings import Settings
from rlyard.tasks.district.schema import District

RELIABILITY_MODEL = "citylearn.power_outage.ReliabilityMetricsPowerOutage"


class Reliability(Settings):
    random_seed: int = Field(ge=0, lt=2**32)
    saifi: float = Field(1.436, ge=0, le=365)  # Outages a year.
    caidi: float = Field(331.2, ge=0)  # Their mean length, in minutes.
    start_time_steps: list[int] | None = Field(None, min_length=1)  # The hours at which they start.

    def draw(self, rows: int) -> np.ndarray:
        """Return a signal (rows,) that is 1 in an outage, drawn as release 2.1b12 draws it.

        That release has no outage on the first day.
        """
        rng, signal = np.random.RandomState(self.random_seed), np.zeros(rows)
        days = np.flatnonzero(rng.binomial(1, self.saifi / 365, rows // 24))
        starts = rng.choice(self.start_time_steps or range(24), len(days))
        hours = rng.exponential(self.caidi, len(days)) / 60
        for day, start, length in zip(days[days > 0], starts, hours, strict=False):
            signal[24 * day + start : int(24 * day + start + length)] = 1
        return signal


def _key_of_model(building: str) -> str:
    return f"buildings.{building}.power_outage.stochastic_power_outage_model.attributes"


def check_outages_repeat(district: District) -> None:
    for name, building in district.buildings.items():
        outage = building.get("power_outage") or {}
        model = (outage.get("stochastic_power_outage_model") or {}).get("attributes") or {}
        is_drawn = outage.get("simulate_power_outage") and outage.get("stochastic_power_outage")
        if is_drawn and model.get("random_seed") is None:
            raise UserError(
                f"{district.path}: give {_key_of_model(name)} a random_seed, "
                "or no score could be repeated."
            )


def outages_of(district: District) -> np.ndarray:
    """Return an array (rows, buildings) that is 1 in an outage, and otherwise 0."""
    signals = np.zeros((district.rows, len(district.buildings)))
    for b, (name, building) in enumerate(district.buildings.items()):
        outage = building.get("power_outage") or {}
        if not outage.get("simulate_power_outage"):
            continue
        if outage.get("stochastic_power_outage"):
            attributes = outage["stochastic_power_outage_model"]["attributes"]
            given = {key: value for key, value in attributes.items() if value is not None}
            model = Reliability.parse(given, str(district.path), _key_of_model(name))
            signals[:, b] = model.draw(district.rows)
        else:
            signals[:, b] = district.column(name, "power_outage") != 0
    return signals
