"""Sharing a machine's GPUs among the training stages that run at once."""

from __future__ import annotations

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import pynvml


class GpuPool:
    """Assigns each caller the GPU with the fewest users. Thread-safe."""

    def __init__(self) -> None:
        visible = _visible_gpus()
        usable = _without_unsupported(visible)
        self._holders, self._lock = dict.fromkeys(usable, 0), threading.Lock()
        # For a caller that takes no single GPU: the variables that hide the unsupported GPUs.
        self.all_usable = {} if usable == visible else {"CUDA_VISIBLE_DEVICES": ",".join(usable)}

    def __len__(self) -> int:
        return len(self._holders)

    @contextmanager
    def lend(self) -> Iterator[dict[str, str]]:
        """Take a GPU for the block. Yields the environment variables that hide the other GPUs."""
        with self._lock:
            gpu = min(self._holders, key=self._holders.__getitem__)
            self._holders[gpu] += 1
        try:
            yield {"CUDA_VISIBLE_DEVICES": gpu}
        finally:
            with self._lock:
                self._holders[gpu] -= 1


def _without_unsupported(gpus: list[str]) -> list[str]:
    """The GPUs that torch has kernels for. If there is none, all: TensorFlow may use them."""
    if len(gpus) < 2:  # There is no choice to make, so spare the import of torch.
        return gpus
    from rlyard.system.devices import unsupported_gpus

    unsupported = unsupported_gpus()
    return [gpu for index, gpu in enumerate(gpus) if index not in unsupported] or gpus


def _visible_gpus() -> list[str]:
    if (chosen := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
        return [gpu.strip() for gpu in chosen.split(",") if gpu.strip()]
    try:
        pynvml.nvmlInit()
        return list(map(str, range(pynvml.nvmlDeviceGetCount())))
    except pynvml.NVMLError:  # No driver.
        return []
