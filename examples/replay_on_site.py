"""Drive `rlyard control` with a site's test days, and print the bill. Run it in the workspace.

    python replay_on_site.py mpc

rlyard's simulator stands in for the inverter. `line_of` and `setting_of` show what a bridge to a
real one has to send and to read.
"""

import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from rlyard.tasks.site.env import SiteEnv
from rlyard.tasks.site.tariffs import minute_of
from rlyard.tasks.site.task import SiteTask

DAY = 86_400
BOUNDS = ("floor_kwh", "ceiling_kwh", "import_limit_kw", "export_limit_kw", "pv_limit_kw")


def as_text(clock: int) -> str:
    return str(np.datetime64(int(clock), "s"))


def known_rows(task: SiteTask, key: str, clock: int, sent: set[tuple[str, int]]) -> list[int]:
    """Return the rows of a price file that are known at `clock`, and that a controller needs."""
    tariff, midnight = getattr(task.site, key), clock // DAY * DAY
    times = np.maximum.accumulate(task.period.clock)
    if tariff.published != "never":  # Today, and tomorrow once it is published.
        days = 1 + (clock % DAY >= 60 * minute_of(tariff.published))
        return list(range(*np.searchsorted(times, [midnight, midnight + days * DAY])))
    # The last week, up to the last price whose time is over.
    interval = task.site.price_intervals[key]
    first, end = np.searchsorted(times, [midnight - 7 * DAY, clock // interval * interval])
    if (key, first) not in sent:  # The test may have skipped some weeks.
        first = min(first, max((row for own, row in sent if own == key), default=first))
    # Of an hour that repeats in autumn, the simulator shows the first prices.
    return (first + np.unique(times[first:end], return_index=True)[1]).tolist()


def new_prices(task: SiteTask, clock: int, sent: set[tuple[str, int]]) -> Iterator[tuple[str, Any]]:
    """Yield the newly known prices of each price file, before any markup and tax."""
    for key in ("import_price", "export_price"):
        tariff = getattr(task.site, key)
        known = known_rows(task, key, clock, sent) if tariff.file else []
        if rows := [row for row in known if (key, row) not in sent]:
            sent |= {(key, row) for row in rows}
            prices = tariff.uncharged(getattr(task.period, key)[rows]).tolist()
            yield key, dict(zip(map(as_text, task.period.clock[rows]), prices, strict=True))


def line_of(env: SiteEnv, home: int) -> dict[str, Any]:
    now = env.reading
    powers = {"load_kw": now.load[home], "pv_kw": now.pv[home], "grid_kw": now.grid[home]}
    return {"time": as_text(now.clock), "charge_kwh": now.charge[home]} | powers


def setting_of(answer: dict[str, Any]) -> list[float]:
    if answer["mode"] != "control":
        print(answer["reason"], file=sys.stderr)
    return [np.inf if answer[key] is None else answer[key] for key in BOUNDS]


def main(policy: str) -> None:
    task, sent = SiteTask.load(Path("data/site/prepared")), set()
    env, controllers = task.make_env("test"), []
    with ExitStack() as stack:
        states = stack.enter_context(tempfile.TemporaryDirectory())
        for number, home in enumerate(task.site.homes):
            command = [sys.executable, "-m", "rlyard", "control", policy, f"--home={home.name}"]
            command += ["--state", f"{states}/{number}.jsonl"]
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
            controllers.append(stack.enter_context(subprocess.Popen(command, **pipes)))
        env.reset()
        for _ in range(len(env.period)):
            prices = dict(new_prices(task, env.reading.clock, sent))
            for home, controller in enumerate(controllers):
                print(json.dumps(line_of(env, home) | prices), file=controller.stdin, flush=True)
            answers = [each.stdout.readline() or sys.exit(each.wait()) for each in controllers]
            env.step_with(np.array([setting_of(json.loads(answer)) for answer in answers]))
    print(json.dumps(env.results()[0]))


if __name__ == "__main__":
    main(sys.argv[1])
