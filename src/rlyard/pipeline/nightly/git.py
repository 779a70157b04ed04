"""Running git where nobody is watching: it runs no hook, asks nothing and never hangs."""

from __future__ import annotations

import contextlib
import hashlib
import os
import signal
import subprocess
from collections.abc import Mapping
from pathlib import Path

from rlyard.system.errors import UserError
from rlyard.system.secret_values import hide_secrets

TIMEOUT = "RLYARD_GIT_TIMEOUT"  # This variable gives the seconds that one command may take.
_DEFAULT_SECONDS = 600
_SETTINGS = (
    *(f"core.hooksPath={os.devnull}", "core.fsmonitor=false", "maintenance.auto=false"),
    *("gc.auto=0", "core.splitIndex=false", "core.sparseCheckout=false"),
    *("credential.interactive=false", "http.lowSpeedLimit=1", "http.lowSpeedTime=120"),
)
_VARIABLES = {
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_ASKPASS": "",
    "GCM_INTERACTIVE": "never",
    "SSH_ASKPASS_REQUIRE": "never",
    "GIT_OPTIONAL_LOCKS": "0",
    "GIT_LITERAL_PATHSPECS": "1",
    "LC_ALL": "C",
}
_UNSET = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")  # A hook that starts a run has these set.


class GitError(UserError):
    """A git command has failed. The message has what git said."""


def git(
    folder: Path, *arguments: str, stdin: str = "", variables: Mapping[str, str] | None = None
) -> str:
    """Return what a git command prints, without the last line end."""
    settings = (word for setting in _SETTINGS for word in ("-c", setting))
    inherited = {name: value for name, value in os.environ.items() if name not in _UNSET}
    seconds = float(os.environ.get(TIMEOUT) or _DEFAULT_SECONDS)
    # In a session of its own, git and ssh have no terminal on which to ask for a password.
    with subprocess.Popen(
        ["git", *settings, *arguments],
        cwd=folder,
        env=inherited | _VARIABLES | dict(variables or {}),
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        start_new_session=True,
    ) as process:
        try:
            printed, errors = process.communicate(os.fsencode(stdin), timeout=seconds)
        except BaseException as error:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGTERM)  # git removes its lock files on this signal.
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(5)
            process.kill()
            if isinstance(error, subprocess.TimeoutExpired):
                limit = f"{seconds:g} seconds, the limit that {TIMEOUT} sets"
                raise GitError(f"git {arguments[0]} did not end in {limit}.") from None
            raise
    if process.returncode:
        said = " ".join(errors.decode(errors="replace").split())
        raise GitError(f"git {arguments[0]}: {hide_secrets(said)}")
    return os.fsdecode(printed).removesuffix("\n")


def git_or_none(folder: Path, *arguments: str) -> str | None:
    """Return git's answer to a question, or None if it has none."""
    with contextlib.suppress(GitError):
        return git(folder, *arguments)
    return None


def is_in_repository(folder: Path) -> bool:
    try:
        git(folder, "rev-parse", "--git-dir")
    except GitError as error:
        if "not a git repository" in str(error):
            return False
        raise
    return True


def commit_of(folder: Path, name: str) -> str | None:
    return git_or_none(folder, "rev-parse", "--verify", "--end-of-options", f"{name}^{{commit}}")


def prefix_of(root: Path) -> str:
    """Return a workspace's path in its repository, with a slash at the end, or else nothing."""
    return git(root, "rev-parse", "--show-prefix")


def refs_of(root: Path, kind: str) -> str:
    """Return where a workspace keeps its refs of one kind. A repository may have several."""
    prefix = prefix_of(root)
    own = f"/in-{hashlib.sha256(os.fsencode(prefix)).hexdigest()[:8]}" if prefix else ""
    return f"refs/rlyard/{kind}{own}"


def blobs_in(root: Path, commit: str) -> dict[str, str]:
    """Return the git object of each file of a commit, by its path from the repository's top."""
    rows = git(root, "ls-tree", "-r", "-z", "--full-tree", commit).split("\0")[:-1]
    return {path: head.split()[2] for head, _, path in (row.partition("\t") for row in rows)}
