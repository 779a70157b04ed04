"""The files and packages as they are now, for making a record and for checking one."""

from __future__ import annotations

import hashlib
import os
import sys
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

from rlyard.pipeline.loaded.record import ALL_DATA, Loaded, PackageMark
from rlyard.pipeline.paths import LIBRARY, SETTINGS, file_of
from rlyard.system.files import FileState, file_md5, file_state, files_in
from rlyard.system.installed import InstalledPackages
from rlyard.system.locations import PACKAGE
from rlyard.system.plugins import module_places
from rlyard.system.privacy import turn_off_analytics
from rlyard.system.variables import variable_hash

PYTHON = "python"  # It is listed among the packages.
# These lie in a workspace, but are the state of its tools.
TOOL_STATE = (".git", ".dvc", ".rlyard", "mlruns", "dvc.lock", "dvc_plots")
_OUTPUT_FOLDERS = ("data", "models", "results", "reports")
_NOT_DATA = (".py", ".md", ".ipynb", ".link")
# Python may have found our library through a link.
_LIBRARY_FOLDERS = (f"{PACKAGE}/", f"{Path(__file__).parents[2]}/")
_LARGE_BYTES = 1 << 22


def _hash_of(text: str) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:16]


class Present:
    """This describes the workspace and the packages as they are now. Make one for each check."""

    def __init__(self, root: Path) -> None:
        self.root, self.packages = root.absolute(), InstalledPackages()
        self._hashes: dict[tuple[Path, FileState], str] = {}

    @cached_property
    def repo(self) -> Any:
        """Return the workspace's DVC repository, or None on a cluster node's bare copy."""
        if not (self.root / ".dvc").is_dir():
            return None
        turn_off_analytics()
        from dvc.repo import Repo

        return Repo(str(self.root))

    @cached_property
    def place(self) -> str:
        # `dvc exp run --temp` works in a folder that it then deletes, and names the real one here.
        return _hash_of(os.path.realpath(os.environ.get("DVC_ROOT") or self.root))

    def key_of(self, path: str | Path) -> str:
        """Return an absolute path as a record has it."""
        text = str(path)
        for library in _LIBRARY_FOLDERS:
            if text.startswith(library):
                return f"{LIBRARY}/{text.removeprefix(library)}"
        return "." if text == str(self.root) else text.removeprefix(f"{self.root}{os.sep}")

    def is_ignored(self, key: str) -> bool:
        """Return whether .dvcignore matches the file or folder."""
        if not self.repo or Path(key).is_absolute() or key == ".":
            return False
        if key.startswith(f"{LIBRARY}/"):  # It names a file of the running package.
            return False
        ignore, path = self.repo.dvcignore, self.root / key
        return bool((ignore.is_ignored_dir if path.is_dir() else ignore.is_ignored_file)(str(path)))

    def is_output(self, key: str) -> bool:
        """Return whether stages write this path. Users keep files in data/ and models/ too."""
        top, task, *_ = (*Path(key).parts, "", "")
        if top in ("data", "models") and task:
            return task == SETTINGS.name or (self.root / SETTINGS / task).is_dir()
        return top in _OUTPUT_FOLDERS

    def file_hash(self, key: str) -> str | None:
        path = self.root / file_of(key)
        if not (state := file_state(path)) or not path.is_file() or not os.access(path, os.R_OK):
            return None
        if (path, state) not in self._hashes:
            self._hashes[path, state] = self._md5(path, state)
        return self._hashes[path, state]

    def _md5(self, path: Path, state: FileState) -> str:
        if state.size > _LARGE_BYTES and self.repo:
            from dvc_data.hashfile.hash import hash_file

            # DVC remembers each file's hash, so large data is not read again.
            return str(hash_file(str(path), self.repo.fs, "md5", state=self.repo.state)[1].value)
        return file_md5(path)

    def data_files(self, folder: str) -> list[str]:
        """Return the files below a folder that are neither Python code nor notes."""
        top = self.root / folder
        found = (file for file in files_in(top) if file.suffix not in _NOT_DATA)
        inside = (file.relative_to(top) for file in found)
        keys = (str(folder / each) for each in inside if ".linked" not in each.parts)
        return [key for key in keys if not (self.is_output(key) or self.is_ignored(key))]

    def folder_hash(self, key: str) -> str:
        """Return a hash of the names in a folder, without those that the pipeline puts there."""
        if key.endswith(ALL_DATA):
            return _hash_of("\n".join(self.data_files(key.removesuffix(ALL_DATA))))
        left_out = ("__pycache__", ".linked", *TOOL_STATE)
        names = (each.name for each in (self.root / key).glob("*") if each.name not in left_out)
        keys = sorted(os.path.normpath(f"{key}/{name}") for name in names)
        is_within_output = self.is_output(key) and key not in _OUTPUT_FOLDERS
        own = (each for each in keys if is_within_output or not self.is_output(each))
        return _hash_of("\n".join(each for each in own if not self.is_ignored(each)))

    def package_mark(self, name: str) -> PackageMark | None:
        if name == PYTHON:
            return PackageMark(version="{}.{}".format(*sys.version_info))
        package = self.packages.named(name)
        return PackageMark(version=package.version, digest=package.digest) if package else None

    def module_places(self, top: str) -> list[str]:
        """Return where the module is found. An installed one is known by its package's name."""
        places = module_places(top, self.root)
        files = (place / "__init__.py" if place.is_dir() else place for place in places)
        owners = (self.packages.owner_of(str(file)) for file in files)
        pairs = zip(places, owners, strict=True)
        return [f"the package {own.name}" if own else self.key_of(place) for place, own in pairs]

    def changes(self, record: Loaded) -> Iterator[str]:
        """Yield a phrase for each thing in the record that has changed."""
        for name, mark in record.packages.items():
            if (now := self.package_mark(name)) is None:
                yield f"the package {name} is no longer installed"
            elif now.version != mark.version:
                yield f"the package {name} has changed from {mark.version} to {now.version}"
            elif now != mark:
                yield f"the files of the package {name} have changed"
        for top, places in record.modules.items():
            if self.module_places(top) != places:
                yield f"the module {top} is no longer found in the same place"
        for key, md5 in (record.files | record.named_files).items():
            if (content := self.file_hash(key)) != md5:
                event = "is new" if md5 is None else "has changed" if content else "is missing"
                yield f"{key} {event}"
        for key, names in record.folders.items():
            if self.folder_hash(key) != names:
                yield f"files were added to or removed from {key.removesuffix(ALL_DATA)}/"
        for name, value in record.variables.items():
            if variable_hash(name) != value:
                yield f"the environment variable {name} has changed"
        if record.place not in ("", self.place):
            yield "it read files outside the workspace, which has moved since"

    def matches(self, record: Loaded) -> bool:
        return next(self.changes(record), None) is None
