"""Keeping a running stage's record of what it loads, for its result and for its checkpoints."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from rlyard.pipeline import resuming
from rlyard.pipeline.dvc.changes import list_changes
from rlyard.pipeline.dvc.definitions import StageGraph
from rlyard.pipeline.dvc.lineage import Lineage
from rlyard.pipeline.loaded.present import Present
from rlyard.pipeline.loaded.record import Loaded
from rlyard.pipeline.loaded.recorder import Recorder
from rlyard.pipeline.loaded.revisions import KnownResults, record_path
from rlyard.pipeline.params.settings_file import StageSettings
from rlyard.pipeline.paths import RESUME
from rlyard.system.errors import UserError
from rlyard.system.file_notes import begin_notes, start_noting, unnoted
from rlyard.system.files import write_text


def record_on_node(stage: str) -> Path:
    """Return where a stage that runs in a copy of the workspace leaves its record."""
    return RESUME / stage / "loaded-on-node.json"


class LoadWatch:
    """This keeps a stage's record: the worker takes notes, and the supervisor follows them.

    Create it before the stage forks. It deletes any checkpoints that were made with files or
    packages that have changed since.
    """

    def __init__(
        self,
        stage: str,
        settings: StageSettings,
        lineage: Lineage,
        resume_folder: Path,
        is_on_node: bool,
    ) -> None:
        self._settings, self._so_far = settings, RESUME / stage / "loaded.json"
        self._notes = (RESUME / stage / "notes.jsonl").absolute()
        self._position = RESUME / stage / "notes-recorded.txt"  # The bytes that `_so_far` covers.
        self._covered = [*lineage.hashes, *map(str, lineage.outputs), *settings.code]
        self._target = record_path(lineage.outputs)
        self._earlier = Loaded()  # What the checkpoints that it resumes were made with.
        if is_on_node:  # The caller has checked the checkpoints that it sent.
            self._target = record_on_node(stage)
        elif resume_folder.exists() and not self._take_over_checkpoints():
            print("Starting afresh, since something that the checkpoints came from has changed.")
            resuming.forget(Path(), stage)
        self._store_so_far(self._earlier, 0)  # A checkpoint may come before the first poll.
        self._recorder = Recorder(begin_notes(self._notes), Path(), self._covered)

    def _take_over_checkpoints(self) -> bool:
        with contextlib.suppress(UserError, ValueError):  # With no record, nothing is known.
            if (record := self._read_so_far()) and Present(Path()).matches(record):
                self._earlier = record
                return True
        return False

    def _read_so_far(self) -> Loaded | None:
        """Return what the last run had loaded. If it was killed, its notes lead its record."""
        stored = Loaded.read(self._so_far)
        if not (self._position.exists() and self._notes.exists()):
            return stored
        position = int(self._position.read_text(encoding="utf-8"))
        return Recorder(self._notes, Path(), self._covered).completed(stored, position)

    def _store_so_far(self, record: Loaded, position: int) -> None:
        record.write(self._so_far)
        write_text(self._position, str(position))

    def start_noting(self, modules: Mapping[str, Any]) -> None:
        """Note these modules, and all that is opened from now on. The worker calls this."""
        start_noting(self._notes, modules)

    def versions(self) -> dict[str, str]:
        """Return the version of each package that has been loaded. The worker calls this."""
        with unnoted():
            return self._recorder.versions()

    def edits(self) -> list[str]:
        """Describe each file that was edited after its use. The supervisor calls this."""
        edits = self._recorder.edits()
        if self._recorder.has_news:
            self._store_so_far(self._record(), self._recorder.position)
        return edits

    def store_record(self) -> None:
        """Write the record of a stage that has succeeded. The supervisor calls this."""
        if self._target:
            self._record().write(self._target)

    def _record(self) -> Loaded:
        return self._recorder.record(self._settings.revision).joined_with(self._earlier)


def refuse_outdated_results(repo: Any) -> None:
    """Stop the report if a result in it came from files or packages that are no longer there.

    That happens after an edit between two stages, which would put two versions in one ranking.
    """
    known = KnownResults(Path())
    for name, stage in StageGraph(repo).stages.items():
        if name == "report" or stage.is_frozen:
            continue
        # A file that is only named may well be one that a later stage writes.
        if changes := known.changes_since(name, with_named_files=False):
            raise UserError(
                f"The result of {name} is out of date: {list_changes(changes)}. Type `rlyard run`. "
                "If your own code writes that file, list it in .dvcignore."
            )
