"""Finding the files that a run used, and which of them may be stored.

Paths are relative to the workspace, which must be the current folder.
"""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

from rlyard.pipeline.dvc.data_files import INPUTS
from rlyard.pipeline.dvc.definitions import CONFIGURE, StageGraph
from rlyard.pipeline.dvc.hashes import PathHashes
from rlyard.pipeline.dvc.input_links import LINKED, named_controllers, named_inputs
from rlyard.pipeline.dvc.objects import Objects
from rlyard.pipeline.loaded.record import Loaded
from rlyard.pipeline.loaded.revisions import KnownResults
from rlyard.pipeline.lock_file import LOCK, LockFile, hashes_in
from rlyard.pipeline.nightly.git import git
from rlyard.pipeline.nightly.installation import is_checkout, package_files
from rlyard.pipeline.params.file import read_params
from rlyard.pipeline.workspace import TEMPLATE
from rlyard.system.errors import UserError
from rlyard.system.files import is_behind_link
from rlyard.system.locations import PACKAGE

_DATA_FOLDERS = (INPUTS, "controllers", "data")
_SECRET_FILE = re.compile(
    r"\.env([.-].*)?|.*\.(env|pem|key|p12|pfx)|id_(rsa|ecdsa|ed25519).*|config\.local"
    r"|\.(envrc|netrc|pgpass|pypirc)"
)
_SUSPECT_NAME = re.compile(
    r"(.*[._-])?(secret|credential|passw(or)?d|token|api[_-]?key|service[_-]?account)s?([._-].*)?"
)


def is_below(path: str, others: Collection[str]) -> bool:
    """Return whether a path is one of the others, or lies in one of them."""
    return path in others or any(str(folder) in others for folder in Path(path).parents)


def is_secret_file(path: str) -> bool:
    return bool(_SECRET_FILE.fullmatch(Path(path).name.lower()))


def _is_link(path: str) -> bool:
    return LINKED in Path(path).parts  # Each run makes these again.


