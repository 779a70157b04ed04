"""Turning the notes of a stage's processes into a record, and noticing edits to what they read."""

from __future__ import annotations

import ast
import contextlib
import itertools
import os
import time
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from rlyard.pipeline.loaded.present import OUTPUTS, PYTHON, TOOL_STATE, Present
from rlyard.pipeline.loaded.record import ALL_DATA, Loaded, PackageMark
from rlyard.pipeline.paths import LIBRARY
from rlyard.system.file_notes import STANDARD_LIBRARY, Kind, Note, add_note
from rlyard.system.files import FileState, file_state
from rlyard.system.installed import IMPORT_PATH
from rlyard.system.locations import cache_folder

USER_FOLDERS = ("inputs", "controllers")
_SYSTEM = ("/etc/", "/run/", "/lib/", "/usr/lib/", "/usr/lib64/", "/usr/share/", STANDARD_LIBRARY)
_NEVER_INPUTS = ("/__pycache__", ".dist-info", ".egg-info", "/_virtualenv.py")
_READ_BY_STAGES = ("params.yaml", "dvc.yaml", ".dvcignore", ".gitignore", "envs", *OUTPUTS)
# These parts of the library can't change a result.
_ORCHESTRATION = tuple(f"{LIBRARY}/{folder}/" for folder in ("cli", "pipeline", "tracking"))
_SELDOM_INPUTS = (".log", ".md", ".jsonl", ".png", ".gif", ".mp4")


