"""Sampling a stage's use of the machine: CPU, memory and each GPU that it can see."""

from __future__ import annotations

import contextlib
import re
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self

import psutil
import pynvml

from rlyard.system.gpus import visible_cards
from rlyard.tracking.outputs import Output

MEGABYTE = 1e6
_COUNTED_TWICE = ("guest", "guest_nice")  # Linux includes these CPU times in `user` and `nice`.
_GPU_READINGS: dict[str, Callable[[Any], float]] = {
    "utilization_percentage": lambda gpu: pynvml.nvmlDeviceGetUtilizationRates(gpu).gpu,
    "memory_usage_megabytes": lambda gpu: pynvml.nvmlDeviceGetMemoryInfo(gpu).used / MEGABYTE,
    "temperature_celsius": lambda gpu: pynvml.nvmlDeviceGetTemperature(
        gpu, pynvml.NVML_TEMPERATURE_GPU
    ),
    "power_usage_watts": lambda gpu: pynvml.nvmlDeviceGetPowerUsage(gpu) / 1000,
}


def _own_peak_bytes() -> int:
    """Return this process's peak memory as Linux records it, even between samples."""
    with contextlib.suppress(OSError):
        if match := re.search(r"VmHWM:\s*(\d+) kB", Path("/proc/self/status").read_text()):
            return int(match[1]) * 1024
    return 0


class Telemetry:
    """This samples at the start, every `seconds`, and at the end, so no stage is too short.

    A sample's step is its number. The stage's own figures include its child processes, apart
    from those whose ids are in `ignore`. A forked process counts its CPU time from zero, so
    `cpu_before_fork` is added.
    """

    def __init__(
        self,
        output: Output,
        seconds: float = 5.0,
        ignore: tuple[int, ...] = (),
        cpu_before_fork: float = 0.0,
    ) -> None:
        self._cpu_before_fork = cpu_before_fork
        self._output, self._seconds, self._ignore = output, seconds, ignore
        self._gpus, self._process = [card.handle for card in visible_cards()], psutil.Process()
        self._samples = self._peak = 0
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._watch, daemon=True)
        self._last_cpu_times = psutil.cpu_times()

    def _machine_cpu(self) -> float:
        """Return the machine's CPU percentage since the last sample. psutil's own is per thread."""
        before, now = self._last_cpu_times, psutil.cpu_times()
        self._last_cpu_times = now
        # Each counter is subtracted by itself, since the rounding of their sums can exceed the
        # busy time. The system may also set a counter back.
        spent = {name: getattr(now, name) - getattr(before, name) for name in now._fields}
        idle = max(spent.pop("idle") + spent.pop("iowait", 0.0), 0.0)
        busy = sum(max(spent[name], 0.0) for name in spent if name not in _COUNTED_TWICE)
        return 100 * (busy / (busy + idle)) if busy else 0.0

    def sample(self) -> dict[str, float]:
        resident, cpu_seconds = 0, self._cpu_before_fork
        for process in [self._process, *self._process.children(recursive=True)]:
            with contextlib.suppress(psutil.Error):  # It may end while we look.
                if process.pid not in self._ignore:
                    resident += process.memory_info().rss
                    cpu_seconds += sum(process.cpu_times()[:4])  # Includes its finished children.
        self._peak = max(self._peak, resident, _own_peak_bytes())
        memory = psutil.virtual_memory()
        readings = {
            "cpu_utilization_percentage": self._machine_cpu(),
            "system_memory_usage_megabytes": (memory.total - memory.available) / MEGABYTE,
            "system_memory_usage_percentage": memory.percent,
            "stage_cpu_seconds": cpu_seconds,
            "stage_memory_megabytes": resident / MEGABYTE,
            "stage_peak_memory_megabytes": self._peak / MEGABYTE,
        }
        for index, gpu in enumerate(self._gpus):
            for name, read in _GPU_READINGS.items():
                with contextlib.suppress(pynvml.NVMLError):  # Not every card reports everything.
                    readings[f"gpu_{index}_{name}"] = read(gpu)
        return {f"system/{name}": float(value) for name, value in readings.items()}

    def _record(self) -> None:
        with contextlib.suppress(OSError):  # A full disk is for the stage itself to report.
            self._output(self._samples, self.sample())
        self._samples += 1

    def _watch(self) -> None:
        while not self._stop.wait(self._seconds):
            self._record()

    def __enter__(self) -> Self:
        self._record()
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stop.set()
        self._thread.join()
        self._record()