class UsedFiles:
    """This describes the sources and outputs of the results in an open repository's dvc.lock."""

    def __init__(self, repo: Any) -> None:
        self._repo, self._hashes, self._objects = repo, PathHashes(repo), Objects(repo)
        self._lock, graph = LockFile(Path()), StageGraph(repo)
        self.stages, self.variable_files = graph.stages, graph.variable_files
        self._top = git(Path(), "rev-parse", "--show-toplevel")

    def keep_inputs(self) -> None:
        """Copy inputs/ into the cache, so that a run can be recorded after more rows arrive."""
        if (folder := self._hashes.of(INPUTS)) and folder.files is not None:
            self._objects.add_listing(folder.files)
            for path, md5 in self._inputs(folder.md5).items():
                if self.may_be_stored(path):
                    self._objects.add_file(Path(path), md5)

    @cached_property
    def outputs(self) -> dict[str, dict[str, Any]]:
        """Return the hash of each output in DVC's cache, with what DVC says of its remote."""
        found: dict[str, dict[str, Any]] = {}
        for name, stage in self.stages.items():
            entry = self._lock.entries.get(name)
            if stage.is_plain:
                hashes = hashes_in(entry or {}, "outs")
                found |= {path: {"md5": hashes[path]} for path in stage.outs if path in hashes}
                continue
            for out in stage.build(self._repo, entry).outs:
                if out.use_cache and out.hash_info and out.hash_name == "md5":
                    own = {"md5": out.hash_info.value}
                    own |= {"remote": out.remote} if out.remote else {}
                    own |= {} if out.can_push else {"push": False}
                    found[os.path.relpath(out.fs_path)] = own
        return found

    @cached_property
    def uncached_outputs(self) -> set[str]:
        """Return the outputs that DVC leaves to git, such as metrics with `cache: false`."""
        stages = (stage for stage in self.stages.values() if not stage.is_plain)
        return {path for stage in stages for path in stage.outs} - self.outputs.keys()

    @cached_property
    def sources(self) -> dict[str, str]:
        """Return the hash of each file that the run used, apart from those of `outputs`."""
        found: dict[str, str] = {}
        # These have the hashes of dvc.lock, whatever has become of them since.
        locked = {INPUTS, *self._data, *self.outputs}
        for path in {*self._declared, *self._named, *self._loaded, *self._definitions()}:
            if not (is_below(path, locked) and self._is_hashed_by_dvc(path)):
                found |= self._files_at(path)
        for path in self.uncached_outputs:
            found |= {} if is_below(path, locked) else self._files_at(path)
        found |= self._inputs_as_used()
        return {
            path: md5
            for path, md5 in sorted(found.items())
            if not (_is_link(path) or is_below(path, self.outputs))
        }

    def may_be_stored(self, path: str) -> bool:
        """Return False for what may be a secret: by its name, or because git ignores it.

        Data is often ignored too, so an ignored file is stored if it is known to be an input.
        """
        name = Path(path).name.lower()
        is_meant = path in self._data or path in self._tracked or name.endswith(".dvc")
        if is_secret_file(path) or (_SUSPECT_NAME.fullmatch(name) and not is_meant):
            return False
        if not self.is_ignored(path):
            return True
        is_read_as_data = path in self._loaded and is_below(path, _DATA_FOLDERS)
        is_input = is_read_as_data or path in self._named or path in self._declared
        return is_input and not name.endswith(".py")

    def is_ignored(self, path: str) -> bool:
        return not is_below(path, self._seen_by_git)

    def is_in_repository(self, path: str) -> bool:
        return Path(os.path.normpath(Path.cwd() / path)).is_relative_to(self._top)

    def folders_without(self, left_out: Collection[str]) -> Iterator[tuple[str, dict[str, str]]]:
        """Yield the hash of each dependency that has any of these files, and its other files."""
        for path in sorted(self._declared):
            if any(is_below(each, {path}) for each in left_out):
                md5 = self._used_md5(path)
                files = self._listing(path, md5) if md5 else None
                if md5 and files:
                    yield md5, {k: v for k, v in files.items() if f"{path}/{k}" not in left_out}

    @cached_property
    def _declared(self) -> set[str]:
        stages = (stage for name, stage in self.stages.items() if not name.endswith(".dvc"))
        return {path for stage in stages for path in stage.deps}

    @cached_property
    def _data(self) -> set[str]:
        files = named_inputs(read_params(Path())) if CONFIGURE in self.stages else ()
        return set(map(os.path.relpath, files))

    @cached_property
    def _named(self) -> set[str]:
        files = named_controllers(read_params(Path())) if CONFIGURE in self.stages else ()
        return {*self._data, *map(os.path.relpath, files)}

    @cached_property
    def _tracked(self) -> set[str]:
        return {*git(Path(), "ls-files", "-z").split("\0")[:-1], *self._package}

    @cached_property
    def _records(self) -> list[Loaded]:
        entries = (self._lock.entries.get(name, {}) for name in self.stages)
        return list(filter(None, map(KnownResults(Path(), self._lock).record_of, entries)))

    @cached_property
    def _opened(self) -> set[str]:
        """Return the files that the stages opened. One outside the workspace has its whole path."""
        files = (record.files | record.named_files for record in self._records)
        return {key for own in files for key, md5 in own.items() if md5}

    @cached_property
    def read_outside(self) -> list[str]:
        """Return the whole path of each file outside the workspace that the user's code read."""
        return sorted(path for path in self._opened if Path(path).is_absolute())

    @cached_property
    def _read_beside(self) -> set[str]:
        """Return those of `read_outside` that are in the repository, such as a shared module."""
        return set(map(os.path.relpath, filter(self.is_in_repository, self.read_outside)))

    @cached_property
    def _loaded(self) -> set[str]:
        """Return the repository's files that the stages opened, or whose names they listed."""
        folders = {key for record in self._records for key in record.folders}
        listed = {str(file) for key in folders for file in Path(key).glob("*")} & self._seen_by_git
        return (self._opened - set(self.read_outside)) | self._read_beside | listed

    def linked_folders(self) -> list[str]:
        """Return the links to folders that lie in a dependency. DVC's hashes don't follow them."""
        tops = (Path(path) for path in self._declared if not is_below(path, self.outputs))
        inside = {path for top in tops if top.is_dir() for path in top.rglob("*")}
        return sorted(str(path) for path in inside if path.is_symlink() and path.is_dir())

    @cached_property
    def _package(self) -> list[str]:
        """Return rlyard's own files, if it runs from a checkout that holds the workspace."""
        if not (is_checkout() and self.is_in_repository(str(PACKAGE))):
            return []
        return list(map(os.path.relpath, [*package_files(), PACKAGE.parents[1] / "pyproject.toml"]))

    @cached_property
    def _seen_by_git(self) -> set[str]:
        """Return the files that git tracks or would add. Another repository is a single entry."""
        used = (*self._package, *self._named, *self._declared, *self._read_beside)
        beside = (path for path in used if path.startswith(".."))
        folders = {".", *(str(Path(p).parent) for p in beside if self.is_in_repository(p))}
        listed = git(Path(), "ls-files", "-z", "-co", "--exclude-standard", "--", *folders)
        return {path.rstrip("/") for path in listed.split("\0") if path}

    def _definitions(self) -> Iterable[str]:
        """Return the files that define the pipeline, and any code that git tracks."""
        code = (path for path in self._tracked if path.endswith(".py"))
        names = ("dvc.yaml", LOCK, ".gitignore", ".dvcignore")
        own = (p for p in self._seen_by_git if Path(p).name in names or p.endswith(".dvc"))
        # prefect.yaml changes no result, and people write their jobs' passwords into it.
        template = (path for path in (*TEMPLATE, "workspace.json") if path != "prefect.yaml")
        inside = (path for path in own if not path.startswith(".."))
        return (*template, *self.variable_files, *code, *inside, *self._package)

    def _is_hashed_by_dvc(self, path: str) -> bool:
        """Return False for a file that a folder's hash leaves out, as one behind a link is."""
        linked = is_behind_link(Path(path), Path(*Path(path).parts[:1]))
        return not (linked or self._repo.dvcignore.is_ignored_file(str(Path(path).absolute())))

    def _files_at(self, path: str) -> dict[str, str]:
        if (found := self._hashes.of(path)) is None:
            return {}
        if found.files is None:
            return {path: found.md5}
        return {os.path.normpath(f"{path}/{name}"): md5 for name, md5 in found.files.items()}

    def _used_md5(self, path: str) -> str | None:
        """Return the hash that dvc.lock has for a dependency, or else its present one."""
        used = self._versions_of(path)
        present = found.md5 if (found := self._hashes.of(path)) else None
        return used.pop() if len(used) == 1 else present

    def _listing(self, path: str, md5: str) -> dict[str, str] | None:
        if (present := self._hashes.of(path)) and present.md5 == md5:
            return present.files
        if not self._objects.has(md5):
            raise UserError(f"{path} changed as the run began. The next run takes that in.")
        return {name[1:]: own for name, own in self._objects.files_of("", md5).items()}

    def _inputs(self, md5: str) -> dict[str, str]:
        """Return the files of a version of inputs/, with each link's file in place of the link."""
        found = {}
        named = {Path(path).resolve(): path for path in self._data}
        for name, own in (self._listing(INPUTS, md5) or {}).items():
            if not _is_link(path := f"{INPUTS}/{name}"):
                found[path] = own
            elif Path(path).is_symlink():
                target = Path(path).resolve()
                found[named.get(target) or os.path.relpath(target)] = own
        return found

    def _inputs_as_used(self) -> dict[str, str]:
        files = self._inputs(md5) if (md5 := self._used_md5(INPUTS)) else {}
        outputs = {path: own for path, own in self.outputs.items() if is_below(path, {INPUTS})}
        pointed_to: dict[str, str] = {}
        for path, output in outputs.items():
            pointed_to |= self._objects.files_of(path, output["md5"])
        if pointed_to != {path: md5 for path, md5 in files.items() if is_below(path, outputs)}:
            raise UserError(f"{INPUTS} and its .dvc files differ. The next run takes that in.")
        return files

    @property
    def has_one_version_of_inputs(self) -> bool:
        """Return whether every stage that depends on inputs/ used the same version of it."""
        return len(self._versions_of(INPUTS)) < 2

    def _versions_of(self, path: str) -> set[str]:
        entries = (self._lock.entries.get(name, {}) for name in self.stages)
        return {md5 for entry in entries if (md5 := hashes_in(entry, "deps").get(path))}
