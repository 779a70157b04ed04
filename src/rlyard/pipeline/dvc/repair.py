"""Repairing two files that DVC rewrites in place, which a kill or a full disk can corrupt."""

from __future__ import annotations

import json
import logging
from pathlib import Path

import psutil
from filelock import FileLock, Timeout

from rlyard.pipeline.lock_file import LOCK, LockFile
from rlyard.pipeline.paths import STATE

log = logging.getLogger(__name__)

RUNNER_LOCK = Path(".dvc/tmp/rlyard-runner.lock")  # It is held while a runner may hold path locks.


def drop_dead_locks(root: Path) -> None:
    """Delete DVC's path locks if no living process holds any, or if their file is damaged.

    The locks record process ids, which another program may have reused. Call this with the
    repository's lock held, so that no DVC process is changing them.
    """
    file = root / ".dvc/tmp/rwlock"
    if not file.exists() or _is_held(root / RUNNER_LOCK):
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


def _is_held(lock: Path) -> bool:
    try:
        with FileLock(lock, blocking=False):
            return False
    except Timeout:
        return True


def _is_dvc(pid: int) -> bool:
    try:
        words = psutil.Process(pid).cmdline()
        return any("dvc" in Path(word).name for word in words[:4])
    except psutil.NoSuchProcess:
        return False
    except psutil.AccessDenied:
        return True


def read_or_repair_lock_file(root: Path) -> LockFile:
    """Move a damaged dvc.lock aside. Finished stages are then restored from DVC's run cache.

    A file with merge conflicts is left for the user to resolve.
    """
    from dvc.exceptions import DvcException

    try:
        return LockFile(root)
    except DvcException:
        if b"\n<<<<<<<" in b"\n" + (root / LOCK).read_bytes():
            raise
    (root / STATE).mkdir(exist_ok=True)
    (root / LOCK).replace(root / STATE / "damaged-dvc.lock")
    log.warning("dvc.lock was damaged, and is now %s.", STATE / "damaged-dvc.lock")
    return LockFile(root)
