"""`rlyard upgrade`: replacing the unedited files that an earlier `rlyard init` made."""

from __future__ import annotations

import contextlib
import hashlib
import re
from collections.abc import Iterator
from pathlib import Path

from rlyard.pipeline.params.file import PARAMS, read_params, tidy
from rlyard.pipeline.params.schema import FORMAT_VERSION
from rlyard.pipeline.paths import SETTINGS, is_from_earlier_release
from rlyard.pipeline.workspace import TEMPLATE, exclusive, link_library
from rlyard.system.errors import UserError
from rlyard.system.files import atomic_file, files_in, read_json, read_text
from rlyard.system.locations import template_folder

DUE = "This workspace is from an earlier release. `rlyard upgrade` brings it up to date."
# The fingerprints of every version of the files that `rlyard init` has made, by path.
KNOWN_FILES = Path(__file__).with_name("workspace_files.json")
_GRAPH = "dvc.yaml"


def fingerprint(file: Path) -> str:
    """The same whichever line endings git has given the file."""
    return hashlib.sha256(file.read_bytes().replace(b"\r\n", b"\n")).hexdigest()[:16]


def template_files() -> dict[str, Path]:
    """What `rlyard init` makes today, but for params.yaml, by its path in a workspace."""
    template = template_folder()
    files = (file for name in TEMPLATE if name != PARAMS for file in files_in(template / name))
    return {str(file.relative_to(template)): file for file in files}


class _Files:
    def __init__(self, root: Path) -> None:
        self._root, self.new, self._known = root, template_files(), read_json(KNOWN_FILES)

    def differing(self) -> list[str]:
        """The files that are there, and not as `rlyard init` would make them."""
        there = [
            name for name in sorted({*self.new, *self._known}) if (self._root / name).is_file()
        ]
        now = {name: fingerprint(file) for name, file in self.new.items()}
        return [name for name in there if fingerprint(self._root / name) != now.get(name)]

    def is_edited(self, name: str) -> bool:
        return fingerprint(self._root / name) not in self._known.get(name, ())

    def changed_since_first_made(self, name: str) -> bool:
        """False if it has only ever had one version, so an edited copy misses nothing."""
        return len(self._known.get(name, ())) > 1

    def write(self, name: str, suffix: str = "") -> None:
        with atomic_file(self._root / f"{name}{suffix}") as draft:
            draft.write_bytes(self.new[name].read_bytes())


def is_due(root: Path) -> bool:
    files = _Files(root)
    in_use = [name for name in files.differing() if name in files.new]
    return is_from_earlier_release(root) or not all(map(files.is_edited, in_use))


def upgrade_params_alone(root: Path) -> Iterator[str]:
    """For an older params.yaml that was copied into a workspace of today."""
    has_settings = str(SETTINGS) in read_text(root / _GRAPH)
    is_current = re.search(rf"^format_version: *{FORMAT_VERSION}\b", read_text(root / PARAMS), re.M)
    if has_settings and not is_current:
        with contextlib.chdir(root), exclusive(root), contextlib.suppress(UserError):
            yield from _upgrade_params(root)  # What follows reports any fault in the file.


def _upgrade_params(root: Path) -> Iterator[str]:
    from rlyard.compat.upgrade_params import upgrade_params  # Slow to import.

    yield from (f"In {PARAMS}, wrote {change}" for change in tidy(root))
    yield from upgrade_params(root)


def upgrade_workspace(root: Path) -> Iterator[str]:
    """Yields a line for each thing that it does."""
    with contextlib.chdir(root), exclusive(root):
        yield from (f"In {PARAMS}, wrote {change}" for change in tidy(root))
        read_params(root)  # A fault in it stops us before anything is replaced.
        link_library(root)
        files = _Files(root)
        if is_from_earlier_release(root) and files.is_edited(_GRAPH):
            yield from _offer_graph(root, files)
            return
        lines = [*_upgrade_params(root), *_replace_files(root, files)]
    yield from lines or ["This workspace is up to date."]
    if lines:
        yield "`git diff` shows the changes, and `rlyard status` what they make stale."


def _offer_graph(root: Path, files: _Files) -> Iterator[str]:
    """The old graph needs the old stages and params, so those stay too."""
    if not (root / f"{_GRAPH}.new").exists():  # The user may be half-way through it.
        files.write(_GRAPH, ".new")
    yield f"Kept {_GRAPH}, which you have edited, and so the stages and params that it needs."
    yield (
        f"To go on, make your edits in {_GRAPH}.new, rename that to {_GRAPH}, and type "
        "`rlyard upgrade` again. Until then the workspace runs as before."
    )


def _replace_files(root: Path, files: _Files) -> Iterator[str]:
    was_outdated = not (root / "stages/configure.py").exists()
    done: dict[str, list[str]] = {"Updated": [], "Added": [], "Removed": []}
    kept = []
    # The graph comes last: until it is replaced, an interrupted upgrade can be typed again.
    for name in sorted(files.differing(), key=lambda name: name == _GRAPH):
        is_run = name in read_text(root / _GRAPH) and files.is_edited(_GRAPH)
        if name not in files.new and (files.is_edited(name) or is_run):
            if not is_run:
                kept.append(f"Kept {name}, which you have edited. {_GRAPH} no longer runs it.")
        elif name not in files.new:
            (root / name).unlink()
            done["Removed"].append(name)
        elif not files.is_edited(name):
            files.write(name)
            done["Updated"].append(name)
        elif was_outdated and files.changed_since_first_made(name) and name != _GRAPH:
            files.write(name, ".new")
            kept.append(f"Kept {name}, which you have edited. Today's version is {name}.new.")
    for name in files.new:
        if not (root / name).exists() and (was_outdated or name.startswith("stages/")):
            files.write(name)
            done["Added"].append(name)
    yield from (f"{verb} {', '.join(names)}" for verb, names in done.items() if names)
    yield from kept
