"""The folders of our library that each stage's result depends on.

They are declared: here for the shared ones, and in the `uses` of each algorithm and kind of task.
A test holds the declarations against the imports. cli/, pipeline/ and tracking/ are in none of
them, and so must never change a result.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Iterable
from pathlib import Path

from rlyard.agents.registry import algorithms
from rlyard.learning.algorithm import Algorithm
from rlyard.pipeline.paths import LIBRARY, file_of
from rlyard.system.files import file_md5, files_in
from rlyard.system.locations import template_folder
from rlyard.tasks.contract import TaskKind
from rlyard.tasks.loading import task_kinds

# NAME/* is a folder's own files, without its subfolders.
_PLAYING = ("system", "tasks/*", "tasks/features")
_LEARNING = (*_PLAYING, "data/*", "learning", "agents/*", "tasks/logs")
_EVERYTHING = ("agents", "compat", "data", "evaluation", "learning", "system", "tasks")
_GAMES = (*_LEARNING, "agents/marl")
FOLDERS_OF_SCRIPT = {
    "prepare": (*_PLAYING, "data/*"),
    "prepare_marl": (*_PLAYING, "tasks/gymnasium"),
    "solve_oracle": _PLAYING,
    "select_teachers": ("system",),
    "collect": (*_LEARNING, "agents/rules"),
    "train": _LEARNING,
    "train_marl": _GAMES,
    "best_response": (*_GAMES, "evaluation/*"),
    "cross_play": (*_GAMES, "evaluation/*"),
    "evaluate": (*_LEARNING, "evaluation/*"),
    "report": _EVERYTHING,
}
_EDITOR_FILE = re.compile(r"/\.|(~|\.pyc)$")  # Hidden files, backups and compiled code.
IMPORTING_LOGS = ("data/logs", "tasks/gymnasium", "tasks/logs")


def folder_of(declared: Algorithm | TaskKind) -> str:
    """Return the folder in which an algorithm or a kind of task is declared."""
    module = type(declared).__module__.split(".")[1:]
    is_package = file_of(str(LIBRARY.joinpath(*module, "__init__.py"))).exists()
    return "/".join(module) if is_package else f"{module[0]}/*"


class LibraryCode:
    """The MD5 of each file of the running package, by its path under src/rlyard."""

    def __init__(self) -> None:
        self._in_folder = functools.cache(self._hash_folder)
        self._uses: dict[str, set[str]] = {}
        declared: list[Algorithm | TaskKind] = [*algorithms().values(), *task_kinds().values()]
        for each in declared:
            self._uses.setdefault(folder_of(each), set()).update(each.uses)

    def of_script(self, name: str, folders: Iterable[str] = ()) -> dict[str, str]:
        """Return the code of a stage's script, of these folders and of all that they use."""
        script, ours = Path("stages", f"{name}.py"), template_folder() / "stages" / f"{name}.py"
        is_edited = script.exists() and script.read_bytes() != ours.read_bytes()
        # An edited script may import anything.
        pending = {*folders, *(_EVERYTHING if is_edited else FOLDERS_OF_SCRIPT[name])}
        found: set[str] = set()
        while pending:
            found.add(folder := pending.pop())
            pending |= self._uses.get(folder, set()) - found
        hashes = {file: md5 for folder in found for file, md5 in self._in_folder(folder).items()}
        if name != "report":
            hashes = {file: md5 for file, md5 in hashes.items() if "/report/" not in file}
        return dict(sorted(hashes.items()))

    def _hash_folder(self, folder: str) -> dict[str, str]:
        key = LIBRARY / folder.removesuffix("/*")
        path = file_of(str(key))
        files = [each for each in files_in(path) if folder[-1] != "*" or each.parent == path]
        keys = (str(key / file.relative_to(path)) for file in files)
        return hashes_of(each for each in keys if not _EDITOR_FILE.search(each))


def hashes_of(files: Iterable[Path | str]) -> dict[str, str]:
    """Return each file's MD5, by its key in a stage's `code`."""
    return {key: file_md5(file_of(key)) for key in sorted(map(str, files))}
