"""The hashes that DVC gives local files and folders, worked out for thousands of paths at once."""

from __future__ import annotations

import functools
import hashlib
import json
import os
import stat
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

_LARGE_BYTES = 1 << 17  # A smaller file is quicker to read than to look up in DVC's database.


def md5_of(content: bytes) -> str:
    return hashlib.md5(content, usedforsecurity=False).hexdigest()


def folder_listing(files: Mapping[str, str]) -> bytes:
    """Return the object that stands for a folder, given each file's MD5 by its relative path."""
    return json.dumps([{"md5": files[name], "relpath": name} for name in sorted(files)]).encode()


class PathHash(NamedTuple):
    md5: str
    size: int
    files: dict[str, str] | None = None  # A folder has the MD5 of each file, by its relative path.

    def as_item(self, path: str) -> dict[str, Any]:
        """Return the item that dvc.lock has for this dependency or output."""
        item = {"path": path, "hash": "md5", "md5": self.md5, "size": self.size}
        return item if self.files is None else item | {"nfiles": len(self.files)}


class PathHashes:
    """This hashes an open repository's paths, each only once. Make a new one after any change."""

    def __init__(self, repo: Any) -> None:
        self._repo, self._ignore, self._cache = repo, repo.dvcignore, repo.cache.local
        self.of = functools.cache(self._hash_path)
        self._below = functools.cache(self._hash_files_below)
        self._has_object = functools.cache(self._find_object)

    def is_in_cache(self, found: PathHash) -> bool:
        return all(map(self._has_object, [found.md5, *(found.files or {}).values()]))

    def _find_object(self, md5: str) -> bool:
        return os.path.exists(self._cache.oid_to_path(md5))  # noqa: PTH110 - it is quicker

    def _hash_path(self, path: str) -> PathHash | None:
        """Return the hash of a path from the repository's root, or None if it can't be read."""
        full = f"{self._repo.root_dir}/{path}"
        try:
            status = os.stat(full)  # noqa: PTH116 - it is quicker
            if not stat.S_ISDIR(status.st_mode):
                return self._hash_file(full, status.st_size)
            files = self._below(full)
        except OSError:
            return None
        hashes = {name: each.md5 for name, each in files.items()}
        size = sum(each.size for each in files.values())
        return PathHash(f"{md5_of(folder_listing(hashes))}.dir", size, hashes)

    def _hash_files_below(self, folder: str) -> dict[str, PathHash]:
        with os.scandir(folder) as listing:
            entries = {each.name: each for each in listing}
        if not entries:
            return {}
        folders = [name for name, each in entries.items() if each.is_dir()]
        folders, files = self._ignore(folder, folders, list(entries.keys() - folders))
        found = {n: self._hash_file(entries[n].path, entries[n].stat().st_size) for n in files}
        for name in folders:
            if not entries[name].is_symlink():
                found |= {f"{name}/{k}": v for k, v in self._below(entries[name].path).items()}
        return found

    def _hash_file(self, file: str, size: int) -> PathHash:
        if size < _LARGE_BYTES:
            return PathHash(md5_of(Path(file).read_bytes() if size else b""), size)
        from dvc_data.hashfile.hash import hash_file

        found = hash_file(file, self._repo.fs, "md5", state=self._repo.state)[1]
        return PathHash(str(found.value), size)
