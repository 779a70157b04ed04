"""How often the meter reader stops for a battery, on real homes with and without a simulated one.

    python benchmarks/hidden_battery.py CUSTOMER12_CSV

The homes are the 17 of CityLearn's 2022 set, and customer 12 of Ausgrid's solar home data with its
own PV and with 4 kWp. Each is written as a grid meter's file, for its year and for each 30 days.
"""

from __future__ import annotations

import json
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from figures import Figures, Reference, checking, new_parser

from rlyard.readers.meters.exports import read_exports
from rlyard.system.errors import UserError
from rlyard.tasks.district.sources import find_schema
from rlyard.tasks.site.config import Meters

ONE_WAY_EFFICIENCY = 0.95
# Each case's capacity in kWh, the most kW by which its inverter misses zero, and the digits of kWh.
CASES = [(0, 0, 3), (0, 0, 1), (2, 0, 3), (2, 0.05, 2), (5, 0.05, 2), (5, 0, 1), (13, 0.05, 2)]


def homes(customer: Path) -> Iterator[tuple[str, np.ndarray, float]]:
    """Yield each home's name, its net in kW from a midnight on, and the hours of a step."""
    folder = find_schema("citylearn_challenge_2022_phase_all")
    for name, building in json.loads((folder / "schema.json").read_text())["buildings"].items():
        table = pd.read_csv(folder / building["energy_simulation"]).to_numpy()[1:]
        pv = table[:, 11] * building["pv"]["attributes"]["nominal_power"] / 1000
        yield name, table[:, 7] - pv, 1
    table = pd.read_csv(customer)
    for peak in (1.04, 4):
        yield f"Ausgrid {peak} kWp", (table["GC"] - table["GG"] * peak / 1.04).to_numpy(), 0.5


def self_consumption(net: np.ndarray, capacity: float, hours: float) -> np.ndarray:
    """Return the kW that a battery takes in, if it takes two hours to fill."""
    level, powers = 0.0, []
    for wanted in np.clip(-net, -capacity / 2, capacity / 2).tolist():
        room, stock = (capacity - level) / ONE_WAY_EFFICIENCY, level * ONE_WAY_EFFICIENCY
        powers.append(power := min(max(wanted, -stock / hours), room / hours))
        level += power * hours * ONE_WAY_EFFICIENCY ** np.sign(power)
    return np.array(powers)


def is_stopped(path: Path, net: np.ndarray, hours: float, digits: int) -> bool:
    times = pd.date_range("2024-01-01", periods=len(net), freq=pd.Timedelta(hours=hours))
    flows = {"import (kWh)": np.maximum(net, 0), "export (kWh)": np.maximum(-net, 0)}
    (pd.DataFrame(flows, times) * hours).round(digits).to_csv(path, index_label="time")
    try:
        read_exports([path], Meters.parse({"import": "import", "export": "export"}, "keys"))
    except UserError as error:
        if "has_battery" not in str(error):
            raise
        return True
    return False


def measure(customer: Path, path: Path, figures: Figures) -> None:
    rng, all_homes = np.random.default_rng(0), list(homes(customer))
    for capacity, miss, digits in CASES:
        years, months = {}, []
        for name, unaided, hours in all_homes:
            taken = self_consumption(unaided, capacity, hours)
            misses = rng.uniform(miss / 5, miss, len(taken)) * rng.choice([-1, 1], len(taken))
            net = unaided + taken + misses * (taken != 0)
            years[name] = is_stopped(path, net, hours, digits)
            for month in np.split(net[: int(360 * 24 / hours)], 12):
                months.append(is_stopped(path, month, hours, digits))
        case = f"{capacity}kWh-{1000 * miss:.0f}W-{digits}"
        for period, stops in (("years", list(years.values())), ("months", months)):
            right = Reference("the right count", len(stops) if capacity else 0)
            figures.score(f"{case}/{period}", sum(stops), right, 0, lower_is_better=not capacity)
        print("Wrong:", [name for name, stopped in years.items() if stopped != bool(capacity)])


def main() -> None:
    parser = new_parser(__doc__)
    parser.add_argument("customer", type=Path)
    arguments = parser.parse_args()
    with checking(__file__, arguments.publish) as figures, tempfile.TemporaryDirectory() as folder:
        measure(arguments.customer, Path(folder) / "home.csv", figures)


if __name__ == "__main__":
    main()
