"""Choosing where torch computes."""

from __future__ import annotations

import os

import torch

from rlyard.system.errors import UserError


def choose_device(name: str = "auto") -> torch.device:
    """`auto` is CUDA when present and the CPU otherwise. `cuda` without one is an error."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    if name.startswith("cuda") and not torch.cuda.is_available():
        raise UserError(f"device is {name}, but torch finds no GPU. Set device to auto or cpu.")
    try:
        return torch.device(name)
    except RuntimeError:
        raise UserError(f"device is {name}, but should be auto, cpu or cuda.") from None


def has_fast_bfloat16(device: torch.device) -> bool:
    return device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)


def describe_device(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    return f"CPU, {torch.get_num_threads()} of {os.cpu_count()} threads"
