"""Playing each controller only once: its scores are kept under a hash of all that they came from.

DVC's graph is fixed before the controllers are known, so it has one `evaluate` for them all. This
is to that stage what checkpoints are to a learner's. The runner fills it early, with
`python -m rlyard.pipeline.kept_scores TASK NAME...`, and deleting it changes no result.
"""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
import sys
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

from rlyard.evaluation.entrants import Description, play_entrants
from rlyard.pipeline.params.code_files import hashes_of
from rlyard.pipeline.params.settings_file import StageSettings, settings_path
from rlyard.pipeline.paths import SCORES, TaskPaths, was_skipped
from rlyard.pipeline.progress import ProgressLines
from rlyard.system.counting import Progress, no_progress
from rlyard.system.errors import UserError
from rlyard.system.files import file_state, files_in, folder_hash, read_versioned, write_json
from rlyard.system.memory import make_full_collections_rarer
from rlyard.tasks.contract import read_task
from rlyard.tasks.loading import has_simulator, load_task

FORMAT_VERSION = 1


def name_of(agent: str, seed: int | None) -> str:
    return agent if seed is None else f"{agent}-{seed}"


class KeptScores:
    """Of one task, in the workspace at `root`, which for `play` must be the current folder."""

    def __init__(self, task: str, root: Path = Path()) -> None:
        self._root, self._paths = root, TaskPaths(task)
        self._settings = StageSettings.read(root / settings_path("evaluate", task))

    def entrants(self, names: Collection[str] | None = None) -> list[Description]:
        """Those of these names, or all, without any whose stage was skipped."""
        if self._settings.skip or not has_simulator(self._root / self._paths.prepared):
            return []
        return [
            each
            for each in self._settings.facts["controllers"]
            if names is None or name_of(each["agent"], each.get("seed")) in names
            if not was_skipped(self._root / each["policy"])
        ]

    def unplayed(self, entrants: Sequence[Description]) -> list[Description]:
        return [each for each in entrants if self._read(each) is None]

    def play(
        self, entrants: Sequence[Description], on_progress: Progress = no_progress
    ) -> list[dict[str, Any]]:
        """Each one's `records` and `outcomes`. Only those that are not kept are played."""
        scores = [self._read(each) for each in entrants]
        if places := [place for place, kept in enumerate(scores) if kept is None]:
            missing = [entrants[place] for place in places]
            before = self._states(missing)
            played = play_entrants(load_task(self._paths.prepared), missing, on_progress)
            code = self._settings.code
            may_keep = self._states(missing) == before and hashes_of(map(Path, code)) == code
            for place, own in zip(places, played, strict=True):
                scores[place] = own
                if may_keep and (file := self._file(entrants[place])):
                    write_json(file, {"format_version": FORMAT_VERSION} | own)
        return [own for own in scores if own]

    def _inputs(self, entrant: Description) -> list[Path]:
        """The folders that its scores come from."""
        folders = [self._paths.prepared, Path("envs/core"), Path(entrant["policy"])]
        folders += [Path("models", self._paths.task)] if entrant.get("loads_policies") else []
        return [self._root / each for each in folders if (self._root / each).is_dir()]

    def _environment_files(self) -> list[Path]:
        """Any files that the user's own environment may read."""
        stored = read_task(self._root / self._paths.prepared)
        is_own = stored.get("code") or any(stored.get("wrappers_code", ()))
        return files_in(self._root / "inputs") if is_own else []

    def _states(self, entrants: Sequence[Description]) -> dict[Path, Any]:
        folders = {folder for each in entrants for folder in self._inputs(each)}
        files = [file for folder in folders for file in files_in(folder)]
        files += [*map(Path, self._settings.code), *self._environment_files()]
        return {file: file_state(file) for file in files}

    def _file(self, entrant: Description) -> Path | None:
        """None if its code is not in the workspace, so that a change to it would go unseen."""
        if not entrant["code"]:
            return None
        hashes = [folder_hash(folder) for folder in self._inputs(entrant)]
        # By their size and time, since they may be large.
        states = [(s.st_size, s.st_mtime_ns) for s in map(Path.stat, self._environment_files())]
        key = hashlib.sha256(json.dumps([entrant, hashes, states], sort_keys=True).encode())
        return self._root / SCORES / self._paths.task / f"{key.hexdigest()[:32]}.json"

    def _read(self, entrant: Description) -> dict[str, Any] | None:
        with contextlib.suppress(UserError):  # Missing, damaged, or from a later release.
            if file := self._file(entrant):
                return read_versioned(file, FORMAT_VERSION)
        return None


if __name__ == "__main__":
    make_full_collections_rarer()
    kept = KeptScores(sys.argv[1])
    kept.play(kept.entrants(sys.argv[2:]), ProgressLines())
    print(f"CPU seconds: {sum(os.times()[:4]):.1f}")  # For its log. The referee's are included.
