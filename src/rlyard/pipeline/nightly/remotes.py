"""Pushing records to the remotes that the `nightly` block names."""

from __future__ import annotations

import contextlib
import hashlib
import json
from pathlib import Path
from typing import Any

from rlyard.pipeline.dvc.objects import Objects
from rlyard.pipeline.dvc.repository import open_repo
from rlyard.pipeline.nightly.git import git, git_or_none
from rlyard.pipeline.nightly.records import Record, list_records, read_manifest, version_refs
from rlyard.pipeline.params.nightly import Nightly
from rlyard.pipeline.paths import STATE
from rlyard.system.errors import UserError
from rlyard.system.files import read_versioned, write_json

FORMAT_VERSION = 1
# For each remote, this has the refs of the last record that arrived. Without it, all are pushed.
PUSHED = STATE / "pushed.json"


def check_remotes(repo: Any, nightly: Nightly) -> None:
    """Refuse a remote that DVC or git doesn't know."""
    known = {
        "dvc": (nightly.dvc_remote, list(repo.config["remote"])),
        "git": (nightly.git_remote, (git_or_none(Path(repo.root_dir), "remote") or "").split()),
    }
    for tool, (name, names) in known.items():
        if name and name not in names and not (tool == "dvc" and name.lower() in names):
            raise UserError(
                f"params.yaml: nightly.{tool}_remote: {tool} has no remote {name}. Add it with "
                f"`{tool} remote add {name} ADDRESS`."
            )


def push_data(root: Path, remote: str) -> int:
    """Push the data and outputs of the records that a DVC remote lacks, and return their number."""
    with open_repo(root) as repo:
        key, objects = _dvc_key(repo, remote), Objects(repo)
        waiting = _waiting(root, key)
        for record in waiting:
            manifest = read_manifest(root, record.commit)
            hashes = [
                item["md5"]
                for item in (*manifest["stored"].values(), *manifest["outside"].values())
                if item.get("push", True) and item.get("remote", remote) == remote
            ]
            # An earlier record's files may have been deleted on purpose, which no retry cures.
            if (lost := objects.push(objects.remote(remote), hashes)) and record == waiting[-1]:
                raise UserError(f"DVC's cache lacks {len(lost)} of the record's files.")
            _note_pushed(root, key, [record.ref])
    return len(waiting)


def push_records(root: Path, remote: str) -> int:
    """Push the records and versions that a git remote lacks, and return the number of records."""
    key = _git_key(root, remote)
    pushed, count = _pushed(root).get(key, [""]), 0
    # The last record that arrived may have been given a version since.
    for record in list_records(root, since=pushed[0]):
        if (refs := [record.ref, *version_refs(root, record.commit)]) != pushed:
            options = ("--quiet", "--no-follow-tags", "--recurse-submodules=no", "--no-signed")
            git(root, "push", *options, "--", remote, *refs)
            _note_pushed(root, key, refs)
            count += 1
    return count


def unpushed_records(root: Path, nightly: Nightly) -> list[Record]:
    """Return the records that have yet to reach a remote. It opens no connection."""
    keys = [_git_key(root, nightly.git_remote)] if nightly.git_remote else []
    if nightly.dvc_remote:
        with open_repo(root, locked=False) as repo:
            keys.append(_dvc_key(repo, nightly.dvc_remote))
    return max((_waiting(root, key) for key in keys), key=len, default=[])


def _key(tool: str, address: object) -> str:
    """Return a remote's name in PUSHED, which changes with its address and shows no password."""
    return f"{tool}-{hashlib.sha256(json.dumps(address).encode()).hexdigest()[:12]}"


def _dvc_key(repo: Any, remote: str) -> str:
    settings = repo.config["remote"].get(remote.lower(), {})
    return _key("dvc", [settings.get("url"), settings.get("endpointurl")])


def _git_key(root: Path, remote: str) -> str:
    return _key("git", git_or_none(root, "remote", "get-url", "--push", "--all", "--", remote))


def _waiting(root: Path, key: str) -> list[Record]:
    last = _pushed(root).get(key, [""])[0]
    return [record for record in list_records(root, since=last) if record.ref != last]


def _pushed(root: Path) -> dict[str, list[str]]:
    with contextlib.suppress(UserError):
        return dict(read_versioned(root / PUSHED, FORMAT_VERSION)["remotes"])
    return {}


def _note_pushed(root: Path, key: str, refs: list[str]) -> None:
    remotes = _pushed(root) | {key: refs}
    write_json(root / PUSHED, {"format_version": FORMAT_VERSION, "remotes": remotes})
