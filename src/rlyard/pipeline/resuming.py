"""A stage's folder for checkpoints. It outlives a failure, but not a change of the inputs."""

from __future__ import annotations

import shutil
from pathlib import Path

from rlyard.pipeline.paths import RESUME
from rlyard.system.files import earlier_version, write_text

_INVALID = "spoiled.txt"


def resume_folder(stage: str, key: str) -> Path:
    """Return the folder for `key`, a hash of the stage's inputs, and delete other keys' folders."""
    if why_invalid(Path(), stage):
        forget(Path(), stage)
    for folder in (RESUME / stage).glob("*"):
        if folder.name != key and folder.is_dir():
            shutil.rmtree(folder)
    return RESUME / stage / key


def step_back(folder: Path, damaged: Path) -> str:
    """Replace a damaged checkpoint with the one before it, or delete them all, and say which."""
    if earlier_version(damaged).exists():
        earlier_version(damaged).replace(damaged)
        return "Going back to the checkpoint before it."
    shutil.rmtree(folder)
    return "Starting afresh."


def invalidate_checkpoints(root: Path, stage: str, reason: str) -> None:
    """Note that the stage's checkpoints may come from mixed inputs, so that none is resumed."""
    write_text(root / RESUME / stage / _INVALID, reason)


def why_invalid(root: Path, stage: str) -> list[str]:
    """Return the reason why the stage's checkpoints were invalidated, if they were."""
    note = root / RESUME / stage / _INVALID
    return [note.read_text(encoding="utf-8")] if note.exists() else []


def forget(root: Path, stage: str) -> None:
    shutil.rmtree(root / RESUME / stage, ignore_errors=True)
