"""Noting which files a process really opens, so that a result can be tied to them.

Each process of a stage appends its notes to one file, which `pipeline/loaded/` reads. This module
uses only the standard library, since it runs in side environments too.
"""

from __future__ import annotations

import contextlib
import importlib.util
import itertools
import json
import os
import site
import sys
import sysconfig
import tempfile
import threading
from collections.abc import Iterator, Mapping
from pathlib import Path
from types import FrameType
from typing import Any, Literal, NamedTuple

from rlyard.system.files import FileState, file_state
from rlyard.system.variables import remember_given_variables

NOTES = "RLYARD_FILE_NOTES"  # Names the file of notes, for the processes that a stage starts.
_READ_AT_SET_UP = ("/etc/", *(os.path.expanduser(f"~/{name}/") for name in (".cache", ".config")))  # noqa: PTH111
# Of a folder with more files than this, only those that Python opens are noted.
_MOST_NAMED = 10_000
STANDARD_LIBRARY = sysconfig.get_path("stdlib") + os.sep
_NEVER_DATA = ("/proc/", "/sys/", "/dev/")
_LIBRARY = Path(__file__).parents[1]
_NOT_THE_USERS = (
    *("<", STANDARD_LIBRARY, f"{_LIBRARY}{os.sep}", f"{_LIBRARY.resolve()}{os.sep}"),
    *(folder + os.sep for folder in (*site.getsitepackages(), site.getusersitepackages())),
)

Kind = Literal["start", "read", "wrote", "listed", "named", "ran", "module", "package"]


class Note(NamedTuple):
    """A note records one use of a file, a folder, a user's module or an installed package.

    A file is `named` if it was handed to code whose reading Python can't see, such as a C library.
    `ran` says that the user's code started another program.
    """

    kind: Kind
    name: str
    state: FileState | None = None  # The file's or folder's, at that moment.
    by_user: bool = False  # True if the user's code asked for it, directly or through a library.

    @classmethod
    def of_line(cls, line: bytes) -> Note:
        kind, name, state, by_user = json.loads(line)
        return cls(kind, name, state and FileState(*state), by_user)


