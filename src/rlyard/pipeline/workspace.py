"""Making, finding and locking a workspace: a git and DVC repository with a pipeline's definition.

A workspace holds no path of the machine, so a clone of it runs wherever rlyard is installed.
"""

from __future__ import annotations

import logging
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from rlyard.pipeline.params.file import ParamsEdit
from rlyard.pipeline.params.presets import preset_values, read_preset
from rlyard.pipeline.paths import STATE
from rlyard.system.errors import UserError, check_writable
from rlyard.system.locations import enclosing_workspace, template_folder
from rlyard.tracking.workspace_name import make_up_name

log = logging.getLogger(__name__)

TEMPLATE = (
    *(".dvc/config", ".dvc/.gitignore", ".dvcignore", ".gitignore", "dvc.yaml", "params.yaml"),
    *("controllers/README.md", "inputs/README.md", "envs", "flows", "presets", "stages"),
    "prefect.yaml",
)
# A run writes to these paths. If one is read-only, SQLite and DVC fail with obscure errors.
_WRITTEN = (
    *(".dvc/tmp", ".dvc/cache", "dvc.lock", "mlruns", "models", "results", "reports"),
    *(".rlyard", ".rlyard/*", ".rlyard/prefect/*.db"),
)


class WorkspaceInUse(UserError):
    """Another run holds the workspace's lock."""


def find_workspace() -> Path:
    """Return the workspace that the current folder is in."""
    root = enclosing_workspace()
    if root is None:
        raise UserError("This folder is not in a workspace. Make one with `rlyard init DIR`.")
    return root


def create_workspace(root: Path, preset: str | None = None) -> None:
    """Make a workspace in a new or empty folder, and commit its files."""
    template = template_folder()
    if preset:
        read_preset(template, preset)  # A wrong name is refused before anything is made.
    if root.exists() and (root.is_file() or any(root.iterdir())):
        raise UserError(f"{root} is not empty. Choose a new folder.")
    if not shutil.which("git"):
        raise UserError("A workspace needs git, which is not installed.")
    for name in TEMPLATE:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        if (template / name).is_dir():
            shutil.copytree(template / name, root / name, ignore=shutil.ignore_patterns("__py*__"))
        else:
            shutil.copyfile(template / name, root / name)
    ParamsEdit(root, preset_values(root, preset) if preset else {}).write()
    make_up_name(root)

    def git(*arguments: str) -> bool:
        return not subprocess.run(["git", *arguments], cwd=root, capture_output=True).returncode

    known = git("var", "GIT_COMMITTER_IDENT")
    identity = [] if known else ["-c", "user.name=rlyard", "-c", "user.email=rlyard@localhost"]
    message = "Start an rlyard workspace"
    if not (git("init") and git("add", ".") and git(*identity, "commit", "-m", message)):
        log.warning("git could not make the first commit in %s. Make it by hand.", root)


@contextmanager
def exclusive(root: Path, wait: bool = False) -> Iterator[None]:
    """Lock a workspace against a second run. DVC's own locks don't work between containers."""
    check_writable(root, *(path for pattern in _WRITTEN for path in root.glob(pattern)))
    (root / STATE).mkdir(exist_ok=True)
    lock = FileLock(root / STATE / "run.lock", blocking=False, is_singleton=True)
    try:
        lock.acquire()
    except Timeout:
        if not wait:
            raise WorkspaceInUse(f"Another run is using {root}. Wait for it to end.") from None
        log.warning("Waiting for another run that is using %s.", root)
        lock.acquire(blocking=True, poll_interval=1)
    try:
        yield
    finally:
        lock.release()
