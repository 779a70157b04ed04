"""The name that keeps a workspace apart from others on a shared MLflow server.

`rlyard init` makes a name up and commits it, so that a moved or cloned workspace keeps it.
"""

from __future__ import annotations

import hashlib
import re
import secrets
import subprocess
from collections.abc import Iterable
from pathlib import Path

from ruamel.yaml import YAML, YAMLError

from rlyard.system.errors import UserError
from rlyard.system.files import read_versioned, write_json

FILE, FORMAT_VERSION = "workspace.json", 1
NAME_PATTERN = r"^[A-Za-z0-9][A-Za-z0-9_.-]{0,63}$"


def workspace_name(root: Path) -> str:
    """Return `nightly.name`, or else the name that was made up for the workspace."""
    return chosen_name(root) or made_up_name(root)


def chosen_name(root: Path) -> str | None:
    """Return `nightly.name`. The rest of params.yaml need not be valid."""
    try:
        params = YAML(typ="safe").load(root / "params.yaml")
    except FileNotFoundError:
        return None
    except YAMLError:
        raise UserError("params.yaml is not valid YAML, so nightly.name can't be read.") from None
    block = params.get("nightly") if isinstance(params, dict) else None
    name = block.get("name") if isinstance(block, dict) else None
    return None if name is None else _checked(name, "params.yaml: nightly.name")


def made_up_name(root: Path) -> str:
    """Return the stored name. A workspace from an earlier release is named by its first commit."""
    if not (root / FILE).exists():
        if first := _git(root, "rev-list", "--first-parent", "--max-parents=0", "HEAD"):
            origin = first + _git(root, "rev-parse", "--show-prefix")
            return f"workspace-{hashlib.sha256(origin.encode()).hexdigest()[:8]}"
        make_up_name(root)
    return _checked(read_versioned(root / FILE, FORMAT_VERSION).get("name"), f"{FILE}: name")


def make_up_name(root: Path) -> None:
    """Store a new name: the folder's name, and eight random digits."""
    folder = "-".join(re.findall(r"[A-Za-z0-9]+", root.resolve().name))[:40] or "workspace"
    name = f"{folder}-{secrets.token_hex(4)}"
    write_json(root / FILE, {"format_version": FORMAT_VERSION, "name": name})


def has_any_commit(root: Path, commits: Iterable[str]) -> bool:
    """Return whether any of these commits is in the workspace's history."""
    return not set(_git(root, "rev-list", "--all", "--reflog").split()).isdisjoint(commits)


def _checked(name: object, key: str) -> str:
    if not (isinstance(name, str) and re.fullmatch(NAME_PATTERN, name)):
        raise UserError(f"{key} should be at most 64 letters, digits, dots, dashes or underscores.")
    return name


def _git(root: Path, *arguments: str) -> str:
    """Return what git prints, or nothing if there is no repository or no commit yet."""
    done = subprocess.run(["git", *arguments], cwd=root, capture_output=True, text=True)
    if done.returncode and "safe.directory" in done.stderr:  # Another name would be made up.
        raise UserError(f"git refuses to read {root}. {done.stderr.strip()}")
    return "" if done.returncode else done.stdout.strip()
