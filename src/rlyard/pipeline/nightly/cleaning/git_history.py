"""Finding the DVC hashes that the working tree and git's commits name.

The hashes are taken from the text of `.dvc` files and of dvc.lock. That keeps too much at worst,
also where a file has a merge conflict. DVC's own way builds the graph of each commit, which takes
seconds for each, and fails on one whose params no longer fit.
"""

from __future__ import annotations

import io
import itertools
import os
import re
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from rlyard.pipeline.lock_file import LOCK
from rlyard.pipeline.nightly.git import git, git_or_none, prefix_of
from rlyard.pipeline.nightly.record_tree import MANIFEST
from rlyard.pipeline.nightly.store_trailer import KEY
from rlyard.pipeline.paths import EARLIER_FILES, LOADED, SETTINGS
from rlyard.system.errors import UserError

_MD5 = re.compile(rb"\b[0-9a-f]{32}\b(?:\.dir)?")
_DVC_FILES, _LOCK_FILES = ":(top)*.dvc", f":(top)*{LOCK}"
_ENTRY_START = re.compile(rb"^(?=  \S)", re.MULTILINE)
_OUTPUT_OF_OURS = re.compile(rf"\n    outs:\n.*(?:/{LOADED}/|{SETTINGS}\n)".encode(), re.DOTALL)
# Each of these refs is a stack, whose entries are in its reflog. DVC queues experiments in one.
_STASH = re.compile(r"refs/stash|refs/exps/(?:.+/)?(?:stash|failed)")
_EXPIRING = ("reflogExpire", "reflogExpireUnreachable", "worktreePruneExpire")
_LOOSE_OBJECTS = 500  # By default git waits for 6,700, which is years of records.
_FILE_MODE = "100"  # It starts the mode of a file, and not that of a link or a submodule.
_BATCH = 200  # Files that are read at once.


def hashes_in_text(text: bytes) -> set[str]:
    return {md5.decode() for md5 in _MD5.findall(text)}


def stores_of(root: Path, commits: Collection[str]) -> dict[str, str]:
    """Return the MLflow store that each record's commit names, or "" if it names none."""
    shown = f"--format=%H %(trailers:key={KEY},valueonly,separator=%x2C)"
    lines = _list_revisions(root, commits, "--no-walk", "--no-commit-header", shown)
    return {commit: store for commit, _, store in (line.partition(" ") for line in lines)}


def hashes_in_use(root: Path, records: Collection[str]) -> set[str]:
    """Return what working trees, the index, the stashes and the refs name, but not `records`."""
    # Another worktree, or another workspace of this repository, may have been given this cache.
    files = [file for top in _of_worktrees(root, "worktree") for file in _dvc_files_in(Path(top))]
    files += _dvc_files_in(root)  # git names no working tree for a submodule.
    files += [root / LOCK, *root.glob(f".dvc/tmp/exps/*/*/{LOCK}")]  # Of running experiments too.
    files += (root / EARLIER_FILES).glob(f"{LOCK}.*")  # An upgrade promises that its results stay.
    texts = [file.read_bytes() for file in files if file.is_file()]
    staged = _lines(root, "ls-files", "--stage", _DVC_FILES, _LOCK_FILES)
    texts += _read_blobs(root, [line.split()[1] for line in staged if line.startswith(_FILE_MODE)])

    refs = _refs(root, but=records)
    commits = {*refs, "HEAD", *_of_worktrees(root, "HEAD")}
    for stash in filter(_STASH.fullmatch, refs):
        # An entry's parents hold the index and the untracked files.
        commits.update(*map(str.split, _lines(root, "rev-list", "-g", "--parents", stash, "--")))
    return hashes_in_commits(root, commits).union(*map(hashes_in_text, texts))


def hashes_in_commits(root: Path, commits: Collection[str]) -> set[str]:
    """Return all that these commits name, passing over any that this repository doesn't have."""
    trees = _list_revisions(root, commits, "--no-walk", "--no-commit-header", "--format=%T")
    return _hashes_in(_files_in(root, trees, [_DVC_FILES, _LOCK_FILES, f":(top)*{MANIFEST}"]))


