"""Reading and writing dvc.lock one entry at a time, in DVC's own layout.

DVC parses and rewrites the whole file after each stage, which takes seconds in a large study. Here
the entries of rlyard's own stages are read by a pattern, and any other is left to DVC's parser.
"""

from __future__ import annotations

import contextlib
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from rlyard.system.files import file_state, rewrite_bytes

LOCK = "dvc.lock"
Entry = Mapping[str, Any]  # A stage's result, in dvc.lock or in the run cache.
_HEADER = "schema: '2.0'\nstages:\n"
_ENTRY_START = re.compile(r"^(?=  \S)", re.MULTILINE)
_NAME = re.compile(r"  ([A-Za-z][\w.@-]*):\n", re.ASCII)
_ITEM = re.compile(
    r"- path: (?:\n +)?([A-Za-z][\w./-]*)\n  hash: md5\n  md5: ([0-9a-f]{32}(?:\.dir)?)\n"
    r"  size: (\d+)\n(?:  nfiles: (\d+)\n)?",
    re.ASCII,
)
_PLAIN_ENTRY = re.compile(
    r"cmd: (?P<cmd>python [\w./ -]+(?:\n  [\w./-][\w./ -]*)*)\n"
    rf"deps:\n(?P<deps>(?:{_ITEM.pattern})+)outs:\n(?P<outs>(?:{_ITEM.pattern})+)",
    re.ASCII,
)


def parse_plain_entry(text: str) -> Entry | None:
    """Return the entry in this text, or None if it has anything but a command and local paths."""
    if not (match := _PLAIN_ENTRY.fullmatch(text)):
        return None
    entry: dict[str, Any] = {"cmd": re.sub(r" *\n +", " ", match["cmd"]).rstrip()}
    for key in ("deps", "outs"):
        entry[key] = [
            {"path": path, "hash": "md5", "md5": md5, "size": int(size)}
            | ({"nfiles": int(files)} if files else {})
            for path, md5, size, files in _ITEM.findall(match[key])
        ]
    return entry


def hashes_in(entry: Entry, key: str) -> dict[str, str]:
    """Return the MD5 of each of an entry's "deps" or "outs", by its path."""
    return {each["path"]: each["md5"] for each in entry.get(key, ()) if "md5" in each}


class LockFile:
    """This reads and writes the dvc.lock in the folder `root`. Hold DVC's lock while using it.

    Reading a damaged file raises one of DVC's exceptions.
    """

    def __init__(self, root: Path) -> None:
        self._path = root.absolute() / LOCK
        self._read()

    def refresh(self) -> None:
        """Read the file again if another program has written it."""
        if file_state(self._path) != self._state:
            self._read()

    def update(self, changes: Mapping[str, Entry | None]) -> None:
        """Write these stages' entries in one atomic step. None removes an entry."""
        from dvc.utils.serialize import dumps_yaml

        for name, entry in changes.items():
            self._texts.pop(name, None)
            if entry is None:
                self.entries.pop(name, None)
            else:
                self.entries[name] = entry
        for name in self.entries.keys() - self._texts.keys():
            text = dumps_yaml({"stages": {name: self.entries[name]}})
            self._texts[name] = text.removeprefix("stages:\n")
        head = _HEADER if self.entries else _HEADER.replace("stages:", "stages: {}")
        tail = dumps_yaml(self._other_blocks) if self._other_blocks else ""
        self._state = None  # If the writing fails, the file no longer matches `entries`.
        body = "".join(self._texts[name] for name in self.entries)
        rewrite_bytes(self._path, (head + body + tail).encode())
        self._state = file_state(self._path)

    def _read(self) -> None:
        from dvc.exceptions import DvcException

        self._state = file_state(self._path)
        self.entries: dict[str, Entry] = {}
        self._texts: dict[str, str] = {}  # Each entry as the file has it.
        self._other_blocks: dict[str, Any] = {}
        if not self._state:
            return
        text = self._path.read_text(encoding="utf-8", errors="replace")
        if text.startswith(_HEADER) and not re.search(r"^\S", text[len(_HEADER) :], re.MULTILINE):
            with contextlib.suppress(DvcException, ValueError):
                self._read_by_entry(text.removeprefix(_HEADER))
                return
        self._other_blocks = _parse_with_dvc(text)
        self.entries, self._texts = self._other_blocks.pop("stages", {}), {}
        self._other_blocks.pop("schema")

    def _read_by_entry(self, text: str) -> None:
        for part in filter(None, _ENTRY_START.split(text)):
            name, entry = _NAME.match(part), None
            if name:
                entry = parse_plain_entry(part[name.end() - 1 :].replace("\n    ", "\n")[1:])
            found = (
                {name[1]: entry} if name and entry else _parse_with_dvc(_HEADER + part)["stages"]
            )
            (key,) = found
            self.entries[key], self._texts[key] = found[key], part.rstrip("\n") + "\n"
        if not self.entries:
            raise ValueError("The file is cut off after its header.")


def _parse_with_dvc(text: str) -> dict[str, Any]:
    from dvc.dvcfile import Lockfile
    from dvc.utils.serialize import parse_yaml

    return dict(Lockfile.validate(parse_yaml(text, LOCK), LOCK))
