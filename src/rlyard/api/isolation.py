"""Keeping the caller's random generators and thread settings as they were."""

from __future__ import annotations

import random
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits


@contextmanager
def keeping_random_state() -> Iterator[None]:
    """Restore `random`, `np.random` and, if it is imported, torch's generators after the block."""
    with ExitStack() as stack:
        stack.callback(random.setstate, random.getstate())
        stack.callback(np.random.set_state, np.random.get_state())
        if torch := sys.modules.get("torch"):
            stack.callback(torch.set_rng_state, torch.get_rng_state())
            _keep_cuda_state(torch, stack)
        yield


def _keep_cuda_state(torch: Any, stack: ExitStack) -> None:
    if torch.cuda.is_initialized():
        stack.callback(torch.cuda.set_rng_state_all, torch.cuda.get_rng_state_all())
    else:  # Reading the state would start CUDA. It has not drawn yet, so its seed says it all.
        stack.callback(torch.cuda.manual_seed_all, torch.initial_seed())
    for flag in ("deterministic", "benchmark"):  # Stable-Baselines3 sets these when it seeds.
        stack.callback(setattr, torch.backends.cudnn, flag, getattr(torch.backends.cudnn, flag))
    # RLlib sets this when it seeds a build of torch that has no CUDA.
    stack.callback(torch.set_deterministic_debug_mode, torch.get_deterministic_debug_mode())


@contextmanager
def isolated(threads: int = 1) -> Iterator[None]:
    """Run the block on a fixed number of threads, as a stage does, and then restore all state."""
    with ExitStack() as stack:
        stack.enter_context(keeping_random_state())
        if torch := sys.modules.get("torch"):
            stack.callback(torch.set_num_threads, torch.get_num_threads())
            torch.set_num_threads(threads)
        stack.enter_context(threadpool_limits(threads, user_api="blas"))
        yield
