"""A run's record: a git commit on no branch, with the code, params and hashes behind its results.

Its tree is that of the user's HEAD, with the files that the run used. It is built in an index of
its own, so nothing of the user's changes. Pushing a commit publishes all that led to it, so its
parent is the user's last commit that the remote already has, and without one it has no parent.
"""

from __future__ import annotations

import hashlib
import json
import tempfile
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any, NamedTuple

from rlyard.pipeline.dvc.changes import list_changes
from rlyard.pipeline.dvc.data_files import INPUTS
from rlyard.pipeline.dvc.graph import plan_run
from rlyard.pipeline.dvc.repository import open_repo
from rlyard.pipeline.dvc.staleness import ALWAYS_CHANGED
from rlyard.pipeline.nightly.git import (
    commit_of,
    git,
    git_or_none,
    is_in_repository,
    prefix_of,
    refs_of,
)
from rlyard.pipeline.nightly.installation import installed
from rlyard.pipeline.nightly.record_tree import MANIFEST, RecordTree
from rlyard.pipeline.nightly.store_trailer import store_trailer
from rlyard.pipeline.nightly.used_files import UsedFiles
from rlyard.pipeline.params.file import read_params
from rlyard.system.errors import UserError
from rlyard.system.files import check_version

FORMAT_VERSION = 1
# MODEL/NUMBER/COMMIT below it names that version's record. Each MLflow store counts from 1, and the
# records of several may meet in one repository.
VERSION_REFS = "refs/rlyard/versions"
_WORKSPACE_KEY = "Workspace"  # This trailer has the workspace's path in the repository.
_REF_TIME = "%Y%m%dT%H%M%S.%fZ"
_IDENTITY = {
    f"GIT_{role}_{key}": value
    for role in ("AUTHOR", "COMMITTER")
    for key, value in (("NAME", "rlyard"), ("EMAIL", "rlyard@localhost"))
}


@dataclass(frozen=True)
class Record:
    ref: str
    commit: str
    time: datetime


class Recorded(NamedTuple):
    record: Record
    is_new: bool


def list_records(root: Path, since: str = "") -> list[Record]:
    """Return a workspace's records, oldest first. With `since`, start at the ref of that name."""
    if not is_in_repository(root):
        return []
    # Asking for the names alone opens no commit.
    refs = git(root, "for-each-ref", "--format=%(refname)", f"{refs_of(root, 'runs')}/*Z").split()
    return _records_at(root, [ref for ref in refs if ref >= since])


def latest_record(root: Path) -> Record | None:
    pattern = f"{refs_of(root, 'runs')}/*Z"
    refs = git(root, "for-each-ref", "--format=%(refname)", "--sort=-refname", "--count=1", pattern)
    return next(iter(_records_at(root, refs.split())), None)


def _records_at(root: Path, refs: list[str]) -> list[Record]:
    records = []
    for start in range(0, len(refs), 1000):
        columns = "--format=%(refname) %(objectname) %(committerdate:unix)"
        for row in git(root, "for-each-ref", columns, *refs[start : start + 1000]).splitlines():
            ref, commit, seconds = row.split()
            records.append(Record(ref, commit, datetime.fromtimestamp(int(seconds), UTC)))
    return records


def version_refs(root: Path, commit: str) -> list[str]:
    """Return the refs of the model versions that came from a record."""
    options = ("--format=%(refname)", "--points-at", commit)
    return git(root, "for-each-ref", *options, VERSION_REFS).split()


def versions_by_commit(root: Path) -> dict[str, list[str]]:
    """Return the versions of each record that has any, each as MODEL/NUMBER."""
    found: dict[str, list[str]] = {}
    rows = git(root, "for-each-ref", "--format=%(objectname) %(refname)", VERSION_REFS).splitlines()
    for commit, ref in map(str.split, rows):
        found.setdefault(commit, []).append(ref.removeprefix(f"{VERSION_REFS}/").rpartition("/")[0])
    return found


def name_version(root: Path, commit: str, model: str, number: str) -> None:
    """Note a version's record in git, so that it can be restored without the tracking server."""
    git(root, "update-ref", f"{VERSION_REFS}/{model}/{number}/{commit[:12]}", commit)


def remove_record(root: Path, record: Record) -> None:
    """Delete a record's refs in this repository. Those on a remote stay."""
    for ref in (*version_refs(root, record.commit), record.ref):
        git(root, "update-ref", "-d", ref)