class _NoteTaker:
    def __init__(self, file: str) -> None:
        self._descriptor = os.open(file, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
        self._written: set[Note] = set()
        self.own_modules: set[str] = set()  # The top-level names that params.yaml led to.
        self.texts: set[str] = set()  # The settings whose files have been noted.

    def write(self, note: Note) -> None:
        if note not in self._written:
            self._written.add(note)
            os.write(self._descriptor, f"{json.dumps(note)}\n".encode())

    def note_path(self, kind: Kind, given: Any, by_user: bool) -> None:
        path = os.path.abspath(os.fsdecode(given))  # noqa: PTH100 - it drops `..`
        if path.endswith(".pyc") and kind == "read":
            with contextlib.suppress(ValueError):  # It is not in __pycache__, and has no source.
                path = importlib.util.source_from_cache(path)
        if not path.startswith(_NEVER_DATA):
            self.write(Note(kind, path, None if kind == "wrote" else file_state(path), by_user))

    def note_modules(self, modules: Mapping[str, Any]) -> None:
        for module in list(modules.values()):
            if isinstance(file := getattr(module, "__dict__", {}).get("__file__"), str):
                self.note_path("read", file, by_user=False)

    def on_event(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event not in _EVENTS or getattr(_thread, "is_paused", False):
            return
        kind, place = _EVENTS[event]
        if event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR):
            kind = "wrote"
        path = "." if kind == "listed" and arguments[place] is None else arguments[place]
        if not isinstance(path, str | bytes | os.PathLike):
            return
        caller = sys._getframe().f_back
        with unnoted(), contextlib.suppress(OSError, ValueError):  # The call reports a bad path.
            is_set_up = kind in ("listed", "ran") or os.fsdecode(path).startswith(_READ_AT_SET_UP)
            by_user = self._is_asked_for_by_user(caller, unless_importing=is_set_up)
            if by_user and kind == "ran":
                self.write(Note(kind, ""))  # The command itself may hold a secret.
            elif by_user or kind in ("read", "wrote"):
                self.note_path(kind, path, by_user)
            if event == "subprocess.Popen" and by_user:
                for argument in filter(os.path.isfile, _texts_in(arguments[1])):
                    self.note_path("named", argument, by_user)
            if event == "open" and arguments[2] & os.O_RDWR:
                self.note_path("read", path, by_user)

    def _is_asked_for_by_user(self, frame: FrameType | None, unless_importing: bool) -> bool:
        while frame and self.own_modules:
            module = str(frame.f_globals.get("__name__"))
            top = module.partition(".")[0]
            if unless_importing and top in ("importlib", "_frozen_importlib_external"):
                return False  # Python is looking for a module, or a package is setting itself up.
            is_ours = module == "__main__" or frame.f_code.co_filename.startswith(_NOT_THE_USERS)
            if top in self.own_modules or not is_ours:
                return True
            frame = frame.f_back
        return False


# By audit event: what it does to a path, and which of its arguments is that path.
_EVENTS: dict[str, tuple[Kind, int]] = {
    "open": ("read", 0),
    "import": ("read", 1),  # It has a path only for a compiled extension.
    "os.listdir": ("listed", 0),
    "os.scandir": ("listed", 0),
    "os.rename": ("wrote", 1),
    "sqlite3.connect": ("named", 0),
    "ctypes.dlopen": ("named", 0),
    "subprocess.Popen": ("ran", 0),
    "os.system": ("ran", 0),
}
_taker: _NoteTaker | None = None
_thread = threading.local()


def begin_notes(file: Path) -> Path:
    """Make a new file of notes, whose first line holds the time by the file system's clock."""
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(b"")
    file.write_text(f"{json.dumps(Note('start', '', file_state(file)))}\n", encoding="utf-8")
    return file.absolute()


def start_noting(file: Path, modules: Mapping[str, Any]) -> None:
    """Note these modules, and from now on all that this process and its Python children open."""
    global _taker
    remember_given_variables()
    os.environ[NOTES] = str(file.absolute())
    _taker = _NoteTaker(os.environ[NOTES])
    _taker.note_modules(modules)
    sys.addaudithook(_taker.on_event)


@contextlib.contextmanager
def unnoted() -> Iterator[None]:
    """Leave out what this thread opens, such as files that it only hashes."""
    was_paused, _thread.is_paused = getattr(_thread, "is_paused", False), True
    try:
        yield
    finally:
        _thread.is_paused = was_paused


def note_own_module(name: str) -> None:
    """Note that a module of the user's is about to be imported, if a stage is being noted."""
    if _taker is None and NOTES in os.environ and Path(os.environ[NOTES]).exists():
        start_noting(Path(os.environ[NOTES]), {})
    top = name.partition(".")[0]
    if _taker and top not in _taker.own_modules:
        if not _taker.own_modules:
            _taker.note_modules(sys.modules)  # The user's code may use any that is already loaded.
        if top != "rlyard":
            _taker.own_modules.add(top)
            _taker.write(Note("module", top))


def note_named_files(settings: Any) -> None:
    """Note the files and small folders that any text within these settings names."""
    if _taker is None:
        return
    for text in set(_texts_in(settings)) - _taker.texts:
        _taker.texts.add(text)
        with unnoted():
            for file in _files_named(os.path.expanduser(text)):  # noqa: PTH111 - it never raises
                _taker.note_path("named", file, by_user=True)


def _files_named(text: str) -> list[str]:
    # A bare word that is also a folder's name, such as "data", seldom means that folder.
    if os.sep not in text or not os.path.isdir(text):  # noqa: PTH112 - it never raises
        return [text] if os.path.isfile(text) else []  # noqa: PTH113
    if Path(text).resolve() in (Path.cwd(), *Path.cwd().parents, Path(tempfile.gettempdir())):
        return []
    found = (f"{folder}/{name}" for folder, _, names in os.walk(text) for name in names)
    files = list(itertools.islice(found, _MOST_NAMED + 1))
    return files if len(files) <= _MOST_NAMED else []


def add_note(note: Note) -> None:
    """Add a note for work that was done elsewhere, if a stage is being noted."""
    if _taker:
        _taker.write(note)


def _texts_in(value: Any) -> Iterator[str]:
    if isinstance(value, str | os.PathLike):
        yield os.fspath(value)
    elif isinstance(value, Mapping | list | tuple):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _texts_in(item)
