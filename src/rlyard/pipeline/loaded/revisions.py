"""Making a stage stale when something that it loaded has changed.

DVC knows only the dependencies that dvc.yaml lists, and one of them is the stage's settings file.
That file has a `revision`. If DVC holds a result for the file whose record no longer matches,
`configure` takes another revision, so neither dvc.lock nor the run cache can give that result.
"""

from __future__ import annotations

import contextlib
import itertools
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, YAMLError

from rlyard.pipeline.dvc_options import dvc_was_given
from rlyard.pipeline.loaded.present import Present
from rlyard.pipeline.loaded.record import Loaded
from rlyard.pipeline.paths import LOADED, SETTINGS
from rlyard.system.errors import UserError

Entry = Mapping[str, Any]  # A stage's result, in dvc.lock or in the run cache.
_MD5 = re.compile(rb"\b[0-9a-f]{32}\b")


def record_path(outputs: Iterable[Path]) -> Path | None:
    """Return the output that holds a stage's record. A stage of the user's own may have none."""
    return next((path for path in outputs if LOADED in path.parts), None)


def _hashes(entry: Entry, key: str) -> dict[str, str]:
    return {each["path"]: each["md5"] for each in entry.get(key, ()) if "md5" in each}


def _load(file: Path) -> Any:
    try:
        return YAML(typ="safe").load(file) or {}
    except (OSError, YAMLError):
        return {}  # DVC won't take a result from it either.


class KnownResults:
    """The results that DVC could give without running a stage. Hold DVC's lock while using it."""

    def __init__(self, root: Path) -> None:
        self.present = Present(root)

    @cached_property
    def locked(self) -> dict[str, Entry]:
        """The entries of dvc.lock, by stage."""
        return dict(_load(self.present.root / "dvc.lock").get("stages") or {})

    @cached_property
    def _locked_by_settings(self) -> dict[Path, list[Entry]]:
        found: dict[Path, list[Entry]] = {}
        for entry in self.locked.values():
            for path in map(Path, _hashes(entry, "deps")):
                if path.is_relative_to(SETTINGS):
                    found.setdefault(path, []).append(entry)
        return found

    @cached_property
    def _cached_by_md5(self) -> dict[str, list[Path]]:
        """The run cache's files by each hash in them, since parsing them all would take minutes."""
        found, repo = dict[str, list[Path]](), self.present.repo
        for file in Path(repo.stage_cache.cache_dir).glob("*/*/*") if repo else ():
            with contextlib.suppress(OSError):
                for md5 in set(_MD5.findall(file.read_bytes())):
                    found.setdefault(md5.decode(), []).append(file)
        return found

    def record_of(self, entry: Entry) -> Loaded | None:
        """Return the record that belongs to a result, if it is on this machine."""
        outputs = _hashes(entry, "outs")
        if not (path := record_path(map(Path, outputs))):
            return None
        file, md5 = self.present.root / path, outputs.get(str(path))
        if md5 and self.present.file_hash(str(path)) != md5:
            file = Path(self.present.repo.cache.local.oid_to_path(md5))
            if not file.exists() and dvc_was_given("pull"):  # DVC may fetch the result itself.
                self._pull(md5)
        with contextlib.suppress(UserError):
            return Loaded.read(file)
        return None

    def _pull(self, md5: str) -> None:
        from dvc.exceptions import DvcException
        from dvc_data.hashfile.hash_info import HashInfo

        with contextlib.suppress(DvcException):
            self.present.repo.cloud.pull([HashInfo("md5", md5)])

    def revision_for(self, settings: Path, md5_at: Callable[[int], str]) -> int:
        """Return a revision of a settings file for which DVC holds no outdated result.

        The one that dvc.lock has comes first. `md5_at` gives the file's hash at any revision.
        """
        records = map(self.record_of, self._locked_by_settings.get(settings, ()))
        locked = sorted({record.revision for record in records if record}, reverse=True)
        candidates = itertools.chain(locked, itertools.count())
        return next(
            revision
            for revision in candidates
            if all(map(self._is_harmless, self._results(settings, md5_at(revision))))
        )

    def changes_since(self, stage: str) -> list[str]:
        """Return a phrase for each thing that the stage last loaded and that has changed."""
        record = self.record_of(self.locked[stage]) if stage in self.locked else None
        return list(self.present.changes(record)) if record else []

    def _results(self, settings: Path, md5: str) -> Iterator[Entry]:
        cached = map(_load, self._cached_by_md5.get(md5, ()))
        for entry in itertools.chain(self._locked_by_settings.get(settings, ()), cached):
            if _hashes(entry, "deps").get(str(settings)) == md5:
                yield entry

    def _is_harmless(self, entry: Entry) -> bool:
        """Return True if the result is still right, or if DVC can't give it anyway."""
        record = self.record_of(entry)  # DVC restores a result only with all of its outputs.
        return record is None or self.present.matches(record)


def versions_by_package(stages: Iterable[str]) -> dict[str, list[str]]:
    """Return the versions of each package that these stages' results were made with."""
    known, found = KnownResults(Path()), dict[str, set[str]]()
    for record in (known.record_of(known.locked[name]) for name in stages if name in known.locked):
        for name, version in record.versions.items() if record else ():
            found.setdefault(name, set()).add(version)
    return {name: sorted(versions) for name, versions in sorted(found.items())}
