"""Playing each controller only once, by keeping its scores with a record of their inputs.

DVC's graph is fixed before the controllers are known, so it has one `evaluate` for them all. The
kept scores serve that stage as checkpoints serve a learner's. The runner computes them early, with
`python -m rlyard.pipeline.kept_scores TASK NAME...`. Deleting them changes no result.

Scores are named by a hash of the policy, the prepared task, the code that plays it, the lock of
packages, and whether it is refereed. They are not kept if anything changes during the play. If an
early play fails, `evaluate` plays that controller itself and reports the fault.
"""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
import sys
import tempfile
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

from rlyard.evaluation.controllers import Controller
from rlyard.evaluation.entrants import play_entrants
from rlyard.pipeline.dvc.repository import modules_besides_dvc
from rlyard.pipeline.loaded.present import Present
from rlyard.pipeline.loaded.record import Loaded
from rlyard.pipeline.loaded.recorder import Recorder, note_all_in
from rlyard.pipeline.params.library_code import hashes_of
from rlyard.pipeline.params.settings_file import StageSettings, settings_path
from rlyard.pipeline.params.typed_settings import EvaluateSettings
from rlyard.pipeline.paths import SCORES, TaskPaths, file_of, was_skipped
from rlyard.pipeline.progress import ProgressLines
from rlyard.system.counting import Progress, no_progress
from rlyard.system.errors import UserError
from rlyard.system.file_notes import NOTES, begin_notes, start_noting, unnoted
from rlyard.system.files import file_state, files_in, folder_hash, read_versioned, write_json
from rlyard.system.memory import make_full_collections_rarer
from rlyard.tasks.loading import has_simulator, load_task

FORMAT_VERSION = 2


def name_of(agent: str, seed: int | None) -> str:
    return agent if seed is None else f"{agent}-{seed}"


class KeptScores:
    """This reads and stores one task's kept scores.

    `play` needs `root` to be the current folder.
    """

    def __init__(self, task: str, root: Path = Path()) -> None:
        self._root, self._paths = root, TaskPaths(task)
        self._settings = StageSettings.read(root / settings_path("evaluate", task))
        self._present = Present(root)

    def entrants(self, names: Collection[str] | None = None) -> list[Controller]:
        """Return the controllers to score, or only those named, leaving out skipped ones."""
        if self._settings.skip or not has_simulator(self._root / self._paths.prepared):
            return []
        return [
            each
            for each in EvaluateSettings.of(self._settings).controllers
            if names is None or name_of(each.agent, each.seed) in names
            if not was_skipped(self._root / each.policy)
        ]

    def files(self) -> list[Path]:
        """Return the files that hold, or would hold, the present controllers' scores."""
        return [self._file(each) for each in self.entrants()]

    def unplayed(self, entrants: Sequence[Controller]) -> list[Controller]:
        return [each for each in entrants if self._read(each) is None]

    def play(
        self, entrants: Sequence[Controller], on_progress: Progress = no_progress
    ) -> list[dict[str, Any]]:
        """Return each controller's `records` and `outcomes`, playing only those with none kept.

        Call it in a process whose files are being noted.
        """
        scores = {place: kept for place, each in enumerate(entrants) if (kept := self._read(each))}
        missing = [place for place in range(len(entrants)) if place not in scores]
        # A record has all that the process has loaded so far. So the user's code is played last,
        # and an edit to it leaves the scores of our controllers as they are.
        own = [place for place in missing if entrants[place].runs_own_code]
        groups = [[place for place in missing if place not in own], *([place] for place in own)]
        recorder, done = Recorder(Path(os.environ[NOTES]), self._root), 0
        for group in filter(None, groups):
            progress = _part_of(on_progress, done, len(group), len(missing))
            played = self._play([entrants[place] for place in group], recorder, progress)
            scores |= dict(zip(group, played, strict=True))
            done += len(group)
        for place in scores.keys() - missing:
            note_all_in(Loaded.model_validate(scores[place]["loaded"]))
        return [scores[place] for place in range(len(entrants))]

    def _play(
        self, entrants: Sequence[Controller], recorder: Recorder, on_progress: Progress
    ) -> list[dict[str, Any]]:
        """Play these controllers, and keep their scores unless an input has changed meanwhile."""
        before, code = self._states(entrants), self._settings.code
        played = play_entrants(load_task(self._paths.prepared), entrants, on_progress)
        with unnoted():
            is_unchanged = self._states(entrants) == before and hashes_of(code) == code
            if is_unchanged and not recorder.edits():
                stamp = {"format_version": FORMAT_VERSION, "loaded": recorder.record().model_dump()}
                for entrant, scores in zip(entrants, played, strict=True):
                    write_json(self._file(entrant), stamp | scores)
        return played

    def _inputs(self, entrant: Controller) -> list[Path]:
        """Return the folders that a controller's scores depend on, besides its record's files."""
        folders = [self._paths.prepared, Path("envs/core"), Path(entrant.policy)]
        folders += [Path("models", self._paths.task)] if entrant.may_load_policies else []
        return [self._root / each for each in folders if (self._root / each).is_dir()]

    def _states(self, entrants: Sequence[Controller]) -> dict[Path, Any]:
        folders = {folder for each in entrants for folder in self._inputs(each)}
        files = [file for folder in folders for file in files_in(folder)]
        return {file: file_state(file) for file in [*files, *map(file_of, self._settings.code)]}

    def _file(self, entrant: Controller) -> Path:
        hashes = [folder_hash(folder) for folder in self._inputs(entrant)]
        key = hashlib.sha256(json.dumps([dict(entrant), hashes], sort_keys=True).encode())
        return self._root / SCORES / self._paths.task / f"{key.hexdigest()[:32]}.json"

    def _read(self, entrant: Controller) -> dict[str, Any] | None:
        # The file may be missing, damaged, or from another release.
        with unnoted(), contextlib.suppress(UserError):
            kept = read_versioned(file := self._file(entrant), FORMAT_VERSION)
            if self._present.matches(Loaded.parse(kept.get("loaded"), str(file))):
                return kept
        return None


def _part_of(on_progress: Progress, before: int, size: int, whole: int) -> Progress:
    """Return a function that reports the progress of `size` of all `whole` controllers."""
    return lambda done, total: on_progress(before + size * done / total, whole)


if __name__ == "__main__":
    make_full_collections_rarer()
    with tempfile.TemporaryDirectory(prefix="rlyard-") as scratch:
        start_noting(begin_notes(Path(scratch, "notes.jsonl")), modules_besides_dvc())
        kept = KeptScores(sys.argv[1])
        kept.play(kept.entrants(sys.argv[2:]), ProgressLines())
    print(f"CPU seconds: {sum(os.times()[:4]):.1f}")  # For its log. The referee's are included.
