"""The site on a real home: a published benchmark, its last 73 days, and day-ahead prices.

    python benchmarks/site_targets.py CUSTOMER12_CSV [published last_days day_ahead]

The file is customer 12 of Ausgrid's solar home data, from Pierre Haessig's ausgrid-solar-data. The
published figures are from his solarhome-control-bench. Validation chooses each controller.
"""

from __future__ import annotations

import sys
import tempfile
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
from figures import Figures, Reference, checking, new_parser

from rlyard.agents.loading import make_policy
from rlyard.agents.registry import find_algorithm
from rlyard.learning.fit import fit
from rlyard.learning.job import TrainingJob
from rlyard.system.cores import limit_threads
from rlyard.tasks.loading import scorer_for
from rlyard.tasks.site.config import SiteConfig
from rlyard.tasks.site.oracle import solve
from rlyard.tasks.site.preparing import site_task
from rlyard.tasks.site.task import SiteTask

PUBLISHED = {"no_battery": 1.6247, "self_consumption": 0.5633, "oracle": 0.3537}
BEST_PUBLISHED = 0.5086  # Of an MPC.
SPLITS = ("validation", "test")
HOME = {
    "meters": {"unit": "kW", "buildings": {"home": {"load": "GC", "pv": "GG"}}},
    "pv_scale": 4 / 1.04,
    "battery": {"capacity": 8, "power": 5, "efficiency": 0.9},
    "import_price": {"00:00": 0.10, "06:00": 0.20},
}


def write_day_ahead_prices(path: Path) -> None:
    """Write made-up prices with two daily peaks, a dip on sunny noons, and spells of wind."""
    rng, hour = np.random.default_rng(0), np.arange(24)
    peaks = 40 * np.exp(-((hour - 8) ** 2) / 5) + 75 * np.exp(-((hour - 19) ** 2) / 6)
    sun = rng.uniform(0, 130, (366, 1)) * np.exp(-((hour - 13) ** 2) / 9)
    wind = np.convolve(rng.normal(0, 5, 366 * 24), np.ones(36), "same")
    prices = (75 + peaks - sun).ravel() + wind + rng.normal(0, 6, 366 * 24)
    times = np.datetime64("2011-07-01T00:00") + np.arange(len(prices)) * np.timedelta64(1, "h")
    rows = (f"{time},{price:.2f}\n" for time, price in zip(times, prices, strict=True))
    path.write_text("time,price (EUR/MWh)\n" + "".join(rows))
    print(f"{np.mean(prices < 0):.1%} of the hours have a negative price.")


def settings_of(case: str, folder: Path) -> dict[str, Any]:
    if case == "published":
        return {
            "battery": {"capacity": 8, "power": None, "efficiency": 1},
            "import_limit": 3,
            "split": {"validation": "2011-10-29", "test": "2011-11-29", "end": "2011-12-29"},
        }
    if case == "last_days":
        return {"split": {"validation": "2012-02-06", "test": "2012-04-19"}}
    write_day_ahead_prices(prices := folder / "prices.csv")
    sold = {"file": str(prices), "published": "13:00"}
    return {"import_price": sold | {"markup": 0.05, "tax_factor": 1.2}, "export_price": sold}


def scores_on(task: SiteTask, folder: Path) -> dict[str, list[float]]:
    """Return each controller's scores on validation and on test."""
    scores, scorer = {}, scorer_for(task)
    for name in ("no_battery", "self_consumption", "site_rule", "site_mpc", "site_apg", "oracle"):
        if name == "oracle":
            scores[name] = [solve(task, split)[1] for split in SPLITS]
        else:
            policy = trained(name, task, folder) if name.startswith("site") else make_policy(name)
            played = (scorer.play(task.make_env(split), policy, split) for split in SPLITS)
            scores[name] = [each.measures["score"] for each in played]
    return scores


def trained(name: str, task: SiteTask, folder: Path) -> Any:
    algorithm = find_algorithm(name)
    with closing(TrainingJob(0, "cpu", task, sys.exit, folder, folder)) as job:
        return fit(algorithm.trainer(algorithm.Config(), job), job.judge)


def check(case: str, scores: dict[str, list[float]], figures: Figures) -> None:
    for name, (validation, test) in scores.items():
        reference = Reference("self-consumption", scores["self_consumption"][1])
        if case == "published":
            reference = Reference("Haessig's", PUBLISHED.get(name, BEST_PUBLISHED))
            agrees = name not in PUBLISHED or abs(test - reference.value) <= 0.001
            figures.require(agrees, f"{name} differs from the published benchmark's.")
        figures.note(f"{case}/{name}/validation", validation)
        figures.score(f"{case}/{name}/test", test, reference, 0.005, lower_is_better=True)


def main() -> None:
    parser = new_parser(__doc__)
    parser.add_argument("home")
    parser.add_argument("cases", nargs="*", default=["published", "last_days", "day_ahead"])
    arguments = parser.parse_args()
    limit_threads(1)
    with checking(__file__, arguments.publish) as figures:
        for case in arguments.cases:
            with tempfile.TemporaryDirectory() as scratch:
                values = HOME | {"data": arguments.home} | settings_of(case, Path(scratch))
                task = site_task(SiteConfig.parse(values, case))
                check(case, scores_on(task, Path(scratch)), figures)


if __name__ == "__main__":
    main()
