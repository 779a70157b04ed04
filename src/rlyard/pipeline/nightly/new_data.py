"""Bringing new data into a workspace, without losing any edit that was made there.

Only data and its .dvc files are taken from a remote. Code, params and branches are the user's.
The workspace must be the current folder.
"""

from __future__ import annotations

import os
from collections.abc import Collection
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from rlyard.pipeline.dvc.changes import list_changes
from rlyard.pipeline.dvc.data_files import (
    INPUTS,
    data_stages,
    is_edited_import,
    is_pointer,
    refresh_pointer,
)
from rlyard.pipeline.dvc.hashes import PathHashes
from rlyard.pipeline.dvc.objects import Objects, is_folder
from rlyard.pipeline.nightly.git import blobs_in, commit_of, git, git_or_none, prefix_of, refs_of
from rlyard.pipeline.nightly.used_files import is_below
from rlyard.system.errors import UserError
from rlyard.system.files import rewrite_bytes

Files = dict[str, str]  # The hash of each file, by its path in the workspace.


class NewData:
    """This updates the data of an open repository, from the DVC remote `remote` if one is named."""

    def __init__(self, repo: Any, remote: str | None) -> None:
        self._repo, self._remote, self._objects = repo, remote, Objects(repo)

    def follow_pointers(self) -> None:
        """Make each .dvc file and its data agree, by updating the one that is behind."""
        for stage in filter(is_pointer, data_stages(self._repo)):
            if all(out.exists for out in stage.outs):
                for path, md5 in _cached_outputs(stage).items():
                    if self._is_behind(path, md5, stage.relpath):
                        self._check_out(path, md5)
        self.refresh_pointers()

    def refresh_pointers(self) -> None:
        """Store each edit of the data that a .dvc file points to."""
        for stage in filter(is_pointer, data_stages(self._repo)):
            is_there = all(out.exists for out in stage.outs)
            if is_there and (stage.changed_outs() or stage.changed_stage()):
                refresh_pointer(stage)

    def fill_in_missing(self) -> None:
        """Write the data of each .dvc file that has none, as in a new clone."""
        for stage in filter(is_pointer, data_stages(self._repo)):
            for path, md5 in _cached_outputs(stage).items():
                if not Path(path).exists():
                    self._check_out(path, md5)

    def _is_behind(self, path: str, md5: str, pointer: str) -> bool:
        """Return whether data is an earlier commit's, as after `git pull` with no `dvc pull`."""
        present = PathHashes(self._repo).of(path)
        if not present or present.md5 == md5:
            return False
        changed = max(Path(each).stat().st_ctime_ns for each in (path, *self._local_files([path])))
        if self._objects.has(md5) and changed > Path(pointer).stat().st_ctime_ns:
            return False
        if git_or_none(Path(), "log", "-1", "--format=%H", f"-S{present.md5}", "--", pointer):
            return True
        if self._remote and not self._objects.has(md5):
            raise UserError(
                f"{path} has been edited here, and {pointer} names a version that is not here. "
                f"Keep yours with `dvc add {path}`, or move it away to take the other."
            )
        return False

    def _check_out(self, path: str, md5: str) -> None:
        local, wanted = self._local_files([path]), self._files_of({path: md5})
        self._replace(local, wanted, local.keys() | wanted.keys())
        if is_folder(md5):
            Path(path).mkdir(parents=True, exist_ok=True)

    def follow_branch(self, git_remote: str) -> None:
        """Take in each file whose hash has changed on the remote's branch since the last time."""
        taken_ref = f"{refs_of(Path(), 'data')}/taken"
        theirs, taken = _fetch_branch(git_remote), commit_of(Path(), taken_ref)
        if not theirs or theirs == taken:
            return
        base = git_or_none(Path(), "merge-base", "HEAD", theirs)
        # The user's own `git pull` may have gone further than the last run did.
        if taken and not (base and git_or_none(Path(), "merge-base", taken, base) == taken):
            base = taken
        folders = {str(Path(stage.relpath).parent) for stage in data_stages(self._repo)}
        before, after = (_pointers_in(commit, folders) for commit in (base, theirs))
        changed = [name for name in before | after if before.get(name) != after.get(name)]
        old, new = (_texts(blobs, changed) for blobs in (before, after))
        self._merge(_outputs(old), _outputs(new))
        for name in changed:
            self._write_pointer(name, new.get(name))
        git(Path(), "update-ref", taken_ref, theirs)

    def _merge(self, old: Files, new: Files) -> None:
        """Apply the difference between two versions of some outputs, file by file."""
        for path in (*old, *new):
            _check_is_data(path)
        old = {path: md5 for path, md5 in old.items() if Path(path).exists()}
        local, hashes = self._local_files(old.keys() | new.keys()), PathHashes(self._repo)
        for path, md5 in (*old.items(), *new.items()):
            if (found := hashes.of(path)) and found.md5 == md5 and found.files is not None:
                self._objects.add_listing(found.files)
        before, after = self._files_of(old), self._files_of(new)
        changed = [
            path
            for path in sorted(before | after)
            if after.get(path) not in (before.get(path), local.get(path))
        ]
        if edited := [p for p in changed if p in local and local[p] != before.get(p)]:
            raise UserError(
                f"{list_changes(edited)} changed both here and on the remote, so no data was "
                "pulled. Move yours away to take the remote's, or merge its branch to keep yours."
            )
        self._replace(local, after, changed)
        for path in filter(lambda path: is_folder(new[path]), new):
            Path(path).mkdir(parents=True, exist_ok=True)

    def _write_pointer(self, name: str, text: str | None) -> None:
        """Bring a .dvc file in line with data that has just been pulled or removed."""
        from dvc.dvcfile import load_file

        file = Path(name)
        if text is not None and (not file.exists() or "deps" in _parsed(text)):
            rewrite_bytes(file, os.fsencode(f"{text}\n"))
        if not file.exists():
            return
        stage = load_file(self._repo, name).stage
        if text is None and not self._local_files(_cached_outputs(stage)):
            file.unlink()
        elif is_pointer(stage):
            refresh_pointer(stage, is_local_edit=False)

    def update_imports(self) -> None:
        """Do what `dvc update` does for each file of `dvc import-url` in inputs/."""
        edited = []
        for stage in data_stages(self._repo):
            is_url = stage.is_import and not (stage.is_repo_import or stage.is_db_import)
            if not (is_url and is_pointer(stage) and is_below(stage.relpath, {INPUTS})):
                continue
            if not stage.deps[0].workspace_status():
                continue
            if is_edited_import(stage):
                edited.append(stage.relpath)
                continue
            try:
                stage.update()
            except BaseException:  # DVC deletes the file before it downloads the new one.
                stage.reload().outs[0].checkout(force=True)
                raise
            stage.dump()
        if edited:
            raise UserError(
                f"The data of {list_changes(edited)} changed both here and at its source. Type "
                f"`dvc update {edited[0]}` to replace yours."
            )

    def _local_files(self, paths: Collection[str]) -> Files:
        hashes, files = PathHashes(self._repo), Files()
        for path in paths:
            if (found := hashes.of(path)) and found.files is None:
                files[path] = found.md5
            elif found and found.files:
                files |= {f"{path}/{name}": md5 for name, md5 in found.files.items()}
        return files

    def _files_of(self, outputs: Files) -> Files:
        folders = {path: md5 for path, md5 in outputs.items() if is_folder(md5)}
        self._download({path: md5 for path, md5 in folders.items() if not self._objects.has(md5)})
        listed = (self._objects.files_of(path, md5) for path, md5 in outputs.items())
        return {path: md5 for files in listed for path, md5 in files.items()}

    def _download(self, wanted: Files) -> None:
        if self._remote and self._objects.missing(wanted.values()):
            self._objects.fetch(self._objects.remote(self._remote), wanted.values())
        if missing := [path for path, md5 in wanted.items() if not self._objects.has(md5)]:
            cure = (
                f"The DVC remote {self._remote} lacks it: whoever added it must type `dvc push`."
                if self._remote
                else "Type `dvc pull`, or name a remote in nightly.dvc_remote."
            )
            raise UserError(f"The new data for {list_changes(missing)} is not here. {cure}")

    def _replace(self, local: Files, wanted: Files, paths: Collection[str]) -> None:
        """Write or delete these files, once all have arrived. What they held stays in the cache."""
        paths = [path for path in paths if wanted.get(path) != local.get(path)]
        for path in paths:
            _check_is_data(path)
        self._download({path: wanted[path] for path in paths if path in wanted})
        now = self._local_files(paths)  # A download can take long.
        if edited := [path for path in paths if now.get(path) != local.get(path)]:
            raise UserError(f"{list_changes(edited)} changed during the download. Run it again.")
        for path in sorted(paths, key=wanted.__contains__):
            if path in local:
                self._objects.add_file(Path(path), local[path])
            if path in wanted:
                self._objects.write(wanted[path], Path(path))
            else:
                Path(path).unlink()


