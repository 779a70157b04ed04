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


def new_prices(task: SiteTask, clock: int, sent: set[tuple[str, int]]) -> Iterator[tuple[str, Any]]:
    """A price file's days as they are published, before any markup and tax."""
    for key in ("import_price", "export_price"):
        tariff, today = getattr(task.site, key), clock // DAY
        is_published = clock % DAY >= 60 * minute_of(tariff.published)
        days = [day for day in range(today, today + 1 + is_published) if (key, day) not in sent]
        if tariff.file and days:
            sent |= {(key, day) for day in days}
            rows = task.period.rows_of(np.array(days))
            prices = getattr(task.period, key)[rows] / tariff.tax_factor - tariff.markup
            yield (
                key,
                dict(zip(map(as_text, task.period.clock[rows]), prices.tolist(), strict=True)),
            )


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