def hashes_in_history(root: Path, left_out: Collection[str], cutoff: float) -> set[str]:
    """Return the user's own data in any commit, and all that a commit since `cutoff` names.

    Their own data is that of `.dvc` files and of their own stages. Every reflog counts, and every
    ref but those of the records `left_out`.
    """
    starts = [*_refs(root, but=left_out), "HEAD", *_of_worktrees(root, "HEAD")]
    shown = ("--reflog", "--no-commit-header", "--format=%T %ct")
    commits = [line.split() for line in _list_revisions(root, starts, *shown)]
    trees = [tree for tree, _ in commits]
    recent = [tree for tree, time in commits if int(time) >= cutoff]
    found = _hashes_in(_files_in(root, trees, [_DVC_FILES]))
    found |= _hashes_in(_files_in(root, recent, [_LOCK_FILES]))
    entries = (
        entry
        for text in _files_in(root, trees, [_LOCK_FILES])
        for entry in _ENTRY_START.split(text)
    )
    return found | _hashes_in(entry for entry in entries if not _OUTPUT_OF_OURS.search(entry))


def other_worktrees(root: Path) -> list[Path]:
    """Return this workspace's folder in each other worktree, since they all share the records."""
    folders = [Path(top, prefix_of(root)).resolve() for top in _of_worktrees(root, "worktree")]
    return [folder for folder in folders if folder != root]


def pack(root: Path) -> None:
    """Let git pack its loose objects and drop those of removed records, if it finds that due.

    Records are made by commands that never start `git gc`. Nothing of the user's expires here.
    """
    # The user may have turned it off. The last value is the one that `git` sets for each command.
    *chosen, _ = _lines(root, "config", "--get-all", "gc.auto")
    settings = [f"auto={chosen[-1] if chosen else _LOOSE_OBJECTS}", "autoDetach=false"]
    settings += [f"{key}=never" for key in _EXPIRING]
    options = [word for setting in settings for word in ("-c", f"gc.{setting}")]
    git_or_none(root, *options, "gc", "--auto", "--quiet")


def _dvc_files_in(folder: Path) -> list[Path]:
    """Return the .dvc files and the lock files below a folder, if it is in a working tree."""
    if not folder.is_dir() or git_or_none(folder, "rev-parse", "--is-inside-work-tree") != "true":
        return []
    listed = _git(folder, "ls-files", "-z", "-co", "--exclude-standard", "*.dvc", f"*{LOCK}")
    return [folder / name for name in listed.split("\0") if name]


def _hashes_in(texts: Iterable[bytes]) -> set[str]:
    return {md5 for text in texts for md5 in hashes_in_text(text)}


def _refs(root: Path, but: Collection[str]) -> list[str]:
    """Return all refs, but for rlyard's own to these commits."""
    rows = (
        row.split(" ") for row in _lines(root, "for-each-ref", "--format=%(refname) %(objectname)")
    )
    return [ref for ref, commit in rows if not (commit in but and ref.startswith("refs/rlyard/"))]


def _of_worktrees(root: Path, field: str) -> list[str]:
    lines = _lines(root, "worktree", "list", "--porcelain")
    return [line.removeprefix(f"{field} ") for line in lines if line.startswith(f"{field} ")]


def _files_in(root: Path, trees: list[str], patterns: list[str]) -> Iterator[bytes]:
    """Yield the content of each version of the files in these trees that match a pattern.

    Each tree is compared with the one before, so that what they have in common is read only once.
    """
    empty = _git(root, "hash-object", "-t", "tree", "--stdin")
    pairs = map(" ".join, itertools.pairwise([empty, *trees]))
    changes = _lines(root, "diff-tree", "-r", "--stdin", "--", *patterns, given=pairs)
    rows = (line.split() for line in changes if line.startswith(":"))
    return _read_blobs(root, list({row[3] for row in rows if row[1].startswith(_FILE_MODE)}))


def _read_blobs(root: Path, names: list[str]) -> Iterator[bytes]:
    for start in range(0, len(names), _BATCH):
        batch = names[start : start + _BATCH]
        output = io.BytesIO(os.fsencode(_git(root, "cat-file", "--batch", given=batch)))
        for name in batch:
            _, _, *size = output.readline().split()
            if not size:
                raise UserError(f"git has lost the object {name}, so nothing was removed.")
            yield output.read(int(size[0]) + 1)


def _list_revisions(root: Path, revisions: Collection[str], *options: str) -> list[str]:
    if not revisions:
        return []
    return _lines(root, "rev-list", "--ignore-missing", "--stdin", *options, given=revisions)


def _lines(root: Path, *arguments: str, given: Iterable[str] = ()) -> list[str]:
    return list(filter(None, _git(root, *arguments, given=given).split("\n")))


def _git(root: Path, *arguments: str, given: Iterable[str] = ()) -> str:
    lines = "".join(f"{line}\n" for line in given)
    return git(root, *arguments, stdin=lines, variables={"GIT_LITERAL_PATHSPECS": "0"})
