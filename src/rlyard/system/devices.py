"""Choosing where torch computes.

RLlib picks its own cards. Under plain `dvc repro` or from Python, it gets only those that come
before the first unsupported one, so choose others with CUDA_VISIBLE_DEVICES.
"""

from __future__ import annotations

import functools
import logging
import os
import re
import warnings

import numpy as np
import torch

from rlyard.system.errors import UserError
from rlyard.system.gpus import prohibited_uuids

logger = logging.getLogger(__name__)

# Such as sm_86, compute_120 or sm_90a. The last digit is the minor version.
_ARCHITECTURE = re.compile(r"(sm|compute)_(\d+)(\d)([af]?)")


def choose_device(name: str = "auto") -> torch.device:
    """Return the torch device for a name. `auto` gives the first usable GPU, or else the CPU.

    A GPU is usable if torch has kernels for it, and its compute mode is not prohibited. Asking for
    `cuda` without one is an error.
    """
    device = find_device(name)
    if device.type == "cuda" and device.index is None:
        unusable = _unusable_gpus()
        if reason := unusable.get(torch.cuda.current_device()):
            _warn_once(f"One GPU is not used, because {reason}. Hide it with CUDA_VISIBLE_DEVICES.")
            torch.cuda.set_device(min(set(_visible_gpus()) - unusable.keys()))
    return device


def find_device(name: str) -> torch.device:
    """Return what `choose_device` would, or raise its error, without making any GPU current.

    A process that only checks must call this one. Making a GPU current opens a CUDA context on it,
    which would shut every stage out of a card in exclusive mode.
    """
    try:
        device = torch.device("cuda" if name == "auto" else name)
    except RuntimeError:
        raise UserError(f"device is {name}, but should be auto, cpu or cuda.") from None
    if device.type != "cuda":
        return device

    unusable = _unusable_gpus()
    candidates = [index for index in _visible_gpus() if device.index in (None, index)]
    if all(index in unusable for index in candidates):
        reason = unusable[candidates[0]] if candidates else "torch finds no GPU"
        if name != "auto":
            raise UserError(f"device is {name}, but {reason}. Set device to auto or cpu.")
        if candidates:
            _warn_once(f"The CPU is used, because {reason}.")
        return torch.device("cpu")
    return device


def _unusable_gpus() -> dict[int, str]:
    """Return the visible GPUs that are unsupported or prohibited, by index, with the reasons."""
    reasons = unsupported_gpus()
    if _visible_gpus() and (prohibited := prohibited_uuids()):
        for index in _visible_gpus():
            if str(torch.cuda.get_device_properties(index).uuid) in prohibited:
                name = torch.cuda.get_device_name(index)
                reasons[index] = f"the compute mode of the {name} is prohibited"
    return reasons


def unsupported_gpus() -> dict[int, str]:
    """Return the visible GPUs that this build of torch can't use, by index, with the reasons."""
    reasons = {}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Starting CUDA warns of the same GPUs, at length.
        for index in _visible_gpus():
            name = torch.cuda.get_device_name(index)
            if reason := missing_kernels(name, torch.cuda.get_device_capability(index)):
                reasons[index] = reason
    return reasons


def count_first_usable_gpus() -> int:
    """Return how many GPUs precede the first unusable one. RLlib takes its GPUs in order."""
    return min(_unusable_gpus(), default=len(_visible_gpus()))


def missing_kernels(name: str, capability: tuple[int, int]) -> str | None:
    """Return why this build of torch can't use a GPU of this capability, or None if it can."""
    built_for = torch.cuda.get_arch_list()
    architectures = [match for match in map(_ARCHITECTURE.fullmatch, built_for) if match]
    if not architectures:  # A build for ROCm, say, where these rules don't apply.
        return None
    if any(_runs_on(architecture, capability) for architecture in architectures):
        return None
    major, minor = capability
    return (
        f"torch has no kernels for the {name} "
        f"(the GPU is sm_{major}{minor}, and torch is built for {', '.join(built_for)})"
    )


def _runs_on(architecture: re.Match[str], capability: tuple[int, int]) -> bool:
    """Return whether binary code (sm) or PTX (compute) runs on a GPU, by CUDA's rules."""
    kind, major, minor, suffix = architecture.groups()
    target = (int(major), int(minor))
    if suffix == "a":  # Code for one architecture alone.
        return capability == target
    if kind == "sm" or suffix == "f":  # These hold only within a major version.
        return capability[0] == target[0] and capability >= target
    return capability >= target  # The driver compiles PTX for any later GPU.


def _visible_gpus() -> range:
    return range(torch.cuda.device_count() if torch.cuda.is_available() else 0)


@functools.cache
def _warn_once(message: str) -> None:
    logger.warning(message)


def upload(values: np.ndarray | torch.Tensor, device: torch.device) -> torch.Tensor:
    """Copy to the device without waiting for its queued work. On the CPU nothing is copied."""
    return torch.as_tensor(values).to(device, non_blocking=device.type == "cuda")


def has_fast_bfloat16(device: torch.device) -> bool:
    return device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)


def describe_device(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    return f"CPU, {torch.get_num_threads()} of {os.cpu_count()} threads"
