"""Repairing two files that DVC rewrites in place, which a kill or a full disk can corrupt."""

from __future__ import annotations

import json
import logging
from pathlib import Path

import psutil

from rlyard.pipeline.paths import STATE

log = logging.getLogger(__name__)


def drop_dead_locks(root: Path) -> None:
    """Delete DVC's path locks if no DVC process holds any, or if their file is damaged.

    The locks record process ids, which another program may have reused. Call this with the
    repository's lock held, so that no DVC process is changing them.
    """
    file = root / ".dvc/tmp/rwlock"
    if not file.exists():
        return
    try:
        locks = json.loads(file.read_text())
        readers = [holder for own in locks.get("read", {}).values() for holder in own]
        holders = [*locks.get("write", {}).values(), *readers]
        if not holders or any(_is_dvc(holder["pid"]) for holder in holders):
            return
    except (ValueError, AttributeError, LookupError, TypeError):
        pass
    file.unlink()


def _is_dvc(pid: int) -> bool:
    try:
        return any("dvc" in Path(part).name for part in psutil.Process(pid).cmdline()[:4])
    except psutil.NoSuchProcess:
        return False
    except psutil.AccessDenied:
        return True


def set_damaged_lock_aside(root: Path) -> bool:
    """Move a damaged dvc.lock aside. Finished stages are then restored from DVC's run cache.

    A file with merge conflicts is left for the user to resolve. Returns True if it was moved.
    """
    file = root / "dvc.lock"
    if not file.exists() or b"\n<<<<<<<" in b"\n" + file.read_bytes():
        return False
    (root / STATE).mkdir(exist_ok=True)
    file.replace(root / STATE / "damaged-dvc.lock")
    log.warning("dvc.lock was damaged, and is now %s.", STATE / "damaged-dvc.lock")
    return True
