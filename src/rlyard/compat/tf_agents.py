"""Helpers for TF-Agents scripts, which `rlyard python tf-agents` runs."""

from __future__ import annotations

import contextlib
from typing import TYPE_CHECKING, Any

import psutil
import pynvml

if TYPE_CHECKING:
    from rlyard.agents.marl.tf.wrapper import PettingZooToTFAgentsWrapper

__all__ = ["PettingZooToTFAgentsWrapper", "configure_gpu", "get_system_telemetry"]

_FIRST_SAMPLE_SECONDS = 0.1
_has_sampled = False


def __getattr__(name: str) -> Any:
    """Import the wrapper only when it is asked for, since it loads TensorFlow."""
    if name != "PettingZooToTFAgentsWrapper":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from rlyard.agents.marl.tf import wrapper

    return wrapper.PettingZooToTFAgentsWrapper


def configure_gpu() -> None:
    """Let TensorFlow take GPU memory as it needs it, and print the device. Call this first."""
    from rlyard.agents.marl.tf.devices import prepare_device

    device = prepare_device()
    if device == "the CPU":
        print("TensorFlow finds no GPU, and runs on the CPU.")
    else:
        print(f"TensorFlow runs on the GPU {device}, with memory growth.")


def get_system_telemetry() -> dict[str, float]:
    """Return the use of memory, CPU and any GPU. The CPU's is averaged since the last call."""
    global _has_sampled  # psutil's first answer means nothing unless it may wait.
    cpu, _has_sampled = psutil.cpu_percent(None if _has_sampled else _FIRST_SAMPLE_SECONDS), True
    readings = {"system/ram_percent": psutil.virtual_memory().percent, "system/cpu_percent": cpu}
    return {name: float(value) for name, value in (readings | _first_gpu()).items()}


def _first_gpu() -> dict[str, float]:
    try:
        pynvml.nvmlInit()
        gpu = pynvml.nvmlDeviceGetHandleByIndex(0)
    except pynvml.NVMLError:  # No driver, or no card.
        return {}
    readings = {}
    with contextlib.suppress(pynvml.NVMLError):  # Not every card reports everything.
        readings["hardware/gpu_utilization"] = pynvml.nvmlDeviceGetUtilizationRates(gpu).gpu
    with contextlib.suppress(pynvml.NVMLError):
        sensor = pynvml.NVML_TEMPERATURE_GPU
        readings["hardware/gpu_temperature_c"] = pynvml.nvmlDeviceGetTemperature(gpu, sensor)
    with contextlib.suppress(pynvml.NVMLError):
        memory = pynvml.nvmlDeviceGetMemoryInfo(gpu)
        readings["hardware/gpu_memory_percent"] = 100 * memory.used / memory.total
    return readings
