"""The stored record of what a stage, or the play of one controller, loaded."""

from __future__ import annotations

from pathlib import Path
from typing import Self

from pydantic import Field

from rlyard.system.files import read_versioned, write_json
from rlyard.system.settings import Settings

FORMAT_VERSION = 1
ALL_DATA = "/**"  # Ends a folder's name, to mean every data file below it.


class PackageMark(Settings):
    version: str
    digest: str = ""  # A hash of its files.


class Loaded(Settings):
    """This records the packages, modules, files and folders that a result was made with.

    Paths within the workspace are relative to it. A hash of None stands for a missing file.
    """

    format_version: int = FORMAT_VERSION
    revision: int = 0  # The revision of the settings file that the stage ran with.
    packages: dict[str, PackageMark] = Field(default_factory=dict)
    modules: dict[str, list[str]] = Field(default_factory=dict)  # Where the user's were found.
    files: dict[str, str | None] = Field(default_factory=dict)  # The MD5 of each.
    # Files that the user's code or settings name, and that Python was not seen to open.
    named_files: dict[str, str | None] = Field(default_factory=dict)
    folders: dict[str, str] = Field(default_factory=dict)  # A hash of the names in each.
    # The environment variables that the user's code names. A hash of None stands for an unset one.
    variables: dict[str, str | None] = Field(default_factory=dict)
    # A hash of the workspace's path, if files outside it were read. They may have been found by it.
    place: str = ""

    @classmethod
    def read(cls, path: Path) -> Self:
        return cls.parse(read_versioned(path, FORMAT_VERSION), str(path))

    def write(self, path: Path) -> None:
        values = self.model_dump()
        ordered = {k: dict(sorted(v.items())) for k, v in values.items() if isinstance(v, dict)}
        write_json(path, values | ordered)

    def joined_with(self, earlier: Loaded) -> Loaded:
        """Return a record of all that either loaded. Where they differ, the earlier one wins."""
        joined = {key: own | getattr(earlier, key) for key, own in self if isinstance(own, dict)}
        return self.model_copy(update=joined | {"place": earlier.place or self.place})

    @property
    def versions(self) -> dict[str, str]:
        return {name: mark.version for name, mark in sorted(self.packages.items())}
