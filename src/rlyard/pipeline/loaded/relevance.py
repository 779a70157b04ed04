"""Telling the files that a result may come from, among all that a process opens or names."""

from __future__ import annotations

import ast
import itertools
import os
from pathlib import Path

from rlyard.pipeline.loaded.present import TOOL_STATE, Present
from rlyard.pipeline.paths import LIBRARY
from rlyard.system.file_notes import STANDARD_LIBRARY, Note
from rlyard.system.installed import IMPORT_PATH
from rlyard.system.locations import cache_folder
from rlyard.system.variables import may_change_a_result

NEVER_INPUTS = ("/__pycache__", ".dist-info", ".egg-info", "/_virtualenv.py")  # Parts of a path.
SELDOM_INPUTS = (".log", ".md", ".jsonl", ".png", ".gif", ".mp4")  # Being named is not enough.
_SYSTEM: tuple[str, ...] = ("/run/", "/lib/", "/usr/lib/", "/usr/lib64/", "/usr/share/")
_SYSTEM += (str(Path(STANDARD_LIBRARY).with_name("python3")),)  # The folder, and its zip file.
_READ_BY_STAGES = ("params.yaml", "dvc.yaml", ".dvcignore", ".gitignore", "envs")
# These parts of the library can't change a result.
_ORCHESTRATION = tuple(
    f"{LIBRARY}/{folder}/" for folder in ("cli", "migrations", "pipeline", "tracking")
)


def _is_in_library(key: str) -> bool:
    return key.startswith(f"{LIBRARY}/")


def needs_own_code(key: str, note: Note) -> bool:
    """Return True for files that count only if the user's code runs.

    They are our library's, which settings files cover otherwise, and loose ones beside packages.
    """
    return _is_in_library(key) or str(Path(note.name).parent) in IMPORT_PATH


def is_input(key: str, note: Note, present: Present) -> bool:
    """Return whether a path that belongs to no installed package may have changed the result."""
    if _is_in_library(key):
        return not key.startswith(_ORCHESTRATION) and note.kind == "read"
    if note.kind != "listed" and Path(note.name).exists() and not Path(note.name).is_file():
        return False
    if note.state is None and (note.kind == "named" or not note.by_user):
        return False
    is_code = key.endswith((".py", ".so")) and note.state is not None
    if Path(key).is_absolute():
        is_system = key.startswith(_SYSTEM) and "site-packages" not in key
        return (note.by_user or is_code) and not (is_system or _is_in_our_cache(key))
    top = key.partition(os.sep)[0]
    if top in TOOL_STATE or (top in _READ_BY_STAGES and not (note.by_user or is_code)):
        return False
    if present.is_output(key) and (note.kind == "named" or not note.by_user):
        return False
    return is_code or not present.is_ignored(key)


def _is_in_our_cache(path: str) -> bool:
    """Return True for a download or a side environment, which locks and settings stand for."""
    return path.startswith(f"{cache_folder()}{os.sep}")


def top_name(source: Path) -> str:
    """Return the name of the module, or of the outermost package that it belongs to."""
    packages = itertools.takewhile(lambda each: (each / "__init__.py").exists(), source.parents)
    return [source.stem, *(package.name for package in packages)][-1]


def _nodes_of(source: Path) -> list[ast.AST]:
    try:
        return list(ast.walk(ast.parse(source.read_bytes())))
    except (OSError, SyntaxError, ValueError):
        return []


def variables_named_in(source: Path) -> set[str]:
    """Return the texts in a module that may name environment variables, if it reads any."""
    nodes = _nodes_of(source)
    used = {getattr(node, key, None) for node in nodes for key in ("attr", "id")}
    if used.isdisjoint({"environ", "getenv"}):
        return set()
    values = (node.value for node in nodes if isinstance(node, ast.Constant))
    return {value for value in values if isinstance(value, str) and may_change_a_result(value)}


def paths_named_in(source: Path, present: Present) -> tuple[list[str], list[str]]:
    """Return the files, and the workspace's folders, that the texts in a module name.

    A text may be a path from the workspace or from the module's folder.
    """
    values = {node.value for node in _nodes_of(source) if isinstance(node, ast.Constant)}
    texts = [value for value in values if isinstance(value, str) and value.strip("./")]
    paths = {
        os.path.normpath(top / text) for text in texts for top in (present.root, source.parent)
    }
    # Unlike pathlib, os.path raises on no name, however odd.
    keys = {present.key_of(path) for path in filter(os.path.isdir, paths)} - paths
    folders = keys - {".", LIBRARY.parts[0], *TOOL_STATE}
    files = sorted(filter(os.path.isfile, paths))
    return files, sorted(folder for folder in folders if not present.is_ignored(folder))
