"""A made-up home with clouds and a battery, and tables of its flows for the meter reader."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from rlyard.readers.meters.summary import summarise_meters
from rlyard.tasks.site.config import Meters


@dataclass
class Flows:
    """A home's energies, in kWh for each step."""

    seed: int = 0
    days: int = 7
    minutes: int = 60

    def __post_init__(self):
        rng, self.hours = np.random.default_rng(self.seed), self.minutes / 60
        time = np.arange(self.days * 1440 // self.minutes) * self.hours
        hour, clouds = time % 24, rng.uniform(0.3, 1, self.days)[(time // 24).astype(int)]
        load = (0.25 + 0.5 * (abs(hour - 19.5) < 3)) * rng.lognormal(0.2, 0.4, len(time))
        pv = 3 * np.maximum(np.cos((hour - 12) * np.pi / 12), 0) * clouds
        self.load, self.pv = (np.round(each * self.hours, 4) for each in (load, pv))
        self.net = self.load - self.pv
        self.bought, sold = (own.sum() for own in self.grid(self.net).values())
        self.totals = {"buildings": 1, "hours": 24 * self.days, "import_kwh": self.bought}
        self.totals |= {"export_kwh": sold, "load_kwh": self.load.sum(), "pv_kwh": self.pv.sum()}

    @staticmethod
    def grid(net):
        return {"Import (kWh)": np.maximum(net, 0), "Export (kWh)": np.maximum(-net, 0)}

    def battery(self, capacity):
        """Return what a battery takes in as it follows the net. A discharge is negative."""
        level, taken = 0.0, []
        for net in self.net.tolist():
            taken.append(min(max(-net, -0.95 * level), (capacity - level) / 0.95))
            level += taken[-1] * (0.95 if taken[-1] > 0 else 1 / 0.95)
        return np.array(taken)


def write_table(path, columns, minutes=60, digits=6):
    table = pd.DataFrame(columns).round(digits)
    table.index = pd.date_range("2024-01-01", periods=len(table), freq=f"{minutes}min")
    table.to_csv(path, index_label="time")
    return path


def totals_of(*paths, **keys):
    return summarise_meters(paths, Meters.parse(keys, "params")).figures
