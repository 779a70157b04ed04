"""Dividing the files that a run used between git and DVC's cache, and writing a record's tree."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from rlyard.pipeline.dvc.data_files import INPUTS
from rlyard.pipeline.dvc.hashes import folder_listing, md5_of
from rlyard.pipeline.dvc.objects import Objects
from rlyard.pipeline.lock_file import LOCK
from rlyard.pipeline.nightly.git import blobs_in, git, prefix_of
from rlyard.pipeline.nightly.used_files import UsedFiles, is_below, is_secret_file
from rlyard.system.errors import UserError
from rlyard.system.files import file_md5
from rlyard.system.secret_values import hide_secrets

# These two files exist in records only.
MANIFEST, POINTERS = "rlyard-record.json", "rlyard-record.dvc"
_MOST_BYTES_IN_GIT = 1 << 20
_DEFINITION = re.compile(r"(.*/)?(dvc\.(yaml|lock)|params\.yaml|\.(git|dvc)ignore|.*\.dvc)")
_CODE = re.compile(r".*\.(py|md)|(\.dvc|envs|flows|presets|stages)/.*|(.*/)?src/rlyard/.*")
_MAY_HOLD_A_LOGIN = re.compile(r"\.dvc/config|params\.yaml|.*\.dvc")
_SECRET_OPTION = re.compile(
    r"^\s*(?!ask_)\w*(password|passphrase|secret|token|_key|key_id|connection_string)\w*\s*=.*\n?",
    re.MULTILINE,
)


class RecordTree:
    """This stores the files of a record. The workspace must be the current folder.

    A file of `head` that the run didn't use stays only if the commit `published` has it too.
    """

    def __init__(
        self, repo: Any, used: UsedFiles, head: str | None, published: str | None, scratch: Path
    ) -> None:
        self._used, self._objects, self._scratch, self._head = used, Objects(repo), scratch, head
        self._prefix, self._committed = prefix_of(Path()), blobs_in(Path(), head) if head else {}
        self._published = blobs_in(Path(), published) if published else {}
        sources = {k: v for k, v in used.sources.items() if k not in (MANIFEST, POINTERS)}
        # The hash of each source that is stored, whether in git or in the cache.
        self.files = {path: md5 for path, md5 in sources.items() if used.may_be_stored(path)}
        self._left_out = sources.keys() - self.files.keys()
        self._in_git = self._choose_for_git()
        self._cached = {k: v for k, v in self.files.items() if k not in self._in_git}
        for path, md5 in self._cached.items():
            self._objects.add_file(Path(path), md5)

    def write(self, description: Mapping[str, Any]) -> str:
        """Return the git tree of the record, whose manifest starts with `description`."""
        contents = {path: self._content_for_git(path) for path in self._in_git}
        inside = {k: v for k, v in self._cached.items() if self._used.is_in_repository(k)}
        manifest = {
            **description,
            "stored": self._used.outputs | {path: {"md5": md5} for path, md5 in inside.items()},
            "outside": {
                os.path.normpath(Path.cwd() / path): {"md5": md5}
                for path, md5 in self._cached.items()
                if path not in inside
            },
            "left_out": sorted(self._left_out),
            "linked_folders": self._used.linked_folders(),
            # Whether the record has each file.
            "read_outside": {p: os.path.relpath(p) in self.files for p in self._used.read_outside},
        }
        contents[MANIFEST] = self._scratch_file(json.dumps(manifest, indent=1, sort_keys=True))
        pointers = [
            {"path": path, "hash": "md5", "md5": md5}
            for path, md5 in inside.items()
            if not (path.startswith("..") or is_below(path, self._used.uncached_outputs))
        ]
        if pointers:  # With these, DVC's own commands work on the record too.
            contents[POINTERS] = self._scratch_file(json.dumps({"outs": pointers}, indent=1))
        return self._write_tree(contents)

    def _from_top(self, path: str) -> str:
        return os.path.normpath(self._prefix + path)

    def _file(self, path: str) -> Path:
        """Return a file with the content that the run used. An input may have grown since."""
        md5 = self.files[path]
        return self._objects.path(md5) if self._objects.has(md5) else Path(path).absolute()

    def _choose_for_git(self) -> set[str]:
        """Return small code, small files that git tracks, and large ones that it already has."""
        chosen, large = set[str](), dict[str, Path]()
        filters = _filters_of([path for path in self.files if self._used.is_in_repository(path)])
        self._filtered = {path for path, name in filters.items() if name}
        for path in (path for path, name in filters.items() if name != "lfs"):
            is_tracked = self._from_top(path) in self._committed
            if self._used.is_ignored(path):
                continue
            if _DEFINITION.fullmatch(path) or path in self._used.variable_files:
                chosen.add(path)
            elif self._file(path).stat().st_size > _MOST_BYTES_IN_GIT:
                large |= {path: self._file(path)} if is_tracked else {}
            elif is_tracked or _CODE.fullmatch(path) or is_below(path, self._used.uncached_outputs):
                chosen.add(path)
        blobs = _hash_objects(large)
        return chosen | {p for p in large if blobs[p] == self._committed[self._from_top(p)]}

    def _scratch_file(self, text: str) -> Path:
        content = text.encode(errors="surrogateescape")
        (file := self._scratch / md5_of(content)).write_bytes(content)
        return file

    def _content_for_git(self, path: str) -> Path:
        if file_md5(self._file(path)) != self.files[path]:
            raise UserError(f"{path} changed before it could be stored. Run it again.")
        if not (path == LOCK or _MAY_HOLD_A_LOGIN.fullmatch(path)):
            return self._file(path)
        text = self._file(path).read_bytes().decode(errors="surrogateescape")
        if path == LOCK:  # A restored folder lacks what is left out, and so has another hash.
            for md5, files in self._used.folders_without(self._left_out):
                text = text.replace(md5, f"{md5_of(folder_listing(files))}.dir")
            return self._scratch_file(text)
        if path == ".dvc/config":  # `dvc remote modify` writes there unless it is given --local.
            text = _SECRET_OPTION.sub("", text)
        return self._scratch_file(hide_secrets(text))

    def _write_tree(self, contents: Mapping[str, Path]) -> str:
        blobs = _hash_objects({k: v for k, v in contents.items() if k not in self._filtered}, "-w")
        for path in self._filtered & contents.keys():  # A filter may be what encrypts it.
            blobs[path] = git(Path(), "hash-object", "-w", f"--path={path}", str(contents[path]))
        zeros = "0" * len(blobs[MANIFEST])
        rows = [f"0 {zeros}\t{path}" for path in self._to_remove()]
        for path, blob in blobs.items():
            mode = "100755" if os.access(path, os.X_OK) else "100644"
            rows.append(f"{mode} {blob}\t{self._from_top(path)}")
        top = Path(git(Path(), "rev-parse", "--show-toplevel"))
        index = {"GIT_INDEX_FILE": str(self._scratch / "index")}
        git(top, "read-tree", self._head or "--empty", variables=index)
        listed = "".join(f"{row}\0" for row in rows)
        git(top, "update-index", "-z", "--index-info", stdin=listed, variables=index)
        return git(top, "write-tree", variables=index)

    def _to_remove(self) -> list[str]:
        """Return the files of HEAD that are gone, left out, private, or replaced from the cache."""
        cached = {self._from_top(path) for path in (*self._cached, *self._used.outputs)}
        above = {str(folder) for path in cached for folder in Path(path).parents}
        absent = {self._from_top(path) for path in (*self._left_out, POINTERS)}
        removed = []
        for path, blob in self._committed.items():
            own = os.path.relpath(path, self._prefix or ".")
            is_gone = not own.startswith("..") and not os.path.lexists(own)
            is_late = is_below(own, {INPUTS}) and own not in self.files
            is_private = own not in self.files and (
                self._published.get(path) != blob or is_secret_file(path)
            )
            is_replaced = path in above or is_below(path, cached)
            if is_gone or is_late or is_private or is_replaced or path in absent:
                removed.append(path)
        return removed


def _filters_of(paths: list[str]) -> dict[str, str]:
    """Return the name of each file's filter in .gitattributes, or nothing if it has none."""
    listed = "".join(f"{path}\0" for path in paths)
    values = git(Path(), "check-attr", "-z", "--stdin", "filter", stdin=listed).split("\0")[2::3]
    names = ("" if value in ("unspecified", "unset") else value for value in values)
    return dict(zip(paths, names, strict=True))


def _hash_objects(files: Mapping[str, Path], *options: str) -> dict[str, str]:
    """Return each file's git object. Line ends stay as they are, since DVC hashes every byte."""
    quoted = (json.dumps(str(file), ensure_ascii=False) for file in files.values())
    arguments = ("hash-object", *options, "--no-filters", "--stdin-paths")
    blobs = git(Path(), *arguments, stdin="".join(f"{each}\n" for each in quoted))
    return dict(zip(files, blobs.split(), strict=True))
