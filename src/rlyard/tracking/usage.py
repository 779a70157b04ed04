"""A summary of a stage's telemetry and learning curves, for the report, which can't use MLflow."""

from __future__ import annotations

import json
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import product
from pathlib import Path
from typing import Any

import psutil

from rlyard.learning.history import History
from rlyard.system.files import read_json, write_json

USAGE = "usage.json"
# The learning curve is the first of these metrics with three points, or else the first with two.
# Failing that, it is any metric with two.
_CURVES = (
    *("validation/score", "preview/score", "return_against_scripted", "episode_return"),
    *("score", "loss"),
)
_MOST_POINTS, _MOST_CURVES = 200, 4


class Usage:
    """This `Telemetry` output keeps totals. A resumed stage's times include earlier attempts.

    `started` is when the stage began. The default is this process's start.
    """

    def __init__(self, folder: Path, fingerprint: str, started: float | None = None) -> None:
        self._file, self._lock = folder / USAGE, threading.Lock()
        self.totals: dict[str, Any] = read_usage(folder, fingerprint) or {
            "fingerprint": fingerprint,
            "seconds": 0.0,
            "cpu_seconds": 0.0,
            "memory_megabytes": 0.0,
        }
        self._started = (started or psutil.Process().create_time()) - self.totals["seconds"]
        self._earlier_cpu = self.totals["cpu_seconds"]

    def __call__(self, step: int, readings: Mapping[str, float]) -> None:
        with self._lock:
            totals = self.totals
            if not step:  # A new process, which counts from zero.
                self._earlier_cpu = totals["cpu_seconds"]
            totals["seconds"] = time.time() - self._started
            highs = {
                "cpu_seconds": [self._earlier_cpu + readings["system/stage_cpu_seconds"]],
                "memory_megabytes": [readings["system/stage_peak_memory_megabytes"]],
            }
            for ours, end in (("gpu_megabytes", "usage_megabytes"), ("gpu_percent", "percentage")):
                highs[ours] = [v for n, v in readings.items() if "/gpu_" in n and n.endswith(end)]
            totals |= {name: max(totals.get(name, 0), *own) for name, own in highs.items() if own}
            with suppress(OSError):  # A full disk is for the stage itself to report.
                write_json(self._file, totals)


def read_usage(folder: Path, fingerprint: str) -> dict[str, Any] | None:
    """Return the stored totals, if the stage last ran here with these params, data and code."""
    with suppress(ValueError):
        stored: dict[str, Any] = read_json(folder / USAGE)
        return stored if stored["fingerprint"] == fingerprint else None
    return None


def _logged(metrics_file: Path) -> Iterator[tuple[int, dict[str, Any]]]:
    """Yield each step and its metrics, from every attempt at a stage that was resumed."""
    for line in metrics_file.read_text().splitlines() if metrics_file.exists() else ():
        with suppress(ValueError):  # A line that a kill cut off.
            values = json.loads(line)
            yield values.pop("step"), values


def metric_history(metrics_file: Path) -> dict[str, Any]:
    """Return how each metric moved, for the learner's checks."""
    history = History()
    for step, values in _logged(metrics_file):
        history.add(step, values)
    return history.to_json()


def learning_curves(metrics_file: Path) -> dict[str, list[tuple[int, float]]]:
    series: dict[str, dict[int, float]] = {}
    for step, values in _logged(metrics_file):
        for name, value in values.items():
            if value is not None:  # After a resume, the later of two values is kept.
                series.setdefault(name, {})[step] = value
    for least, end in [*product((3, 2), _CURVES), (2, "")]:
        if names := [n for n, own in series.items() if n.endswith(end) and len(own) >= least]:
            points = {name: sorted(series[name].items()) for name in names[:_MOST_CURVES]}
            return {n: own[:: -(len(own) // _MOST_POINTS + 1)][::-1] for n, own in points.items()}
    return {}
