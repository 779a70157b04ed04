"""What DVC does differently in a workspace once this process has begun an unattended run there."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any

_keepers: dict[Path, Callable[[Any], None]] = {}


def begin_unattended(root: Path, keep_inputs: Callable[[Any], None]) -> None:
    """Turn `core.autostage` off, and have `keep_inputs(repo)` called before stages read inputs/."""
    _keepers[root.resolve()] = keep_inputs


def is_unattended(repo: Any) -> bool:
    return Path(repo.root_dir).resolve() in _keepers


def before_reading_inputs(repo: Any) -> None:
    if is_unattended(repo):
        _keepers[Path(repo.root_dir).resolve()](repo)
