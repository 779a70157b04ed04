"""A trained controller on disk: a folder with `config.json`, and weights if it has any."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from rlyard.system.errors import UserError
from rlyard.system.files import atomic_folder, read_versioned, write_json

FORMAT_VERSION = 2
CONFIG, WEIGHTS = "config.json", "weights.safetensors"


@contextmanager
def policy_folder(
    path: str | os.PathLike[str], algorithm: str, config: dict[str, Any]
) -> Iterator[Path]:
    """Write a controller's folder. Weights go into the folder that this yields."""
    if (Path(path) / CONFIG).exists():
        read_policy_config(path)  # Refuses some other program's config.json.
    with atomic_folder(Path(path), marker=CONFIG) as folder:
        stamp = {"format_version": FORMAT_VERSION, "algorithm": algorithm}
        write_json(folder / CONFIG, stamp | config)
        yield folder


def is_registered(name: str) -> bool:
    """Return whether a policy's name means a version in MLflow's registry, and not a folder."""
    return name.startswith("models:/") or name in ("champion", "challenger")


def read_policy_config(path: str | os.PathLike[str]) -> dict[str, Any]:
    if not (Path(path) / CONFIG).is_file():
        raise UserError(f"{path} is not a policy's folder: it has no {CONFIG}.")
    return read_versioned(Path(path) / CONFIG, FORMAT_VERSION)
