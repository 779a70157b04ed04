"""Noticing that a stage's params, data or code change while it runs.

DVC hashes a stage's dependencies after the stage has ended, so by itself it would record an edit
as if the stage had used it.

What catches an edit depends on when it is made:

- After Python read the code or params, but before their hashing: the files' change times, in
  `lifecycle.py`. The script starts again.
- While the body runs: the supervisor's poll, and an audit hook on each file that the worker opens.
  `load_watch.py` does the same for files that only the stage's record names.
- While the worker exits: the supervisor's last check.
- Between the stage's end and DVC's hashing: `rlyard run`, which compares those hashes with what the
  stage used before it records anything.
- Between two stages: the report, which first checks every record.
"""

from __future__ import annotations

import os
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from rlyard.pipeline.dvc.changes import changed_params
from rlyard.pipeline.dvc.lineage import Lineage, current_params
from rlyard.pipeline.params.settings_file import StageSettings, settings_among
from rlyard.pipeline.paths import LIBRARY, file_of
from rlyard.system.errors import UserError
from rlyard.system.files import FileState, file_md5, file_state, is_behind_link
from rlyard.system.locations import PACKAGE


def _md5(path: str) -> str | None:
    try:
        return file_md5(Path(path))
    except OSError:
        return None


class InputWatch:
    """This snapshots a stage's dependencies at its start. Create it while `repo` is open."""

    def __init__(self, repo: Any, stage: Any) -> None:
        self._stage, self._ignore, self._fs = stage, repo.dvcignore, repo.fs
        self._root = Path(repo.root_dir)
        local = [each for each in stage.deps if each.protocol == "local"]
        params_files = [each.fs_path for each in local if hasattr(each, "read_params")]
        self._params_states = {file: file_state(file) for file in params_files}
        self._paths = [each.fs_path for each in local if not hasattr(each, "read_params")]
        settings_file = settings_among(each.def_path for each in local)
        self.settings = StageSettings.read(settings_file) if settings_file else None
        code = self.settings.code if self.settings else {}
        self._paths += [str(self._root / file_of(key)) for key in code]

        from dvc_data.hashfile.hash import hash_file

        self._states = {file: file_state(file) for file in self._list_files()}
        # DVC remembers each file's hash, so large data is not read again.
        self._hashes = {
            file: hash_file(file, repo.fs, "md5", state=repo.state)[1].value
            for file in self._states
        }
        for path, md5 in code.items():
            if self._hashes.get(str(self._root / file_of(path))) != md5:
                raise UserError(f"{path} has changed since configure ran. Run the pipeline again.")
        self._refuse_other_library(code)
        self._names = {os.path.realpath(file): file for file in self._states}
        self._names |= {file: file for file in self._states}
        self.lineage = Lineage.of_stage(stage)

    def _list_files(self) -> Iterator[str]:
        for path in dict.fromkeys(self._paths):
            files = self._ignore.find(self._fs, path) if Path(path).is_dir() else [path]
            yield from (file for file in files if Path(file).is_file())

    def _is_listed(self, file: str) -> bool:
        """Return whether DVC hashes a file of a watched folder. It follows no link to a folder."""
        is_hidden = any(is_behind_link(Path(file), Path(top)) for top in self._paths)
        return not (is_hidden or self._ignore.is_ignored_file(file))

    def _refuse_other_library(self, code: Mapping[str, str]) -> None:
        """Stop if the workspace is a checkout of rlyard whose code is not the code that runs.

        A queued `dvc exp run` commits a copy of the checkout, but imports the installed package.
        """
        copy = self._root / LIBRARY
        if copy.is_symlink() or not copy.is_dir() or copy.resolve() == PACKAGE:
            return
        for key, md5 in code.items():
            if _md5(str(self._root / key)) != md5:
                raise UserError(
                    f"{file_of(key)} is running, but differs from {key} here. Use this "
                    "checkout's .venv, or queue the experiment again."
                )

    def is_untouched(self) -> bool:
        """Return True if nothing has been written at all, not even with the same content."""
        states = self._states | self._params_states
        return all(file_state(file) == state for file, state in states.items())

    def imported_files(self) -> dict[str, FileState | None]:
        """Return the watched files that Python has already read as code."""
        modules = [getattr(module, "__dict__", {}) for module in list(sys.modules.values())]
        files = {os.path.normpath(each["__file__"]) for each in modules if each.get("__file__")}
        files.add(os.path.realpath(sys.argv[0]))
        return {file: self._states[self._names[file]] for file in files & self._names.keys()}

    def _was_edited(self, file: str) -> bool:
        state = file_state(file)
        if state == self._states[file]:
            return False
        if _md5(file) != self._hashes[file]:
            return True
        self._states[file] = state  # It was only touched.
        return False

    def _describe(self, file: str, event: str) -> str:
        path = Path(file)
        if path.suffix == ".link":  # Name the user's file, and not the link to it.
            path = path.resolve()
        if path.is_relative_to(PACKAGE):
            path = LIBRARY / path.relative_to(PACKAGE)
        elif path.is_relative_to(self._root):
            path = path.relative_to(self._root)
        return f"{path} {event}"

    def edited_files(self) -> list[str]:
        """Return a description of each file that has been edited or removed since the start."""
        return [
            self._describe(file, "was edited" if Path(file).exists() else "was removed")
            for file in list(self._states)
            if self._was_edited(file)
        ]

    def added_files(self) -> list[str]:
        files = [file for file in self._list_files() if file not in self._states]
        return [self._describe(file, "was added") for file in files]

    def edited_params(self) -> list[str]:
        """Return a description of each of its params whose value has changed since the start."""
        from dvc.exceptions import DvcException

        if all(file_state(file) == state for file, state in self._params_states.items()):
            return []
        try:
            return changed_params(self.lineage.params, current_params(self._stage))
        except (DvcException, ValueError):
            return ["params.yaml became unreadable"]

    def report_reads(self, report: Callable[[str], None]) -> None:
        """From now on, call `report` before this process opens an edited or added file.

        This catches an edit that is used and undone between two calls of `edited_files`.
        """
        folders = tuple(path + os.sep for path in self._paths)
        created: set[str] = set()  # Scratch files of the stage's own.
        thread = threading.local()

        def check(file: str) -> None:
            if known := self._names.get(file):
                if self._was_edited(known):
                    report(self._describe(known, "was edited"))
            elif file.startswith(folders) and file not in created:
                if not Path(file).is_file():
                    created.add(file)
                elif self._is_listed(file):
                    report(self._describe(file, "was added"))

        def on_event(event: str, arguments: tuple[Any, ...]) -> None:
            if event != "open" or isinstance(arguments[0], int) or getattr(thread, "busy", False):
                return
            thread.busy = True  # The check opens files too.
            try:
                check(os.path.abspath(os.fsdecode(arguments[0])))  # noqa: PTH100 - it drops `..`
            finally:
                thread.busy = False

        sys.addaudithook(on_event)
