"""Where the package, its workspace template and its cache are."""

from __future__ import annotations

import os
from pathlib import Path

PACKAGE = Path(__file__).resolve().parents[1]


def template_folder() -> Path:
    """Return the folder with a new workspace's files: in the installed package, or the checkout."""
    packaged = PACKAGE / "_template"
    return packaged if packaged.is_dir() else PACKAGE.parents[1]


def cache_folder() -> Path:
    """Return the folder for downloads and side environments, which all workspaces share."""
    import platformdirs  # Here, since side environments lack it.

    return Path(os.environ.get("RLYARD_CACHE") or platformdirs.user_cache_dir("rlyard")).resolve()


def enclosing_workspace() -> Path | None:
    """Return the workspace that contains the current folder, or None."""
    for folder in (Path.cwd(), *Path.cwd().parents):
        if (folder / "dvc.yaml").is_file() and (folder / "stages").is_dir():
            return folder
    return None
