"""A stage's folder for checkpoints. It outlives a failure, but not a change of the inputs."""

from __future__ import annotations

import shutil
from pathlib import Path

from rlyard.pipeline.paths import RESUME
from rlyard.system.files import earlier_version


def resume_folder(stage: str, key: str) -> Path:
    """`key` stands for the stage's params, data and code. Other keys' folders are deleted."""
    for folder in (RESUME / stage).glob("*"):
        if folder.name != key:
            shutil.rmtree(folder)
    return RESUME / stage / key


def step_back(folder: Path, damaged: Path) -> str:
    """Put the checkpoint before a damaged one in its place, or else start afresh. Says which."""
    if earlier_version(damaged).exists():
        earlier_version(damaged).replace(damaged)
        return "Going back to the checkpoint before it."
    shutil.rmtree(folder)
    return "Starting afresh."


def forget(root: Path, stage: str) -> None:
    shutil.rmtree(root / RESUME / stage, ignore_errors=True)
