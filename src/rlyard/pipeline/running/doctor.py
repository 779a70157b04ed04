"""`rlyard doctor`: checks this machine, and says how to fix each problem."""

from __future__ import annotations

import os
import shutil
import urllib.error
import urllib.request
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

import psutil
import pynvml

from rlyard.system.cores import usable_cores
from rlyard.system.locations import cache_folder, template_folder
from rlyard.system.secret_values import split_login
from rlyard.system.side_envs import is_built

GIGABYTE = 10**9
_LEAST_DISK, _LEAST_MEMORY, _LEAST_SHARED = 5 * GIGABYTE, 8 * GIGABYTE, 0.3 * GIGABYTE
_SERVERS = {"MLflow": "MLFLOW_TRACKING_URI", "Prefect": "PREFECT_API_URL"}


class Finding(NamedTuple):
    subject: str
    state: str
    remedy: str = ""  # How to fix the problem. Empty if there is none.


def examine(root: Path | None) -> Iterator[Finding]:
    yield from _gpus()
    memory = psutil.virtual_memory().total
    remedy = ""
    if memory < _LEAST_MEMORY:
        remedy = "The default run may need 8 GB. Use `rlyard run --jobs 1`."
    yield Finding(
        "machine", f"{usable_cores()} cores, {memory / GIGABYTE:.0f} GB of memory", remedy
    )
    remedy = "Free some. `rlyard gc` shows what a workspace no longer needs."
    yield _free_space("disk", root or Path.cwd(), _LEAST_DISK, remedy)
    yield _free_space("cache", cache_folder(), _LEAST_DISK, "Free some, or set RLYARD_CACHE.")
    remedy = "Ray will use the slower disk. Give a container --shm-size 2g."
    yield _free_space("shared memory", Path("/dev/shm"), _LEAST_SHARED, remedy)
    git = shutil.which("git")
    yield Finding("git", git or "not found", "" if git else "Install it: DVC needs it.")
    for lock in sorted((root or template_folder()).glob("envs/*/lock.txt")):
        if (name := lock.parent.name) != "core":
            later = f"not built. Its first use does that, or `rlyard python {name} -V`"
            yield Finding(f"env {name}", "built" if is_built(name) else later)
    for name, variable in _SERVERS.items():
        yield _server(name, variable)


def _gpus() -> Iterator[Finding]:
    try:
        pynvml.nvmlInit()
        driver, cuda = pynvml.nvmlSystemGetDriverVersion(), pynvml.nvmlSystemGetCudaDriverVersion()
        cards = list(map(pynvml.nvmlDeviceGetHandleByIndex, range(pynvml.nvmlDeviceGetCount())))
        names = [pynvml.nvmlDeviceGetName(card) for card in cards]
        capabilities = [tuple(pynvml.nvmlDeviceGetCudaComputeCapability(card)) for card in cards]
    except (pynvml.NVMLError_LibraryNotFound, pynvml.NVMLError_DriverNotLoaded):
        yield Finding("GPU", "none, so the CPU is used. A container needs --gpus all to see one")
        return
    except pynvml.NVMLError as error:
        yield Finding("driver", str(error), "Restart the machine, or install the driver again.")
        return
    import torch

    from rlyard.system.devices import missing_kernels, unsupported_gpus

    yield Finding("GPU", ", ".join(names) or "none, so the CPU is used")
    if torch.cuda.is_available():
        reasons = list(unsupported_gpus().values())
    else:  # Ask the driver, so that nobody upgrades it for a GPU that still wouldn't work.
        reasons = list(filter(None, map(missing_kernels, names, capabilities)))
    remedy = "torch won't use this GPU. To use it, install a build of torch that supports it."
    for reason in dict.fromkeys(reasons):
        yield Finding("GPU kernels", reason, remedy)
    remedy, needed = "", torch.version.cuda
    if names and not torch.cuda.is_available():
        remedy = "torch finds no GPU. Check CUDA_VISIBLE_DEVICES."
        if not needed:
            remedy = "This torch has no CUDA. Install a build that has."
        elif int(needed.partition(".")[0]) > cuda // 1000:
            remedy = f"torch needs CUDA {needed}. Upgrade the driver."
    yield Finding("driver", f"{driver}, for CUDA {cuda // 1000}.{cuda % 1000 // 10}", remedy)


def _free_space(subject: str, folder: Path, least: float, remedy: str) -> Finding:
    existing = next(each for each in (folder, *folder.parents) if each.exists())
    free, state = shutil.disk_usage(existing).free, f"in {folder}"
    if not os.access(existing, os.W_OK):
        return Finding(subject, f"can't write {state}", "Change its owner, or use another folder.")
    return Finding(
        subject, f"{free / GIGABYTE:.1f} GB free {state}", remedy if free < least else ""
    )


def _server(name: str, variable: str) -> Finding:
    """Check a server, but only one that the user has named. Any password in its URL is hidden."""
    address = os.environ.get(variable, "")
    if not address:
        return Finding(name, "the workspace's own")
    parts = urlsplit(split_login(address).address)
    shown = parts._replace(netloc=parts.netloc.rpartition("@")[2], query="").geturl()
    if parts.scheme not in ("http", "https"):
        return Finding(name, f"{shown} (not a web server, so not asked)")
    try:
        with urllib.request.urlopen(f"{shown.rstrip('/')}/health", timeout=5):
            return Finding(name, f"{shown} answers")
    except urllib.error.HTTPError as error:
        remedy = "" if error.code in (401, 403) else f"Check the address in {variable}."
        return Finding(name, f"{shown} answers {error.code}", remedy)
    except (OSError, ValueError):
        return Finding(name, f"{shown} does not answer", f"Start it, or unset {variable}.")
