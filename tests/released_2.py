"""Finding and unpacking the files in released/2, which the second release wrote."""

import json
import shutil
from pathlib import Path

from rlyard.system.locations import PACKAGE

STORED = Path(__file__).parent / "released/2"
TASKS = STORED / "tasks"


def read(path):
    return json.loads(path.read_text())


def link_library(root):
    """Give a workspace the link to the installed package that both releases made."""
    (root / "src").mkdir()
    (root / "src/rlyard").symlink_to(PACKAGE)


def unpack_workspace(root):
    """Copy the stored workspace to `root`, and restore the parts that git can't hold."""
    shutil.copytree(STORED / "workspace", root)
    for file in list(root.rglob("gitignore")):
        file.rename(file.with_name(".gitignore"))
    for folder in (STORED / "empty-folders.txt").read_text().splitlines():
        (root / folder).mkdir(parents=True, exist_ok=True)
    link_library(root)
    return root
