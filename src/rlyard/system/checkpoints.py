"""Weights and training state in safetensors files, which hold no code."""

from __future__ import annotations

import contextlib
import json
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor, nn
from torch.optim import Optimizer

from rlyard.system.errors import DamagedFileError, UserError
from rlyard.system.files import atomic_file, check_version, earlier_version

FORMAT_VERSION = 2


def _write(path: Path, tensors: Mapping[str, Tensor], notes: dict[str, Any] | None = None) -> None:
    """Write a safetensors file. With `notes` it is a checkpoint, and the previous one is kept."""
    if not all(tensor.isfinite().all() for tensor in tensors.values()):
        raise FloatingPointError(f"Not saving {path}: some values are no longer finite.")
    with atomic_file(path) as draft:
        plain = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
        # Written by us, since safetensors would hide a full disk in an error of its own.
        draft.write_bytes(save(plain, {"notes": json.dumps(notes)} if notes else None))
        if notes and path.exists():
            earlier_version(path).unlink(missing_ok=True)
            with contextlib.suppress(OSError):  # Not every file system has hard links.
                earlier_version(path).hardlink_to(path)


def _read(path: Path, prefix: str | None = "") -> tuple[dict[str, Tensor], dict[str, Any]]:
    """Return the tensors whose names start with `prefix`, and the notes. None reads no tensors."""
    try:
        with safe_open(path, "pt") as file:
            names = [] if prefix is None else file.keys()
            tensors = {name: file.get_tensor(name) for name in names if name.startswith(prefix)}
            return tensors, json.loads((file.metadata() or {}).get("notes", "{}"))
    except (FileNotFoundError, SafetensorError) as error:
        raise DamagedFileError(path, error) from None
    except OSError as error:  # The error may be temporary, so the file is not treated as damaged.
        raise UserError(f"{path} can't be read ({error}).") from None


def fill_module(module: nn.Module, tensors: dict[str, Tensor], path: Path) -> None:
    shapes = {name: tensor.shape for name, tensor in module.state_dict().items()}
    if shapes != {name: tensor.shape for name, tensor in tensors.items()}:
        raise UserError(
            f"{path} holds the weights of a model with other settings. "
            "Use the settings that made it, or a new folder."
        )
    module.load_state_dict(tensors)


def save_weights(module: nn.Module, path: Path) -> None:
    _write(path, module.state_dict())


def load_weights(module: nn.Module, path: Path) -> None:
    fill_module(module, _read(path)[0], path)


def save_checkpoint(
    path: Path,
    model: nn.Module,
    optimizers: Mapping[str, Optimizer],
    notes: dict[str, Any],
    extras: Mapping[str, Tensor] | None = None,
) -> None:
    """Save all that training needs to resume exactly. `notes` must be JSON-serialisable."""
    tensors = {f"model/{name}": tensor for name, tensor in model.state_dict().items()}
    for name, optimizer in optimizers.items():
        for index, state in optimizer.state_dict()["state"].items():
            tensors |= {f"{name}/{index}/{key}": value for key, value in state.items()}
    tensors |= {f"extras/{name}": tensor for name, tensor in (extras or {}).items()}
    tensors["random/cpu"] = torch.get_rng_state()
    if torch.cuda.is_initialized():
        tensors["random/cuda"] = torch.cuda.get_rng_state()
    _write(path, tensors, {"format_version": FORMAT_VERSION} | notes)


def load_notes(path: Path) -> dict[str, Any]:
    notes = _read(path, prefix=None)[1]
    check_version(notes, FORMAT_VERSION, path)
    return notes


def read_checkpoint(path: Path) -> tuple[dict[str, Tensor], dict[str, Any]]:
    """Return a checkpoint's tensors by their stored names, and its notes."""
    tensors, notes = _read(path)
    check_version(notes, FORMAT_VERSION, path)
    return tensors, notes


def load_checkpoint(
    path: Path, model: nn.Module, optimizers: Mapping[str, Optimizer]
) -> dict[str, Any]:
    """Restore the model, the optimisers and torch's random state, and return the notes."""
    tensors, notes = read_checkpoint(path)
    fill_from_checkpoint(tensors, model, optimizers, path)
    return notes


def fill_from_checkpoint(
    tensors: Mapping[str, Tensor], model: nn.Module, optimizers: Mapping[str, Optimizer], path: Path
) -> None:
    groups: dict[str, dict[str, Tensor]] = defaultdict(dict)
    for key, tensor in tensors.items():
        group, _, name = key.partition("/")
        groups[group][name] = tensor
    fill_module(model, groups["model"], path)
    for name, optimizer in optimizers.items():
        state: dict[int, dict[str, Tensor]] = defaultdict(dict)
        for key, tensor in groups[name].items():
            index, _, field = key.partition("/")
            state[int(index)][field] = tensor
        optimizer.load_state_dict(optimizer.state_dict() | {"state": state})
    torch.set_rng_state(groups["random"]["cpu"])
    if "cuda" in groups["random"] and torch.cuda.is_available():
        torch.cuda.set_rng_state(groups["random"]["cuda"])
