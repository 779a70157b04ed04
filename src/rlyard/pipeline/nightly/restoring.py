"""Making a new clone with the data, params, code and outputs of one record."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rlyard.pipeline.dvc.hashes import PathHashes
from rlyard.pipeline.dvc.objects import Objects, is_folder
from rlyard.pipeline.dvc.repository import open_repo
from rlyard.pipeline.nightly.git import git, git_or_none, is_in_repository
from rlyard.pipeline.nightly.installation import Installation, installed
from rlyard.pipeline.nightly.record_tree import MANIFEST, POINTERS
from rlyard.pipeline.nightly.records import VERSION_REFS, read_manifest, workspace_in
from rlyard.pipeline.params.document import parse_yaml
from rlyard.pipeline.params.schema import PARAMS
from rlyard.pipeline.paths import LIBRARY, STATE
from rlyard.system.errors import UserError
from rlyard.system.files import atomic_folder, read_text, write_text
from rlyard.system.secret_values import hide_in_address, hide_secrets, split_login
from rlyard.tracking import store
from rlyard.tracking.connection import TrackerError, failing_quickly

_VERSION = re.compile(r"(?:models:/)?(?P<model>[\w.-]+)(?:/(?P<number>\d+)|@(?P<alias>[\w-]+))")
_COMMIT = re.compile(r"[0-9a-f]{6,64}")
_MOST_NAMED = 5
_OUTSIDE = STATE / "outside"  # Inputs that lay outside the repository are restored below this.


@dataclass(frozen=True)
class Restored:
    workspace: Path  # It is the new folder, or lies in it if the original was in a subfolder.
    commit: str
    warnings: list[str]  # Each says what keeps the clone from being the same as the original.


def restore(name: str, folder: str | Path, source: str | Path = ".") -> Restored:
    """Make a clone in a new folder, with the data, params, code and outputs of a model's version.

    `name` is a version, as in `rlyard-site/3` or `rlyard-site@champion`, or a record's commit.
    `source` is the folder of a workspace or of a clone of it, or the address of its git remote.
    """
    folder = Path(folder).resolve()
    if folder.exists() and (folder.is_file() or any(folder.iterdir())):
        raise UserError(f"{folder} is not empty. Choose a new folder.")
    source = str(Path(source).resolve() if Path(source).is_dir() else source)
    original = Path(source) if Path(source, ".dvc").is_dir() else None
    with atomic_folder(folder) as draft:
        git(draft, "init", "--quiet")
        repositories = list(_repositories(source, original))
        commit = _fetch_record(draft, name, original, repositories)
        prefix, manifest = workspace_in(draft, commit), read_manifest(draft, commit)
        _check_out(draft, commit, prefix)
        git(draft, "remote", "add", "--", "origin", _without_password(repositories[-1]))
        warnings = list(_restore_stored(draft, draft / prefix, manifest, original))
    recorded, present = Installation(**manifest["rlyard"]), installed()
    if recorded.digest != present.digest:
        warnings.append(
            f"The run used {recorded}, and this is {present}. To find nothing stale, "
            f"{_how_to_install(recorded, folder)}."
        )
    return Restored(folder / prefix, commit, [*warnings, *_gaps_in(manifest)])


def _gaps_in(manifest: Mapping[str, Any]) -> Iterator[str]:
    """Yield a warning on each thing that the run had, and that no record can give back."""
    if left_out := manifest["left_out"]:
        yield f"The record left out {_some_of(left_out)}, which git ignores or which may be secret."
    for path in manifest["linked_folders"]:
        yield (
            f"{path} was a link to a folder. The clone has copies of only those of its files that "
            "the run was seen to use, and the stages that read them may be stale."
        )
    if outside := manifest["read_outside"]:
        lacking = [path for path, is_stored in outside.items() if not is_stored]
        yield (
            f"Your code read {_some_of(list(outside))} outside the workspace, so its stages are "
            f"stale in the clone.{f' The record lacks {_some_of(lacking)}.' if lacking else ''}"
        )


def _some_of(paths: Sequence[str]) -> str:
    more = f" and {len(paths) - _MOST_NAMED} more" if len(paths) > _MOST_NAMED else ""
    return ", ".join(paths[:_MOST_NAMED]) + more


def _named_remote(root: Path, key: str) -> str | None:
    """Return a remote's name in the `nightly` block. The other params may be another release's."""
    with contextlib.suppress(UserError, LookupError, TypeError):
        return parse_yaml(read_text(root / PARAMS), PARAMS, "safe")["nightly"][key] or None
    return None


def _repositories(source: str, original: Path | None) -> Iterator[str]:
    """Yield the repositories that may have the record, the nearest first."""
    if not original:
        yield source
        return
    if not is_in_repository(original):
        raise UserError(f"{original} is in no git repository, so it has no records.")
    yield str(top := Path(git(original, "rev-parse", "--show-toplevel")))
    remote = _named_remote(original, "git_remote")
    if remote:
        asked = (git_or_none(top, "remote", "get-url", "--", each) for each in (remote, "origin"))
        if address := next(filter(None, asked), None):
            yield str((top / address).resolve()) if (top / address).is_dir() else address


def _without_password(address: str) -> str:
    return split_login(address).address if address.startswith("http") else address


def _fetch_record(draft: Path, name: str, original: Path | None, repositories: list[str]) -> str:
    """Fetch a record into the new repository, and return its commit."""
    version, commit = _VERSION.fullmatch(name), name
    if version:
        commit = _commit_in_registry(version, original)
    elif not _COMMIT.fullmatch(name):
        raise UserError(
            f"{name} is neither a version, such as rlyard-site/3 or rlyard-site@champion, nor a "
            "record's commit. `rlyard records` lists those."
        )
    own_refs = f"{VERSION_REFS}/{version['model']}/{version['number']}/" if version else ""
    for repository in repositories:
        rows = git(draft, "ls-remote", "--", repository, "refs/rlyard/*").splitlines()
        found = {
            whole: ref
            for whole, ref in map(str.split, rows)
            if (whole.startswith(commit) if commit else ref.startswith(own_refs))
        }
        if len(found) > 1:
            commits = ", ".join(sorted(whole[:12] for whole in found))
            raise UserError(f"{name} fits several records. Give one of their commits: {commits}.")
        for whole, ref in found.items():
            options = ("--quiet", "--no-tags", "--update-shallow", "--no-recurse-submodules")
            git(draft, "fetch", *options, "--", repository, ref)
            return whole
    places = " or ".join(map(hide_in_address, repositories))
    raise UserError(f"There is no record of {name} in {places}.")


def _commit_in_registry(version: re.Match[str], original: Path | None) -> str:
    """Return the commit that MLflow has for a version, or nothing if git must be asked."""
    if not (store.own_store() or (original and store.database(original).exists())):
        if version["alias"]:
            raise UserError(
                "Only MLflow knows where an alias points. Set MLFLOW_TRACKING_URI, or give the "
                f"version's number, as in {version['model']}/1."
            )
        return ""
    from mlflow import MlflowClient

    from rlyard.tracking.registry import COMMIT

    try:
        with failing_quickly():
            client = MlflowClient(store.tracking_uri(original or Path()))
            if version["alias"]:
                found = client.get_model_version_by_alias(version["model"], version["alias"])
            else:
                found = client.get_model_version(version["model"], version["number"])
    except TrackerError:
        if version["alias"]:
            raise
        return ""
    if not (commit := found.tags.get(COMMIT)):
        raise UserError(f"{version[0]} was registered without a record, so it can't be restored.")
    return str(commit)


def _check_out(draft: Path, commit: str, prefix: str) -> None:
    """Write a record's files byte for byte, without the two that only describe it."""
    write_text(draft / ".git/info/attributes", "* -text -ident -working-tree-encoding\n")
    git(draft, "checkout", "--quiet", "--detach", commit, variables={"GIT_LFS_SKIP_SMUDGE": "1"})
    for file in (draft / prefix / name for name in (MANIFEST, POINTERS)):
        if file.exists():
            git(draft, "update-index", "--skip-worktree", "--", str(file))
            file.unlink()


