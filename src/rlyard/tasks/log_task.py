"""A task that has logs and no simulator. Learners can train on it, but nothing can be scored."""

from __future__ import annotations

from pathlib import Path

from rlyard.system.files import atomic_folder, read_versioned, write_json

FORMAT_VERSION = 1
REASON = "the task has no simulator"


def prepare(name: str, folder: Path) -> None:
    with atomic_folder(folder, marker="task.json") as draft:
        stored = {"format_version": FORMAT_VERSION, "task": name, "simulator": False}
        write_json(draft / "task.json", stored)


def has_simulator(prepared: Path) -> bool:
    return bool(read_versioned(prepared / "task.json", FORMAT_VERSION).get("simulator", True))
