"""Putting files into DVC's cache and taking them out, by their hashes alone.

DVC's own commands work on the pointer files of a working tree, and rewrite those and .gitignore.
"""

from __future__ import annotations

import json
import shutil
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Any

from rlyard.pipeline.dvc.hashes import folder_listing, md5_of
from rlyard.system.errors import UserError
from rlyard.system.files import atomic_file, file_md5


def is_folder(md5: str) -> bool:
    return md5.endswith(".dir")


class Objects:
    """This reads and writes the cache of an open repository.

    A folder's object is a list of its files' hashes, and each of those files is an object too.
    """

    def __init__(self, repo: Any) -> None:
        self._repo, self._cache = repo, repo.cache.local

    def path(self, md5: str) -> Path:
        return Path(self._cache.oid_to_path(md5))

    def has(self, md5: str) -> bool:
        return self.path(md5).exists()

    def files_of(self, path: str, md5: str) -> dict[str, str]:
        """Return the hash of each file that an object stands for, by its path."""
        if not is_folder(md5):
            return {path: md5}
        listing = json.loads(self.path(md5).read_bytes())
        return {f"{path}/{each['relpath']}": each["md5"] for each in listing}

    def with_files(self, hashes: Iterable[str]) -> set[str]:
        """Return these hashes, and those of the files in each folder that the cache lists."""
        found = set(hashes)
        for md5 in [each for each in found if is_folder(each) and self.has(each)]:
            found.update(self.files_of("", md5).values())
        return found

    def missing(self, hashes: Iterable[str]) -> set[str]:
        return {md5 for md5 in self.with_files(hashes) if not self.has(md5)}

    def add_file(self, file: Path, md5: str) -> None:
        """Copy a file into the cache. Raise if it no longer has this hash."""
        if self.has(md5):
            return
        self._cache.makedirs(str(self.path(md5).parent))
        with atomic_file(self.path(md5)) as draft:
            if not file.is_file() or file_md5(Path(shutil.copyfile(file, draft))) != md5:
                raise UserError(f"{file} changed before it could be stored. Run it again.")
        self._cache.protect(str(self.path(md5)))

    def add_listing(self, files: Mapping[str, str]) -> None:
        """Store the list of a folder's files, given each one's hash by its relative path."""
        listing = folder_listing(files)
        if not self.has(md5 := f"{md5_of(listing)}.dir"):
            self._cache.add_bytes(md5, listing)

    def write(self, md5: str, file: Path) -> None:
        """Replace a file with a copy of an object, in one step."""
        if file.is_symlink():  # With DVC's `cache.type symlink`, it leads into the cache.
            file.unlink()
        with atomic_file(file) as draft:
            shutil.copyfile(self.path(md5), draft)

    def remote(self, name: str) -> Any:
        """Return the store of objects in one of the repository's remotes."""
        return self._repo.cloud.get_remote_odb(name)

    def fetch(self, store: Any, hashes: Collection[str]) -> None:
        """Copy from another store whatever it has of the objects that are missing here."""
        for _ in ("folders' lists", "their files"):
            if missing := self.missing(hashes):
                folders = {md5 for md5 in missing if is_folder(md5)}
                self._copy(store, self._cache, missing - folders, verify=True)
                for md5 in store.oids_exist(folders) if folders else ():
                    listing = store.fs.cat_file(store.oid_to_path(md5))
                    if md5 == f"{md5_of(listing)}.dir":
                        self._cache.add_bytes(md5, listing)

    def push(self, store: Any, hashes: Iterable[str]) -> set[str]:
        """Copy objects to another store. Return the hashes that neither store has."""
        return self._copy(self._cache, store, self.with_files(hashes))

    def _copy(self, source: Any, target: Any, hashes: set[str], verify: bool = False) -> set[str]:
        from dvc_data.hashfile.hash_info import HashInfo
        from dvc_data.hashfile.transfer import transfer

        # `dvc push` keeps an index of the remote, and checks every earlier folder in it each time.
        lost: set[str] = set()
        result = transfer(
            source,
            target,
            [HashInfo("md5", md5) for md5 in hashes],
            verify=verify,
            cache_odb=self._cache,
            validate_status=lambda status: lost.update(str(each.value) for each in status.missing),
        )
        if result.failed:
            raise UserError(f"DVC could not copy {len(result.failed)} of {len(hashes)} files.")
        return lost