def workspace_in(root: Path, commit: str) -> str:
    """Return the path of a record's workspace from the top of its repository."""
    trailer = f"--format=%(trailers:key={_WORKSPACE_KEY},valueonly)"
    if not (found := git(root, "log", "-1", "--no-show-signature", trailer, commit).strip()):
        raise UserError(f"The commit {commit[:12]} is not the record of a run.")
    return str(json.loads(found))


def read_manifest(root: Path, commit: str) -> dict[str, Any]:
    """Return a record's description. Its `stored` has the hash of each path in DVC's cache."""
    name = f"{commit}:{workspace_in(root, commit)}{MANIFEST}"
    manifest: dict[str, Any] = json.loads(git(root, "cat-file", "blob", name))
    check_version(manifest, FORMAT_VERSION, Path(f"The record {commit[:12]}"))
    return manifest


def record_run(root: Path) -> Recorded:
    """Record the workspace's results, unless its latest record has the same ones."""
    head, latest, rlyard = commit_of(root, "HEAD"), latest_record(root), installed()
    remote = read_params(root).nightly.git_remote
    parent = _last_published(root, remote) if remote else None
    with open_repo(root) as repo, tempfile.TemporaryDirectory() as scratch:
        used = UsedFiles(repo)
        tree = RecordTree(repo, used, head, parent if remote else head, Path(scratch))
        content = json.dumps([tree.files, used.outputs, rlyard.digest], sort_keys=True)
        fingerprint = hashlib.sha256(content.encode()).hexdigest()[:16]
        if latest and read_manifest(root, latest.commit)["fingerprint"] == fingerprint:
            return Recorded(latest, is_new=False)
        described = {"fingerprint": fingerprint, "rlyard": rlyard._asdict()}
        written = tree.write({"format_version": FORMAT_VERSION} | described)
        targets = ["report"] if "report" in used.stages else []
        has_exact_inputs = used.has_one_version_of_inputs
    _refuse_later_edits(root, targets, has_exact_inputs)
    return Recorded(_commit(root, written, parent, latest), is_new=True)


def _last_published(root: Path, remote: str) -> str | None:
    """Return the newest commit on the way to HEAD that a git remote is known to have."""
    refs = (f"refs/remotes/{remote}/", f"{refs_of(root, 'data')}/fetched")
    theirs = git(root, "for-each-ref", "--format=%(objectname)", *refs).split()
    return git_or_none(root, "merge-base", "HEAD", *theirs) if theirs else None


def _refuse_later_edits(root: Path, targets: list[str], has_exact_inputs: bool) -> None:
    """Raise if the files that were just stored are no longer those behind the results."""
    plan = plan_run(root, targets)
    harmless = {ALWAYS_CHANGED, f"{INPUTS} has changed"} if has_exact_inputs else {ALWAYS_CHANGED}
    reasons = {
        reason: None
        for name, planned in plan.stages.items()
        if not (name.startswith(f"{INPUTS}/") and name.endswith(".dvc") and has_exact_inputs)
        for reason in planned.reasons
        if reason not in harmless
    }
    if reasons:
        raise UserError(
            f"The results are out of date: {list_changes(list(reasons))}. The next run renews them."
        )


def _commit(root: Path, tree: str, parent: str | None, latest: Record | None) -> Record:
    now = datetime.now(UTC)
    if latest:  # The names give the records' order, even after the clock is put back.
        before = datetime.strptime(latest.ref.rpartition("/")[2], _REF_TIME).replace(tzinfo=UTC)
        now = max(now, before + timedelta(microseconds=1))
    trailers = f"{_WORKSPACE_KEY}: {json.dumps(prefix_of(root))}\n{store_trailer()}"
    if head := commit_of(root, "HEAD"):
        trailers += f"\nHead: {head}"
    is_known = all(git_or_none(root, "var", f"GIT_{r}_IDENT") for r in ("AUTHOR", "COMMITTER"))
    commit = git(
        root,
        *("commit-tree", "--no-gpg-sign", tree, *(("-p", parent) if parent else ())),
        stdin=f"Record the run of {now:%Y-%m-%d %H:%M:%S} UTC\n\n{trailers}\n",
        variables=None if is_known else _IDENTITY,
    )
    git(root, "update-ref", ref := f"{refs_of(root, 'runs')}/{now:{_REF_TIME}}", commit, "")
    return _records_at(root, [ref])[0]
