"""Keeping the outputs that DVC stores for a workspace through its upgrade."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from rlyard.system.errors import UserError
from rlyard.system.files import read_text, rewrite_text

LOCK = "dvc.lock"


def restore_missing_outputs(root: Path) -> Iterator[str]:
    """Copy the outputs that are missing back from DVC's cache, and yield a line if there are any.

    `dvc repro` deletes a stage's outputs before an old script can say that an upgrade is due.
    """
    if not (root / LOCK).exists():
        return
    from rlyard.pipeline.dvc.repository import open_repo  # It is slow to import.

    # The graph may not open, as after an interrupted upgrade. The next run remakes what is missing.
    with contextlib.suppress(UserError), open_repo(root) as repo:
        missing = [out for out in repo.index.outs if out.hash_info and not out.exists]
        cached = [str(out) for out in missing if not out.changed_cache()]
        if cached:
            repo.checkout(targets=cached)
            yield f"Restored {', '.join(cached)} from DVC's cache."


def rename_locked_stages(root: Path, learners: Sequence[str]) -> None:
    """Rename these learners' stages from train_own to train in dvc.lock.

    DVC would otherwise forget their outputs, and neither check them out nor push them.
    """
    if not (learners and (root / LOCK).exists()):
        return
    entries = re.split(r"(?m)^(?= {0,2}\S)", read_text(root / LOCK))
    old_starts = tuple(f"  train_own@{name}-" for name in learners)
    renamed = {
        entry: entry.replace("train_own@", "train@", 1)
        for entry in entries
        if entry.startswith(old_starts)
    }
    # A learner that was once listed in `train` has left an entry there.
    taken = {entry.splitlines()[0] for entry in renamed.values()}
    kept = (entry for entry in entries if entry and entry.splitlines()[0] not in taken)
    if renamed:
        rewrite_text(root / LOCK, "".join(renamed.get(entry, entry) for entry in kept))
