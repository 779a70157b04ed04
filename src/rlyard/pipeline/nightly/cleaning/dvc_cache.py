"""Removing the objects and the run cache's entries that nothing names from DVC's local cache."""

from __future__ import annotations

import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import psutil

from rlyard.pipeline.dvc.placeholders import CACHED_OBJECTS
from rlyard.pipeline.nightly.cleaning.git_history import hashes_in_text
from rlyard.pipeline.nightly.cleaning.steps import Removal, removal_of_paths, size_of

_OBJECTS = "[0-9a-f]" * 2 + "/" + "[0-9a-f]" * 30 + "*"


def why_shared(root: Path, repo: Any) -> str | None:
    """Return the reason to think that other repositories use this one's cache, if there is one."""
    cache = Path(repo.cache.local_cache_dir).resolve()
    objects = Path(repo.cache.local.path).resolve()
    if repo.config["cache"].get("shared"):
        return "cache.shared is set"
    if not (cache.is_relative_to(root) and objects.is_relative_to(root)):
        return f"{objects.parent.parent} is outside the workspace"
    mounts = {Path(each.mountpoint) for each in psutil.disk_partitions(all=True)}
    for folder in (objects, *objects.parents):
        if folder in mounts and root in folder.parents:
            return f"{folder} is mounted from elsewhere"
    return None


def cache_removals(repo: Any, named: set[str], cutoff: float) -> Iterator[Removal]:
    """Yield the steps that leave only what is `named`, or was stored since `cutoff`."""
    old_entries, kept = [], named | CACHED_OBJECTS.keys()
    for entry in Path(repo.stage_cache.cache_dir).glob("*/*/*"):
        hashes = hashes_in_text(entry.read_bytes())
        if entry.stat().st_mtime >= cutoff:
            kept |= hashes
        elif not hashes <= named:
            old_entries.append(entry)

    objects = {
        file.parent.name + file.name: file for file in Path(repo.cache.local.path).glob(_OBJECTS)
    }
    kept |= {md5 for md5, file in objects.items() if _stored_at(file) >= cutoff}
    for listing in [md5 for md5 in kept if md5.endswith(".dir") and md5 in objects]:
        kept |= hashes_in_text(objects[listing].read_bytes())
    # A folder's listing goes before its files, so that no listing names a file that is gone.
    unused = sorted(objects.keys() - kept, key=lambda md5: not md5.endswith(".dir"))

    def remove_entries() -> None:
        for entry in old_entries:
            _remove_entry(entry, Path(repo.cache.local_cache_dir, ".partial-entry"))

    size = sum(map(size_of, old_entries))
    yield Removal("result", len(old_entries), size, remove_entries, "from DVC's run cache")
    yield removal_of_paths("file", [objects[md5] for md5 in unused], "from DVC's cache")


def _stored_at(file: Path) -> float:
    """Return when an object came into the cache. One that was moved there keeps its older mtime."""
    status = file.lstat()
    return max(status.st_mtime, status.st_ctime)


def _remove_entry(entry: Path, scratch: Path) -> None:
    """Delete an entry of the run cache. DVC fails on an empty folder, so none is ever left."""
    if len(list(entry.parent.iterdir())) > 1:
        entry.unlink()
    else:
        shutil.rmtree(scratch, ignore_errors=True)
        shutil.rmtree(entry.parent.rename(scratch))
