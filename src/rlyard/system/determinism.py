"""Making torch's kernels on a GPU give the same result each time, so that one seed repeats.

On RLlib we do the same in each learner's process, and on TF-Agents we call TensorFlow's
`enable_op_determinism`. Stable-Baselines3 and RLlib make cuDNN deterministic whatever is asked.
"""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from rlyard.system.errors import UserError
from rlyard.system.gpus import visible_cards

_CUBLAS_WORKSPACE = "CUBLAS_WORKSPACE_CONFIG"
_REFUSAL = re.compile(r"(.+) does not have a deterministic implementation")


@contextmanager
def deterministic_kernels(device: str, is_wanted: bool = True) -> Iterator[None]:
    """Use deterministic kernels within the block, if `device` may be a GPU, and then restore all.

    The CPU's kernels already repeat, so nothing is switched on for them.
    """
    with ExitStack() as stack:
        # RLlib sets this variable when it seeds, on any device.
        stack.callback(_restore_workspace, os.environ.get(_CUBLAS_WORKSPACE))
        if not (is_wanted and device != "cpu" and _has_gpu()):
            yield
            return
        _keep_torch_settings(stack)
        switch_on_deterministic_kernels()
        try:
            yield
        except RuntimeError as error:
            if not (refusal := _REFUSAL.search(str(error))):
                raise
            raise UserError(
                f"torch has no deterministic kernel for {refusal[1]} on a GPU. Use another "
                "operation, or let results differ between runs: set compute.deterministic to "
                "false, or give rlyard.train deterministic=False."
            ) from None


def switch_on_deterministic_kernels() -> None:
    """Use deterministic kernels from now on, in a process that does nothing but learn."""
    import torch.utils.deterministic

    os.environ.setdefault(_CUBLAS_WORKSPACE, ":4096:8")
    torch.use_deterministic_algorithms(True)
    torch.backends.cudnn.benchmark = False  # It would choose kernels by timing them.
    # Filling costs a kernel for each allocation, and only helps code that reads unset memory.
    torch.utils.deterministic.fill_uninitialized_memory = False  # type: ignore[attr-defined]


def _has_gpu() -> bool:
    """Return whether torch sees a GPU, without starting CUDA, or importing torch needlessly."""
    if "torch" not in sys.modules and not visible_cards():
        return False
    import torch

    return torch.cuda.device_count() > 0


def _keep_torch_settings(stack: ExitStack) -> None:
    import torch.utils.deterministic

    stack.callback(
        torch.use_deterministic_algorithms,
        torch.are_deterministic_algorithms_enabled(),
        warn_only=torch.is_deterministic_algorithms_warn_only_enabled(),
    )
    flags = {
        "benchmark": torch.backends.cudnn,
        "fill_uninitialized_memory": torch.utils.deterministic,
    }
    for flag, owner in flags.items():
        stack.callback(setattr, owner, flag, getattr(owner, flag))


def _restore_workspace(value: str | None) -> None:
    if value is None:
        os.environ.pop(_CUBLAS_WORKSPACE, None)
    else:
        os.environ[_CUBLAS_WORKSPACE] = value
