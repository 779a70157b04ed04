"""Telling one build of rlyard from another. Many commits share a version number."""

from __future__ import annotations

import hashlib
import json
from importlib.metadata import distribution
from pathlib import Path
from typing import NamedTuple

from rlyard.pipeline.nightly.git import commit_of, git_or_none
from rlyard.system.files import file_md5, files_in
from rlyard.system.locations import PACKAGE


class Installation(NamedTuple):
    version: str
    digest: str  # A hash of the package's files.
    commit: str | None = None  # The commit of rlyard's own repository, where that is known.
    has_edits: bool = False  # True if the files differ from that commit's.

    def __str__(self) -> str:
        commit = f", commit {self.commit}" if self.commit else ""
        edits = " with uncommitted edits" if self.has_edits else ""
        return f"rlyard {self.version} (files {self.digest}{commit}{edits})"


def package_files() -> list[Path]:
    """Return the running package's files that a wheel and a checkout have in common."""
    inside = (file.relative_to(PACKAGE) for file in files_in(PACKAGE))
    return [
        PACKAGE / file
        for file in inside
        if file.parts[0] != "_template" and file.name[0] != "." and file.name[-1] != "~"
    ]


def is_checkout() -> bool:
    """Return whether the running package is in a git checkout, as after `pip install -e`."""
    return bool(git_or_none(PACKAGE, "ls-files", "__init__.py"))


def installed() -> Installation:
    hashes = [(str(file.relative_to(PACKAGE)), file_md5(file)) for file in package_files()]
    digest = hashlib.sha256(json.dumps(hashes).encode()).hexdigest()[:12]
    package = distribution("rlyard")
    if is_checkout():
        edits = git_or_none(PACKAGE, "status", "--porcelain", ".")
        return Installation(package.version, digest, commit_of(PACKAGE, "HEAD"), bool(edits))
    origin = json.loads(package.read_text("direct_url.json") or "{}")
    return Installation(package.version, digest, origin.get("vcs_info", {}).get("commit_id"))
