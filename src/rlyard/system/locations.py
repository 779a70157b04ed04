"""Where the package, its workspace template and its cache are."""

from __future__ import annotations

import os
from pathlib import Path

PACKAGE = Path(__file__).resolve().parents[1]


def template_folder() -> Path:
    """The files that make a workspace: inside an installed package, or the checkout's own."""
    packaged = PACKAGE / "_template"
    return packaged if packaged.is_dir() else PACKAGE.parents[1]


def cache_folder() -> Path:
    """Downloads and side environments, shared by all of a user's workspaces."""
    import platformdirs  # Here, since side environments lack it.

    return Path(os.environ.get("RLYARD_CACHE") or platformdirs.user_cache_dir("rlyard")).resolve()


def enclosing_workspace() -> Path | None:
    """The workspace that the current folder is in, if any."""
    for folder in (Path.cwd(), *Path.cwd().parents):
        if (folder / "dvc.yaml").is_file() and (folder / "stages").is_dir():
            return folder
    return None
