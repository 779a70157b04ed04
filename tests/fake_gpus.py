"""GPUs that aren't there, as torch and NVIDIA's driver would describe them."""

import pynvml
import torch

PASCAL, AMPERE = ("GTX 1080", (6, 1)), ("RTX 3090", (8, 6))
CUDA_13 = "sm_75 sm_80 sm_86 sm_90 sm_100 sm_120"


def install_gpus(monkeypatch, *cards, built_for=CUDA_13):
    """Each card is a name and a compute capability."""
    current = [0]
    in_torch = {
        "is_available": lambda: True,
        "device_count": lambda: len(cards),
        "get_arch_list": built_for.split,
        "get_device_name": lambda index: cards[index][0],
        "get_device_capability": lambda index: cards[index][1],
        "current_device": lambda: current[-1],
        "set_device": current.append,
    }
    for name, function in in_torch.items():
        monkeypatch.setattr(torch.cuda, name, function)
    in_driver = {
        "nvmlInit": lambda: None,
        "nvmlSystemGetDriverVersion": lambda: "550.54",
        "nvmlSystemGetCudaDriverVersion": lambda: 12040,
        "nvmlDeviceGetCount": lambda: len(cards),
        "nvmlDeviceGetHandleByIndex": lambda index: index,
        "nvmlDeviceGetName": lambda index: cards[index][0],
        "nvmlDeviceGetCudaComputeCapability": lambda index: cards[index][1],
    }
    for name, function in in_driver.items():
        monkeypatch.setattr(pynvml, name, function)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
