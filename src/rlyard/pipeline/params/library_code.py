"""The code of our library that each stage's result depends on.

It is declared, in the `uses` of each stage, algorithm and kind of task. A test holds the
declarations against the imports. cli/, pipeline/ and tracking/ are in none of them, and so must
never change a result.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Iterable
from pathlib import Path

from rlyard.agents.registry import algorithms
from rlyard.learning.algorithm import Algorithm
from rlyard.learning.policy_folders import CONFIG, read_policy_config
from rlyard.pipeline.params.stage_kinds import stage_kinds
from rlyard.pipeline.paths import LIBRARY, file_of
from rlyard.system.files import file_md5, files_in
from rlyard.system.locations import template_folder
from rlyard.tasks.contract import TaskKind
from rlyard.tasks.loading import task_kinds

# Groups of folders that several stages use. NAME/* is a folder's own files, without subfolders.
PLAYING = ("system", "readers/*", "tasks/*", "tasks/features")
LEARNING = (*PLAYING, "data/*", "learning", "agents/*", "tasks/logs")
IMPORTING_LOGS = ("data/logs", "tasks/gymnasium", "tasks/logs")
ALL_BUT_STAGES = (
    "agents",
    "compat",
    "data",
    "evaluation",
    "export",
    "learning",
    "readers",
    "system",
    "tasks",
)
_EDITOR_FILE = re.compile(r"/\.|(~|\.pyc)$")  # Hidden files, backups and compiled code.
# A report's code and the learners' checks read results, and so only the report depends on them.
_ONLY_FOR_THE_REPORT = re.compile(r"/report/|diagnosis(/|\.py$)")


def folder_of(declared: Algorithm | TaskKind) -> str:
    """Return the folder that declares an algorithm or a kind of task, or else the single file."""
    return _folder_of_module(type(declared).__module__)


@functools.cache
def _folder_of_module(name: str) -> str:
    module = name.split(".")[1:]
    is_package = file_of(str(LIBRARY.joinpath(*module, "__init__.py"))).exists()
    return "/".join(module) if is_package else "/".join(module) + ".py"


def stored_algorithm(name: str) -> str:
    """Return the algorithm of the policy in this folder, or nothing if it is no such folder."""
    return str(read_policy_config(name).get("algorithm")) if Path(name, CONFIG).is_file() else ""


def folders_playing(names: Iterable[str], kind: TaskKind) -> list[str]:
    """Return our folders that play these built-in controllers, policies' folders and factories.

    What the user's own code takes from our library is in the stage's record instead.
    """
    known, found = algorithms(), []
    for name in names:
        if name in known:
            found.append(folder_of(known[name].for_task(kind)))
        elif (stored := stored_algorithm(name)) in known:
            found.append(folder_of(known[stored]))
    return found


class LibraryCode:
    """This gives the MD5 of each file that a stage runs, and reads each file only once.

    A file of the running package has its path under src/rlyard as its key. Other files are in the
    workspace, which must be the current folder.
    """

    def __init__(self) -> None:
        self._in_folder = functools.cache(_hash_folder)
        self._in_environment = functools.cache(lambda name: hashes_of(files_in(Path("envs", name))))
        self._of_folders = functools.cache(self._gather)
        self._uses: dict[str, set[str]] = {}
        declared: list[Algorithm | TaskKind] = [*algorithms().values(), *task_kinds().values()]
        for each in declared:
            self._uses.setdefault(folder_of(each), set()).update(each.uses)

    def of_stage(
        self, name: str, folders: Iterable[str] = (), side_environments: Iterable[str] = ()
    ) -> dict[str, str]:
        """Return the code of a stage's body, of these folders and of all that they use.

        The locks of the side environments are added to it.
        """
        code = dict(self._of_folders(name, frozenset(folders)))
        for environment in sorted(side_environments):
            code |= self._in_environment(environment)
        return code

    def on_task(self, name: str, kind: TaskKind, folders: Iterable[str] = ()) -> dict[str, str]:
        """Return the code of a stage that plays a task of this kind."""
        return self.of_stage(name, [folder_of(kind), *folders], kind.side_environments)

    def _gather(self, name: str, folders: frozenset[str]) -> dict[str, str]:
        script, ours = Path("stages", f"{name}.py"), template_folder() / "stages" / f"{name}.py"
        pending = {*folders, f"stages/{name}.py", *stage_kinds()[name].uses}
        if script.exists() and script.read_bytes() != ours.read_bytes():
            pending |= {*ALL_BUT_STAGES, "stages/*"}  # An edited entry point may import anything.
        found: set[str] = set()
        while pending:
            found.add(folder := pending.pop())
            pending |= self._uses.get(folder, set()) - found
        hashes = {file: md5 for folder in found for file, md5 in self._in_folder(folder).items()}
        if name != "report":
            hashes = {
                file: md5 for file, md5 in hashes.items() if not _ONLY_FOR_THE_REPORT.search(file)
            }
        return dict(sorted(hashes.items()))


def _hash_folder(folder: str) -> dict[str, str]:
    key = LIBRARY / folder.removesuffix("/*")
    path = file_of(str(key))
    files = filter(Path.is_file, path.iterdir()) if folder.endswith("/*") else files_in(path)
    keys = (str(key / file.relative_to(path)) for file in files)
    return hashes_of(each for each in keys if not _EDITOR_FILE.search(each))


def hashes_of(files: Iterable[Path | str]) -> dict[str, str]:
    """Return each file's MD5, by its key in a stage's `code`."""
    return {key: file_md5(file_of(key)) for key in sorted(map(str, files))}
