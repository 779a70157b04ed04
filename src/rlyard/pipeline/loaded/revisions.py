"""Making a stage stale when something that it loaded has changed.

DVC knows only the dependencies that dvc.yaml lists, and one of them is the stage's settings file.
That file has a `revision`. If DVC holds a result for the file whose record no longer matches,
`configure` takes another revision, so neither dvc.lock nor the run cache can give that result.

Undoing the edit brings back the earlier revision, and with it the earlier result.
"""

from __future__ import annotations

import contextlib
import itertools
import os
import re
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from pathlib import Path

from ruamel.yaml import YAML, YAMLError

from rlyard.pipeline.dvc_options import dvc_was_given
from rlyard.pipeline.loaded.present import Present
from rlyard.pipeline.loaded.record import Loaded
from rlyard.pipeline.lock_file import Entry, LockFile, hashes_in, parse_plain_entry
from rlyard.pipeline.paths import LOADED, SETTINGS
from rlyard.system.errors import UserError

# This finds a result's settings file and its records, each with its hash.
_OWN_FILE = re.compile(rf"(/(?:{SETTINGS.name}|{LOADED})/.*?)md5: ([0-9a-f]{{32}})".encode(), re.S)


def record_path(outputs: Iterable[Path]) -> Path | None:
    """Return the output that holds a stage's record. A stage of the user's own may have none."""
    return next((path for path in outputs if LOADED in path.parts), None)


def _run_cache_files(top: str) -> Iterator[str]:
    """Yield the run cache's files. There may be thousands, for which pathlib is too slow."""
    return (f"{folder}/{name}" for folder, _, names in os.walk(top) for name in names)


def _read_run_cache_entry(file: Path) -> Entry:
    try:
        text = file.read_text(encoding="utf-8")
        return parse_plain_entry(text) or YAML(typ="safe").load(text) or {}
    except (OSError, ValueError, YAMLError):
        return {}  # DVC won't take a result from it either.


class KnownResults:
    """This knows the results that DVC could restore without running a stage.

    It needs DVC's lock.
    """

    def __init__(self, root: Path, lock_file: LockFile | None = None) -> None:
        self.present, self._lock_file = Present(root), lock_file
        # The seeds and tasks of a study mostly have the same record, which is checked once.
        self._records: dict[str, Loaded | None] = {}  # By the MD5 of its file.
        self._changes: dict[tuple[int, bool], list[str]] = {}

    @cached_property
    def locked(self) -> dict[str, Entry]:
        """Return the entries of dvc.lock, by stage."""
        from dvc.exceptions import DvcException

        try:
            return (self._lock_file or LockFile(self.present.root)).entries
        except DvcException:
            return {}  # DVC won't take a result from it either.

    @cached_property
    def _locked_by_settings(self) -> dict[str, list[Entry]]:
        found, folder = dict[str, list[Entry]](), f"{SETTINGS}/"
        for entry in self.locked.values():
            for path in hashes_in(entry, "deps"):
                if path.startswith(folder):
                    found.setdefault(path, []).append(entry)
        return found

    @cached_property
    def _cached_by_md5(self) -> dict[str, list[Path]]:
        """Return the run cache's files by the hash of their settings file.

        Parsing them all would take minutes. Those that have the same settings and record, as one
        stage's have on each night's data, hold or fail together, so one stands for them all.
        """
        distinct, repo = dict[tuple[tuple[bytes, bytes], ...], str](), self.present.repo
        for file in _run_cache_files(repo.stage_cache.cache_dir) if repo else ():
            with contextlib.suppress(OSError), open(file, "rb", 0) as opened:  # noqa: PTH123
                distinct[tuple(_OWN_FILE.findall(opened.read()))] = file
        found: dict[str, list[Path]] = {}
        for own_files, file in distinct.items():
            for _, md5 in own_files:
                found.setdefault(md5.decode(), []).append(Path(file))
        return found

    def record_of(self, entry: Entry) -> Loaded | None:
        """Return the record that belongs to a result, if it is on this machine."""
        outputs = hashes_in(entry, "outs")
        if not (path := next((each for each in outputs if f"/{LOADED}/" in each), None)):
            return None
        if (md5 := outputs[path]) not in self._records:
            self._records[md5] = self._read_record(path, md5)
        return self._records[md5]

    def _read_record(self, path: str, md5: str) -> Loaded | None:
        file = self.present.root / path
        if self.present.file_hash(path) != md5:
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
        records = map(self.record_of, self._locked_by_settings.get(str(settings), ()))
        locked = sorted({record.revision for record in records if record}, reverse=True)
        candidates = itertools.chain(locked, itertools.count())
        return next(
            revision
            for revision in candidates
            if not any(map(self._changes_of, self._results(settings, md5_at(revision))))
        )

    def changes_since(self, stage: str, with_named_files: bool = True) -> list[str]:
        """Return a phrase for each thing that the stage last loaded and that has changed."""
        return self._changes_of(self.locked.get(stage, {}), with_named_files)

    def _changes_of(self, entry: Entry, with_named_files: bool = True) -> list[str]:
        """Return what has changed since a result. DVC can't restore one whose record is missing."""
        if (record := self.record_of(entry)) is None:
            return []
        if (key := (id(record), with_named_files)) not in self._changes:
            only_named: dict[str, object] = {"named_files": {}, "variables": {}}
            checked = record if with_named_files else record.model_copy(update=only_named)
            self._changes[key] = list(self.present.changes(checked))
        return self._changes[key]

    def _results(self, settings: Path, md5: str) -> Iterator[Entry]:
        cached = map(_read_run_cache_entry, self._cached_by_md5.get(md5, ()))
        for entry in itertools.chain(self._locked_by_settings.get(str(settings), ()), cached):
            if hashes_in(entry, "deps").get(str(settings)) == md5:
                yield entry


def versions_by_package(stages: Iterable[str]) -> dict[str, list[str]]:
    """Return the versions of each package that these stages' results were made with."""
    known, found = KnownResults(Path()), dict[str, set[str]]()
    for record in (known.record_of(known.locked[name]) for name in stages if name in known.locked):
        for name, version in record.versions.items() if record else ():
            found.setdefault(name, set()).add(version)
    return {name: sorted(versions) for name, versions in sorted(found.items())}
