"""The installed packages: which one a file belongs to, its version, and whether it was edited."""

from __future__ import annotations

import base64
import csv
import functools
import hashlib
import os
import re
import sys
import sysconfig
from functools import cached_property
from pathlib import Path

from rlyard.system.files import FileState, file_state


def _import_path() -> tuple[str, ...]:
    """Return the folders that any script of this Python imports from, before it adds its own."""
    given = [each for each in os.environ.get("PYTHONPATH", "").split(os.pathsep) if each]
    standard = sysconfig.get_path("stdlib")
    after = sys.path[sys.path.index(standard) :] if standard in sys.path else sys.path
    return tuple(dict.fromkeys(map(os.path.abspath, [*given, *after])))


IMPORT_PATH = _import_path()  # Taken before any code of the user's has changed `sys.path`.


# These two keep their answer while the list has the same state, so forks needn't read it again.
@functools.cache
def _top_names(record: Path, state: FileState | None) -> set[str]:
    text = record.read_text(encoding="utf-8") if state else ""
    return set(re.findall(r'^"?([^/,\n]+)', text, re.MULTILINE))


@functools.cache
def _listed_files(record: Path, state: FileState | None) -> dict[str, tuple[str, str]]:
    lines = record.read_text(encoding="utf-8").splitlines() if state else []
    return {
        path: (digest, size)
        for path, digest, size in (row for row in csv.reader(lines) if len(row) == 3 and row[1])
        if not path.startswith("..") and ".dist-info/" not in path and path[-4:] != ".pyc"
    }


class Package:
    """A package is one installed distribution, as its `.dist-info` folder describes it."""

    def __init__(self, metadata: Path) -> None:
        name, _, self.version = metadata.stem.partition("-")
        self.name = re.sub(r"[-_.]+", "-", name).lower()
        self.folder, self._list = str(metadata.parent), metadata / "RECORD"
        self.changed_ns = 0  # The time of its installation or last edit, once `digest` is known.

    @cached_property
    def top_names(self) -> set[str]:
        """Return the files and folders that the package put directly into its site folder."""
        return _top_names(self._list, file_state(self._list))

    @cached_property
    def files(self) -> dict[str, tuple[str, str]]:
        """Return each file's hash and size at installation, by its path in the site folder."""
        return _listed_files(self._list, file_state(self._list))

    @cached_property
    def digest(self) -> str:
        """Return a hash of the package's content, which changes with any edit, even in one version.

        Only a file with another size, or one that is newer than the installation, is read.
        """
        content, installed = hashlib.sha256(), file_state(self._list)
        if installed is None:
            return ""  # Its installer listed no files, or it has just been removed.
        self.changed_ns = installed_ns = installed.modified_ns
        for path, (digest, size) in sorted(self.files.items()):
            try:
                status = os.stat(file := f"{self.folder}/{path}")  # noqa: PTH116 - it is quicker
                if status.st_mtime_ns > installed_ns or str(status.st_size) != size:
                    self.changed_ns = max(self.changed_ns, status.st_mtime_ns)
                    digest = _digest_as_listed(Path(file))
            except OSError:
                digest = "missing"
            content.update(f"{path} {digest}\n".encode())
        return content.hexdigest()[:16]


def _digest_as_listed(path: Path) -> str:
    with path.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").digest()
    return f"sha256={base64.urlsafe_b64encode(digest).decode().rstrip('=')}"


class InstalledPackages:
    """This looks up installed packages, and reads each of them only once."""

    @cached_property
    def _all(self) -> list[Package]:
        found = (sorted(Path(folder).glob("*.dist-info")) for folder in IMPORT_PATH)
        return [Package(metadata) for own in found for metadata in own]

    @cached_property
    def _by_top_name(self) -> dict[str, dict[str, list[Package]]]:
        found: dict[str, dict[str, list[Package]]] = {}
        for package in self._all:
            for name in package.top_names:
                found.setdefault(package.folder + os.sep, {}).setdefault(name, []).append(package)
        return found

    def read_ahead(self) -> None:
        """Read the lists of the imported packages' files, for later views and for forks."""
        for module in list(sys.modules.values()):
            if isinstance(file := getattr(module, "__dict__", {}).get("__file__"), str):
                self.owner_of(file)

    def named(self, name: str) -> Package | None:
        """Return the package of this name that Python would import from."""
        return next((package for package in self._all if package.name == name), None)

    def owner_of(self, file: str) -> Package | None:
        """Return the package that installed the file at this absolute path."""
        for folder, by_name in self._by_top_name.items():
            if file.startswith(folder):
                inside = file.removeprefix(folder)
                for package in by_name.get(inside.partition(os.sep)[0], ()):
                    if inside in package.files:
                        return package
        return None