def _check_is_data(path: str) -> None:
    if Path(path).is_absolute() or {"..", ".git", ".dvc"}.intersection(Path(path).parts):
        raise UserError(f"A .dvc file names {path}, which is not the workspace's data.")


def _cached_outputs(stage: Any) -> Files:
    cached = (out for out in stage.outs if out.use_cache and out.hash_name == "md5")
    return {os.path.relpath(out.fs_path): out.hash_info.value for out in cached if out.hash_info}


def _fetch_branch(remote: str) -> str | None:
    """Return the commit of the remote's branch that the user's follows, if it has one."""
    names = ["HEAD"]
    if branch := git_or_none(Path(), "symbolic-ref", "--quiet", "HEAD"):
        key = f"branch.{branch.removeprefix('refs/heads/')}"
        is_followed = git_or_none(Path(), "config", f"{key}.remote") == remote
        followed = git_or_none(Path(), "config", f"{key}.merge") if is_followed else None
        names.insert(0, followed or branch)
    offered = git(Path(), "ls-remote", "--", remote, *names).split()[1::2]
    if not (name := next((each for each in names if each in offered), None)):
        return None
    ref = f"{refs_of(Path(), 'data')}/fetched"
    options = ("--no-tags", "--no-write-fetch-head", "--no-recurse-submodules", "--no-prune")
    git(Path(), "fetch", "--quiet", *options, "--refmap=", "--", remote, f"+{name}:{ref}")
    return commit_of(Path(), ref)


