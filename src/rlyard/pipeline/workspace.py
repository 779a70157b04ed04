"""A workspace: a git and DVC repository with the pipeline's definition and a view of the library.

Stages depend on the library's code under `src/rlyard`. In a checkout that is the code itself. In a
workspace it is a link to the installed package, so one dvc.yaml serves both, an upgrade makes
stages stale just as an edit does, and dvc.lock holds no path of the machine.
"""

from __future__ import annotations

import logging
import os
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from rlyard.pipeline.params.file import ParamsEdit
from rlyard.pipeline.params.presets import preset_values, read_preset
from rlyard.pipeline.paths import LIBRARY, STATE
from rlyard.system.errors import UserError, check_writable
from rlyard.system.files import read_text, rewrite_text
from rlyard.system.locations import PACKAGE, enclosing_workspace, template_folder

log = logging.getLogger(__name__)

TEMPLATE = (
    *(".dvc/config", ".dvc/.gitignore", ".dvcignore", ".gitignore", "dvc.yaml", "params.yaml"),
    *("controllers/README.md", "inputs/README.md", "envs", "flows", "presets", "stages"),
    "prefect.yaml",
)
# What a run writes to. SQLite and DVC would fail on these with errors of their own.
_WRITTEN = (
    *(".dvc/tmp", ".dvc/cache", "dvc.lock", "mlruns", "models", "results", "reports"),
    *(".rlyard", ".rlyard/*", ".rlyard/prefect/*.db"),
)

_EDITOR_FILES = (".*.sw[a-p]", "*~", ".#*", ".DS_Store", ".ipynb_checkpoints/")


class WorkspaceInUse(UserError):
    """Another run holds the workspace's lock."""


def find_workspace() -> Path:
    root = enclosing_workspace()
    if root is None:
        raise UserError("This folder is not in a workspace. Make one with `rlyard init DIR`.")
    return root


def create_workspace(root: Path, preset: str | None = None) -> None:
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
    link_library(root)
    ParamsEdit(root, preset_values(root, preset) if preset else {}).write()

    def git(*arguments: str) -> bool:
        return not subprocess.run(["git", *arguments], cwd=root, capture_output=True).returncode

    known = git("var", "GIT_COMMITTER_IDENT")
    identity = [] if known else ["-c", "user.name=rlyard", "-c", "user.email=rlyard@localhost"]
    message = "Start an rlyard workspace"
    if not (git("init") and git("add", ".") and git(*identity, "commit", "-m", message)):
        log.warning("git could not make the first commit in %s. Make it by hand.", root)


def ignore_editor_files(root: Path) -> None:
    """Add any patterns that .dvcignore lacks. Opening a file would otherwise count as an edit."""
    file = root / ".dvcignore"
    lines = read_text(file).splitlines() if file.exists() else []
    missing = [pattern for pattern in _EDITOR_FILES if pattern not in lines]
    if missing:
        rewrite_text(file, "\n".join([*lines, *missing, ""]))
        print(f"In .dvcignore, added the files that editors keep: {' '.join(missing)}")


def link_library(root: Path) -> None:
    """Point a workspace at the package that is running: after a clone, a move or a reinstall."""
    link = root / LIBRARY
    if link.resolve() != PACKAGE and (link.is_symlink() or not link.exists()):
        if link.is_symlink():
            log.warning("%s now points to %s.", LIBRARY, PACKAGE)
            link.unlink()
        link.parent.mkdir(exist_ok=True)
        link.symlink_to(PACKAGE, target_is_directory=True)
    check_library(root)


def check_library(root: Path) -> None:
    """Refuse to run code other than that which DVC watches."""
    link = root / LIBRARY
    # A temporary experiment of a checkout is a copy of it.
    original = Path(os.environ.get("DVC_ROOT") or root) / LIBRARY
    if PACKAGE not in (link.resolve(), original.resolve()):
        cure = "`rlyard run` links it anew" if link.is_symlink() else "Use this checkout's .venv"
        raise UserError(f"DVC watches {link.resolve()}, but {PACKAGE} is running. {cure}.")


@contextmanager
def exclusive(root: Path, wait: bool = False) -> Iterator[None]:
    """Keep a second run out. DVC's own locks go by process id, so fail between containers."""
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