def _restore_stored(
    top: Path, root: Path, manifest: Mapping[str, Any], original: Path | None
) -> Iterator[str]:
    """Write the files that a record keeps in DVC's cache, and yield any warnings."""
    with open_repo(root) as repo:
        objects, hashes = Objects(repo), PathHashes(repo)
        items = dict(manifest["stored"])
        for path, item in manifest["outside"].items():
            found = hashes.of(os.path.relpath(path))
            if not (found and found.md5 == item["md5"]):
                items[copy := f"{_OUTSIDE}{path}"] = item
                yield f"{path} is no longer as the run used it. That version is in {copy}."
        _fetch_objects(objects, root, items, original)
        for path, item in items.items():
            if is_folder(item["md5"]):
                _inside(top, root / path).mkdir(parents=True, exist_ok=True)
            for name, md5 in objects.files_of(path, item["md5"]).items():
                objects.write(md5, _inside(top, root / name))


def _inside(top: Path, path: Path) -> Path:
    resolved = path.resolve()
    if not resolved.is_relative_to(top) or ".git" in resolved.relative_to(top).parts:
        raise UserError(f"The record names {path}, which is outside its working tree.")
    return resolved


def _fetch_objects(
    objects: Objects, root: Path, items: Mapping[str, Any], original: Path | None
) -> None:
    """Fill the new cache from the original's, and then from the DVC remotes."""
    hashes = {item["md5"] for item in items.values()}
    problems = []
    for place in filter(None, (original, root)):
        # The original's own settings come first, since its .dvc/config.local may have a login.
        with open_repo(place, locked=False) as repo:
            objects.fetch(repo.cache.local, hashes)
            own = (item.get("remote") for item in items.values())
            for remote in dict.fromkeys(filter(None, (_named_remote(place, "dvc_remote"), *own))):
                try:
                    if objects.missing(hashes):
                        objects.fetch(Objects(repo).remote(remote), hashes)
                except Exception as error:  # Each kind of remote has errors of its own.
                    problems.append(f" The remote {remote} failed: {hide_secrets(str(error))}")
    if missing := [path for path, item in items.items() if objects.missing([item["md5"]])]:
        raise UserError(
            f"{len(missing)} of the record's paths, such as {missing[0]}, are neither in DVC's "
            f"cache nor on a remote that nightly.dvc_remote names.{''.join(problems[:1])}"
        )


def _how_to_install(recorded: Installation, folder: Path) -> str:
    if (folder / LIBRARY).is_dir():
        return f"install the clone's own code with `pip install -e {folder}`"
    if recorded.commit:
        edits = ", which lacks those edits" if recorded.has_edits else ""
        return f"install commit {recorded.commit} of rlyard's repository{edits}"
    return f"install that build of rlyard {recorded.version}"