def _pointers_in(commit: str | None, folders: Collection[str]) -> dict[str, str]:
    """Return the git object of each .dvc file of a commit that is in inputs/ or these folders."""
    prefix, blobs = prefix_of(Path()), blobs_in(Path(), commit) if commit else {}
    own = {k.removeprefix(prefix): v for k, v in blobs.items() if k.startswith(prefix)}
    return {
        path: blob
        for path, blob in own.items()
        if path.endswith(".dvc") and (is_below(path, {INPUTS}) or str(Path(path).parent) in folders)
    }


def _texts(blobs: dict[str, str], names: list[str]) -> dict[str, str]:
    return {name: git(Path(), "cat-file", "blob", blobs[name]) for name in names if name in blobs}


def _parsed(text: str) -> dict[str, Any]:
    return dict(YAML(typ="safe").load(text))


def _outputs(pointers: dict[str, str]) -> Files:
    """Return the hash of each output that these .dvc files name, given their texts."""
    found: Files = {}
    for name, text in pointers.items():
        try:
            stage = _parsed(text)
            folder = Path(name).parent / stage.get("wdir", ".")
            cached = (out for out in stage["outs"] if out.get("cache", True))
            found |= {os.path.normpath(folder / out["path"]): str(out["md5"]) for out in cached}
        except Exception as error:  # The file is anybody's, and may hold anything.
            raise UserError(f"The remote's {name} is not a valid .dvc file: {error!r}") from None
    return found