class Recorder:
    """Follows one file of notes. Files at or below the `covered` paths are left to DVC."""

    def __init__(self, notes: Path, root: Path, covered: Collection[str] = ()) -> None:
        self._notes, self._position, self._started_ns = notes, 0, 0
        self._present, self._covered = Present(root), {os.path.normpath(each) for each in covered}
        self._caches = (f"{cache_folder()}{os.sep}", f"{Path.home()}/.cache/")
        self._packages, self._modules = {PYTHON}, dict[str, list[str]]()
        self._first: dict[str, Note] = {}  # The first use of each file and folder.
        self._states: dict[str, FileState | None] = {}  # The state that each file last had.
        self._hashes: dict[str, str | None] = {}  # Of each file and folder, at its first use.
        self._written, self._changed, self._doubted = set[str](), set[str](), set[str]()
        self.has_news = False  # True if notes have come since the last `record`.
        self._waiting: list[Note] = []  # These count only once code of the user's has run.

    def versions(self) -> dict[str, str]:
        """Return the version of each package that has been loaded, without hashing anything."""
        with self._notes.open("rb") as file:
            notes = [Note.of_line(line) for line in file if line.endswith(b"\n")]
        packages = self._present.packages
        found = {packages.owner_of(each.name) for each in notes if each.kind == "read"}
        found |= {packages.named(each.name) for each in notes if each.kind == "package"}
        return dict(
            sorted((each.name, each.version) for each in found if each and each.name != "rlyard")
        )

    def _take_new_notes(self) -> None:
        with self._notes.open("rb") as file:
            file.seek(self._position)
            lines = [line for line in file if line.endswith(b"\n")]
        self._position += sum(map(len, lines))
        for note in map(Note.of_line, lines):
            self._take(note)
        self.has_news |= bool(lines)

    def edits(self) -> list[str]:
        """Return a description of each file that has been edited since it was first read."""
        self._take_new_notes()
        for key, note in self._first.items():
            if note.kind == "read":
                self._compare(key, file_state(note.name))
        self._take_new_notes()  # The note that the stage wrote a file comes before the writing.
        changed = [key for key in sorted(self._changed) if self._first[key].kind == "read"]
        return [f"{key} was edited" for key in changed if not self._is_scratch(key)]

    def record(self, revision: int = 0) -> Loaded:
        """Return all that has been loaded so far, as it was when it was first used."""
        self._take_new_notes()
        self.has_news = False
        by_kind: dict[str, dict[str, str | None]] = {"read": {}, "named": {}, "listed": {}}
        for key, note in self._first.items():
            self._compare(key, file_state(note.name))
            if not self._is_scratch(key):
                by_kind[note.kind][key] = self._hashes[key]
        for key in self._doubted:
            by_kind["listed" if key.endswith(ALL_DATA) else "read"][key] = self._hashes[key]
            by_kind["named"].pop(key, None)
        marks = {name: self._present.package_mark(name) for name in self._packages}
        for name in self._packages_changed_in_use():  # What was loaded is no longer there.
            marks[name] = PackageMark(version="another version")
        is_outside = any(Path(key).is_absolute() for own in by_kind.values() for key in own)
        return Loaded(
            revision=revision,
            packages={name: mark for name, mark in marks.items() if mark},
            modules=self._modules,
            files=by_kind["read"],
            named_files=by_kind["named"],
            folders={key: str(names) for key, names in by_kind["listed"].items()},
            place=self._present.place if is_outside else "",
        )

    def _packages_changed_in_use(self) -> list[str]:
        packages = filter(None, map(self._present.packages.named, self._packages))
        now = time.time_ns()  # A file from the future has a wrong time, and was not just edited.
        return [each.name for each in packages if self._started_ns < each.changed_ns <= now]

    def _take(self, note: Note) -> None:
        if note.kind == "start":
            self._started_ns = note.state.changed_ns if note.state else 0
        elif note.kind == "package":
            self._packages.add(note.name)
        elif note.kind == "module":
            self._take_module(note.name)
        elif note.kind == "ran":  # It may be a Python script, which imports others.
            root = self._present.root
            code = [root.glob("*.py"), *((root / each).rglob("*.py") for each in USER_FOLDERS)]
            self._name_files(str(file) for files in code for file in files)
        elif note.kind == "wrote":
            self._written.add(self._present.key_of(note.name))
        elif any(part in note.name for part in _NEVER_INPUTS):
            pass
        elif (owner := self._present.packages.owner_of(note.name)) and owner.name != "rlyard":
            self._packages.add(owner.name)
        else:
            self._take_file(note)

    def _take_module(self, top: str) -> None:
        if top in self._modules:
            return
        self._modules[top] = self._present.module_places(top)
        waiting, self._waiting = self._waiting, []
        for note in waiting:
            self._take_file(note)
        self._doubt_user_folders()
        for place in self._modules[top]:
            if (self._present.root / place).is_dir():  # It is a package, which may hold data.
                self._name_files(self._present.data_files(place))

    def _doubt_user_folders(self) -> None:
        """Count every data file of the user's, as C code and other programs read without a note."""
        for folder in USER_FOLDERS:
            if folder not in self._covered and (key := folder + ALL_DATA) not in self._doubted:
                self._hashes[key] = self._present.folder_hash(key)
                files = self._present.data_files(folder)
                self._hashes = {
                    file: self._present.file_hash(file) for file in files
                } | self._hashes
                self._doubted |= {key, *files}

    def _take_file(self, note: Note) -> None:
        key = self._present.key_of(note.name)
        if (first := self._first.get(key)) and (first.kind != "named" or note.kind != "read"):
            self._compare(key, note.state)
        elif not self._modules and self._needs_own_code(key, note):
            self._waiting.append(note)
        elif self._is_input(key, note):
            self._start_watching(key, note)

    def _needs_own_code(self, key: str, note: Note) -> bool:
        """Return True for our library's files, and for loose files beside installed packages."""
        return key.startswith(f"{LIBRARY}/") or str(Path(note.name).parent) in IMPORT_PATH

    def _is_input(self, key: str, note: Note) -> bool:
        path = Path(key)
        if not self._covered.isdisjoint(map(str, [path, *path.parents])):
            return False
        if key.startswith(f"{LIBRARY}/"):
            return not key.startswith(_ORCHESTRATION) and note.kind == "read"
        if note.kind != "listed" and Path(note.name).exists() and not Path(note.name).is_file():
            return False
        if note.state is None and (note.kind == "named" or not note.by_user):
            return False
        is_code = path.suffix in (".py", ".so") and note.state is not None
        if path.is_absolute():
            is_noise = key.startswith((*_SYSTEM, *self._caches)) and "site-packages" not in key
            is_side_environment = key.startswith(self._caches[0])
            return (note.by_user or is_code) and not (is_noise or is_side_environment)
        top = path.parts[0] if path.parts else ""
        if top in TOOL_STATE or (top in _READ_BY_STAGES and not (note.by_user or is_code)):
            return False
        if note.kind == "named" and top in OUTPUTS:
            return False
        return is_code or not self._present.is_ignored(key)

    def _start_watching(self, key: str, note: Note) -> None:
        self._first[key], self._states[key] = note, note.state
        present = self._present
        self._hashes[key] = (present.folder_hash if note.kind == "listed" else present.file_hash)(
            key
        )
        if file_state(note.name) != note.state:
            self._changed.add(key)  # What was read is no longer there to be hashed.
        if note.kind == "named":
            self._doubt_user_folders()  # A model's file, for example, may include others.
        elif key.endswith(".py") and note.state and not key.startswith(f"{LIBRARY}/"):
            self._name_files(_files_named_in(Path(note.name), present.root))
            self._take_module(_top_name(Path(note.name)))  # Another may come to hide it.

    def _name_files(self, paths: Iterable[str]) -> None:
        for path in paths:
            if not path.endswith(_SELDOM_INPUTS):
                file = os.path.normpath(self._present.root / path)
                self._take(Note("named", file, file_state(file), by_user=True))

    def _compare(self, key: str, state: FileState | None) -> None:
        """Note whether a file, which has or had this state, differs from what was first read."""
        if state == self._states[key]:
            return
        is_folder = self._first[key].kind == "listed"
        content = (self._present.folder_hash if is_folder else self._present.file_hash)(key)
        if content != self._hashes[key] or file_state(self._first[key].name) != state:
            self._changed.add(key)
        self._states[key] = state

    def _is_scratch(self, key: str) -> bool:
        """Return True for what the stage's own code writes, which is no input."""
        note, has_changed = self._first[key], key in self._changed
        if note.kind == "listed":
            is_written = any(str(Path(each).parent) == key for each in self._written)
            return (has_changed or is_written) and key not in USER_FOLDERS
        is_fresh = note.state is None or note.state.changed_ns >= self._started_ns
        if key in self._written:
            return has_changed or is_fresh
        if note.kind == "named":
            return has_changed
        # Another program that the stage started may have made it.
        is_kept_by_user = key.endswith(".py") or Path(key).parts[0] in USER_FOLDERS
        return has_changed and is_fresh and not is_kept_by_user


