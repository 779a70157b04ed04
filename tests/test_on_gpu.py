"""benchmarks/on_gpu.py, as far as it can run without a GPU."""

import sys
from pathlib import Path

import pytest
from commands import call

CHECKOUT = Path(__file__).parents[1]
WHEELS = """charset-normalizer gymnasium nvidia-ml-py pillow platformdirs psutil pydantic
    ruamel.yaml safetensors threadpoolctl"""
ON_A_PRETEND_GPU = """
import sys, torch
sys.path[:0] = ["benchmarks", "tests"]
import on_gpu
from pretend_cuda import pretend_cuda

sys.argv[1:], on_gpu.REPEATED_UPDATES = ["--sizes"], 2
torch.cuda.set_sync_debug_mode = lambda mode: None
with pretend_cuda():
    on_gpu.main()
"""


@pytest.mark.system
def test_it_needs_only_the_packages_that_it_lists_and_keeps_to_its_device(tmp_path):
    script = (CHECKOUT / "benchmarks/on_gpu.py").read_text()
    assert all(name in script for name in WHEELS.split())
    packages = ["torch", "numpy", "numba", "scipy", *WHEELS.split()]
    call(tmp_path, "uv", "venv", "--python", sys.executable, "venv")
    lock = CHECKOUT / "envs/core/lock.txt"
    call(tmp_path, "uv", "pip", "install", "--python", "venv", "-c", lock, *packages)
    own = {"bin_folder": tmp_path / "venv/bin"}
    printed = call(CHECKOUT, "python", "-c", ON_A_PRETEND_GPU, code=1, **own)
    assert printed.count("| yes |") == 10 and "The telemetry shows no GPU." in printed
