"""Turning the notes of a stage's processes into a record, and noticing edits to what they read."""

from __future__ import annotations

import os
import time
from collections.abc import Collection, Iterable
from pathlib import Path

from rlyard.pipeline.loaded.present import PYTHON, Present
from rlyard.pipeline.loaded.record import ALL_DATA, Loaded, PackageMark
from rlyard.pipeline.loaded.relevance import (
    NEVER_INPUTS,
    SELDOM_INPUTS,
    is_input,
    needs_own_code,
    paths_named_in,
    top_name,
    variables_named_in,
)
from rlyard.pipeline.paths import LIBRARY, file_of
from rlyard.system.file_notes import Kind, Note, add_note
from rlyard.system.files import FileState, file_state, is_behind_link, read_whole_lines
from rlyard.system.variables import variable_hash

USER_FOLDERS = ("inputs", "controllers")
_OUR_CODE = (f"{LIBRARY}/", "stages/")


class Recorder:
    """This builds a record from a file of notes. Files under `covered` paths are left to DVC."""

    def __init__(self, notes: Path, root: Path, covered: Collection[str] = ()) -> None:
        self._notes, self._started_ns = notes, 0
        self.position = 0  # The bytes of notes that have been taken.
        self._present, self._covered = Present(root), {os.path.normpath(each) for each in covered}
        self._packages, self._modules = {PYTHON}, dict[str, list[str]]()
        self._first: dict[str, Note] = {}  # The first use of each file and folder.
        self._states: dict[str, FileState | None] = {}  # The state that each file last had.
        self._hashes: dict[str, str | None] = {}  # Of each file and folder, at its first use.
        self._written, self._changed, self._doubted = set[str](), set[str](), set[str]()
        self._written_folders: set[str] = set()  # All that hold a written file, at any depth.
        self._named_by_folder: dict[str, str] = {}  # The folder that a text named, by file.
        self._variables: set[str] = set()  # The environment variables that the user's code names.
        self.has_news = False  # True if notes have come since the last `record`.
        self._waiting: list[Note] = []  # These count only once code of the user's has run.

    def versions(self) -> dict[str, str]:
        """Return the version of each package that has been loaded, without hashing anything."""
        notes = [Note.of_line(line) for line in read_whole_lines(self._notes)]
        packages = self._present.packages
        found = {packages.owner_of(each.name) for each in notes if each.kind == "read"}
        found |= {packages.named(each.name) for each in notes if each.kind == "package"}
        versions = {each.name: each.version for each in found if each and each.name != "rlyard"}
        return dict(sorted(versions.items()))

    def _take_new_notes(self) -> None:
        lines = read_whole_lines(self._notes, self.position)
        self.position += sum(map(len, lines))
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
        found = [key for own in by_kind.values() for key, content in own.items() if content]
        is_outside = any(Path(key).is_absolute() for key in found)
        return Loaded(
            revision=revision,
            packages={name: mark for name, mark in marks.items() if mark},
            modules=self._modules,
            files=by_kind["read"],
            named_files=by_kind["named"],
            folders={key: str(names) for key, names in by_kind["listed"].items()},
            variables={name: variable_hash(name) for name in self._variables},
            place=self._present.place if is_outside else "",
        )

    def completed(self, stored: Loaded, position: int) -> Loaded | None:
        """Return a record that was stored at this position, with what the later notes add.

        Return None if those tell of a file that has been edited since. Also do so if they bring in
        a module or a variable, since a note doesn't say what these were at the time.
        """
        notes = map(Note.of_line, read_whole_lines(self._notes, position))
        if not (late := {self._present.key_of(note.name) for note in notes}):
            return stored
        whole = self.record()
        files = {key: whole.files[key] for key in (late & whole.files.keys()) - stored.files.keys()}
        if (
            self._changed & files.keys()
            or whole.modules.keys() - stored.modules.keys()
            or whole.variables.keys() - stored.variables.keys()
        ):
            return None
        added = Loaded(
            packages=whole.packages,
            files=files,
            named_files={key: whole.named_files[key] for key in late & whole.named_files.keys()},
            folders={key: whole.folders[key] for key in late & whole.folders.keys()},
        )
        return added.joined_with(stored)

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
            self._written.add(key := self._present.key_of(note.name))
            if not self._present.is_output(key):
                self._written_folders.update(map(str, Path(key).parents))
        elif any(part in note.name for part in NEVER_INPUTS):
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
        """Count all of the user's data files as inputs, since C code reads without a note."""
        for folder in USER_FOLDERS:
            if folder not in self._covered and (key := folder + ALL_DATA) not in self._doubted:
                self._hashes[key] = self._present.folder_hash(key)
                files = self._present.data_files(folder)
                for file in set(files) - self._hashes.keys():
                    self._hashes[file] = self._present.file_hash(file)
                self._doubted |= {key, *files}

    def _take_file(self, note: Note) -> None:
        key = self._present.key_of(note.name)
        if (first := self._first.get(key)) and (first.kind != "named" or note.kind != "read"):
            self._compare(key, note.state)
        elif not self._modules and needs_own_code(key, note):
            self._waiting.append(note)
        elif is_input(key, note, self._present):
            if not self._is_covered(key):
                self._start_watching(key, note)
            # DVC may watch a module itself, but never what the module leads to.
            if note.kind == "named":
                self._doubt_user_folders()  # A model's file, for example, may include others.
            elif key.endswith(".py") and note.state and not key.startswith(_OUR_CODE):
                self._take_source(Path(note.name))

    def _is_covered(self, key: str) -> bool:
        """Return whether DVC hashes a file. It follows no link to a folder."""
        root, tops = self._present.root, map(str, [key, *Path(key).parents])
        covering = self._covered.intersection(tops)
        return any(not is_behind_link(root / key, root / top) for top in covering)

    def _hash_now(self, key: str) -> str | None:
        is_folder = self._first[key].kind == "listed"
        return self._present.folder_hash(key) if is_folder else self._present.file_hash(key)

    def _start_watching(self, key: str, note: Note) -> None:
        self._first[key], self._states[key] = note, note.state
        self._hashes[key] = self._hash_now(key)
        if file_state(note.name) != note.state:
            self._changed.add(key)  # What was read is no longer there to be hashed.

    def _take_source(self, source: Path) -> None:
        """Follow a module of the user's to what it names, and to where it is found."""
        self._variables |= variables_named_in(source)
        files, folders = paths_named_in(source, self._present)
        self._name_files(files)
        for folder in folders:
            new = set(self._present.data_files(folder)) - self._first.keys()
            self._named_by_folder |= dict.fromkeys(new, folder)
            self._name_files(new)
        self._take_module(top_name(source))  # Another may come to hide it.

    def _name_files(self, paths: Iterable[str]) -> None:
        for path in paths:
            if not path.endswith(SELDOM_INPUTS):
                file = os.path.normpath(self._present.root / path)
                self._take(Note("named", file, file_state(file), by_user=True))

    def _compare(self, key: str, state: FileState | None) -> None:
        """Note whether a file, which has or had this state, differs from what was first read."""
        if state == self._states[key]:
            return
        if self._hash_now(key) != self._hashes[key] or file_state(self._first[key].name) != state:
            self._changed.add(key)
        self._states[key] = state

    def _is_scratch(self, key: str) -> bool:
        """Return True for what the stage's own code writes, which is no input."""
        note, has_changed = self._first[key], key in self._changed
        if note.kind == "listed":
            is_written = key in self._written_folders and key != "."
            return (has_changed or is_written) and key not in USER_FOLDERS
        is_fresh = note.state is None or note.state.changed_ns >= self._started_ns
        if key in self._written:
            return has_changed or is_fresh
        if note.kind == "named":  # A folder that is written to may hold other stages' logs too.
            return has_changed or self._named_by_folder.get(key) in self._written_folders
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
        for path in map(os.path.abspath, map(file_of, keys)):
            add_note(Note(kind, path, file_state(path), by_user=True))