def note_all_in(record: Loaded) -> None:
    """Note all that a record names, for work that this stage takes over from another process."""
    for name in record.packages:
        add_note(Note("package", name))
    for top in record.modules:
        add_note(Note("module", top))
    paths: dict[Kind, Iterable[str]] = {"read": record.files, "named": record.named_files}
    paths["listed"] = [key for key in record.folders if not key.endswith(ALL_DATA)]
    for kind, keys in paths.items():
        for path in map(os.path.abspath, keys):
            add_note(Note(kind, path, file_state(path), by_user=True))


def _top_name(source: Path) -> str:
    """Return the name of the module, or of the outermost package that it belongs to."""
    packages = itertools.takewhile(lambda each: (each / "__init__.py").exists(), source.parents)
    return [source.stem, *(package.name for package in packages)][-1]


def _files_named_in(source: Path, root: Path) -> Iterator[str]:
    """Yield the files that the texts in a module name, from the workspace or from its folder."""
    with contextlib.suppress(OSError, SyntaxError, ValueError):
        nodes = ast.walk(ast.parse(source.read_bytes()))
        values = (node.value for node in nodes if isinstance(node, ast.Constant))
        texts = {value for value in values if isinstance(value, str) and {".", "/"} & set(value)}
        for text in texts:
            paths = {os.path.join(folder, text) for folder in (root, source.parent)}  # noqa: PTH118
            yield from (path for path in paths if os.path.isfile(path))  # noqa: PTH113
