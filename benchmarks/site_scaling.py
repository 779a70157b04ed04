"""The site's time and memory, on made-up homes with rows of 15 minutes and day-ahead prices.

python benchmarks/site_scaling.py year DIR    # One home's year, from `rlyard init` to the report.
python benchmarks/site_scaling.py homes DIR   # Four weeks of 5 homes, and of 50.
"""

from __future__ import annotations

import json
import resource
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
from figures import Reference, checking, new_parser

BUDGET, MOST_GROWTH = Reference("the budget", 10), 12
SITE = {
    "data": "inputs/homes",
    "battery": {"capacity": 10, "power": 5},
    "import_price": {
        "file": "inputs/prices.csv",
        "markup": 0.15,
        "tax_factor": 1.19,
        "published": "13:00",
    },
    "export_price": 0.08,
    "currency": "€",
    "sizing": {"capacities": [5, 10, 15], "cost_per_kwh": 400, "fixed_cost": 1000},
}


def write_table(path: Path, header: str, *columns: np.ndarray) -> None:
    times = np.datetime64("2025-01-01T00:00") + 15 * np.arange(len(columns[0]))
    rows = (",".join(map(str, row)) for row in zip(times, *np.round(columns, 3), strict=True))
    path.parent.mkdir(exist_ok=True)
    path.write_text("\n".join([f"time,{header}", *rows]))


def write_inputs(folder: Path, homes: int, days: int) -> None:
    rng, hour, day = np.random.default_rng(0), np.arange(96) / 4, np.arange(days)[:, None]
    season = 0.6 - 0.4 * np.cos(2 * np.pi * (day + 10) / 365)
    sun = season * rng.uniform(0.2, 1, day.shape) * np.exp(-((hour - 12.5) ** 2) / 10)
    evening = np.exp(-((hour - 19) ** 2) / 6)
    prices = (
        rng.uniform(50, 130, day.shape) + 90 * evening - 160 * sun + rng.normal(0, 8, sun.shape)
    )
    write_table(folder / "prices.csv", "price (EUR/MWh)", prices.ravel())
    for home in range(homes):
        load = (0.3 + 0.9 * evening) * rng.lognormal(0, 0.5, sun.shape)
        columns = load.ravel(), rng.uniform(4, 8) * sun.ravel()
        write_table(folder / f"homes/home_{home}.csv", "load (kW),pv (kW)", *columns)


def run(root: Path, homes: int, days: int, *more: str) -> tuple[float, float, float]:
    """Run the site preset, and return the seconds, CPU seconds and largest process's peak MB."""
    started, before = time.perf_counter(), resource.getrusage(resource.RUSAGE_CHILDREN)
    rlyard = [sys.executable, "-m", "rlyard"]
    subprocess.run([*rlyard, "init", root, "--preset", "site"], check=True)
    write_inputs(root / "inputs", homes, days)
    subprocess.run(
        [*rlyard, "run", "-S", f"site={json.dumps(SITE, ensure_ascii=False)}", *more],
        cwd=root,
        check=True,
    )
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    cpu = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    return time.perf_counter() - started, cpu, after.ru_maxrss / 1024


def main() -> None:
    parser = new_parser(__doc__)
    parser.add_argument("case", choices=["year", "homes"])
    parser.add_argument("folder", type=Path)
    arguments = parser.parse_args()
    with checking(__file__, arguments.publish) as figures:
        if arguments.case == "year":
            figures.cost("year/minutes", run(arguments.folder, 1, 365)[0] / 60, BUDGET)
            return
        # APG's updates cost the same for any number of homes, and would hide the rest's growth.
        few_updates = ("-S", "train_apg.updates=20")
        sizes = {n: run(arguments.folder / n, int(n), 28, *few_updates)[1:] for n in ("5", "50")}
        figures.growth("homes", sizes, MOST_GROWTH)


if __name__ == "__main__":
    main()
