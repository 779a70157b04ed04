"""GPUs that aren't there, as torch and NVIDIA's driver would describe them."""

from collections import defaultdict, namedtuple
from types import SimpleNamespace

import pynvml
import torch

PASCAL, AMPERE = ("GTX 1080", (6, 1)), ("RTX 3090", (8, 6))
CUDA_13 = "sm_75 sm_80 sm_86 sm_90 sm_100 sm_120"
SHARED, EXCLUSIVE = pynvml.NVML_COMPUTEMODE_DEFAULT, pynvml.NVML_COMPUTEMODE_EXCLUSIVE_PROCESS
PROHIBITED = pynvml.NVML_COMPUTEMODE_PROHIBITED
MEMORY, Memory = 10e9, namedtuple("Memory", "used free")


def install_gpus(monkeypatch, *cards, built_for=CUDA_13, modes=()):
    """Each card is a name and a compute capability."""
    current = [0]
    in_torch = {
        "is_available": lambda: True,
        "device_count": lambda: len(cards),
        "get_arch_list": built_for.split,
        "get_device_name": lambda index: cards[index][0],
        "get_device_capability": lambda index: cards[index][1],
        "get_device_properties": lambda index: SimpleNamespace(uuid=f"{index}abc"),
        "current_device": lambda: current[-1],
        "set_device": current.append,
    }
    for name, function in in_torch.items():
        monkeypatch.setattr(torch.cuda, name, function)
    return install_driver(monkeypatch, *cards, modes=modes)


def install_driver(monkeypatch, *cards, slices=0, modes=()):
    """With `slices`, the first card is in MIG mode. Returns the bytes in use, by handle.

    `modes` has the compute modes of the first cards. A card with bytes in use has a process.
    """
    used = defaultdict(float)

    def slice_at(card, place):
        if place >= slices:
            raise pynvml.NVMLError(pynvml.NVML_ERROR_NOT_FOUND)
        return f"MIG-{place}"

    def mig_mode(card):
        if card or not slices:
            raise pynvml.NVMLError(pynvml.NVML_ERROR_NOT_SUPPORTED)
        return [1, 1]

    in_driver = {
        "nvmlInit": lambda: None,
        "nvmlSystemGetDriverVersion": lambda: "550.54",
        "nvmlSystemGetCudaDriverVersion": lambda: 12040,
        "nvmlDeviceGetCount": lambda: len(cards),
        "nvmlDeviceGetHandleByIndex": lambda index: index,
        "nvmlDeviceGetName": lambda index: cards[index][0],
        "nvmlDeviceGetCudaComputeCapability": lambda index: cards[index][1],
        "nvmlDeviceGetUUID": lambda card: card if isinstance(card, str) else f"GPU-{card}abc",
        "nvmlDeviceGetComputeMode": lambda card: dict(enumerate(modes)).get(card, SHARED),
        "nvmlDeviceGetComputeRunningProcesses": lambda card: ["a process"] if used[card] else [],
        "nvmlDeviceGetMigMode": mig_mode,
        "nvmlDeviceGetMaxMigDeviceCount": lambda card: 7,
        "nvmlDeviceGetMigDeviceHandleByIndex": slice_at,
        "nvmlDeviceGetMemoryInfo": lambda card: Memory(used[card], MEMORY - used[card]),
    }
    for name, function in in_driver.items():
        monkeypatch.setattr(pynvml, name, function)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    return used
