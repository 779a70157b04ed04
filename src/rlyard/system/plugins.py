"""Importing the user's own code, named as `module:factory`."""

from __future__ import annotations

import atexit
import importlib
import pkgutil
import re
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType
from typing import Any

from rlyard.system.errors import UserError, suggestion
from rlyard.system.file_notes import note_own_module, unnoted
from rlyard.system.files import folder_hash
from rlyard.system.installed import IMPORT_PATH
from rlyard.system.locations import enclosing_workspace

_REFERENCE = re.compile(r"[A-Za-z_][\w.]*:[A-Za-z_]\w*")
_checked: set[str] = set()  # The top-level modules that were checked not to be shadowed.


def is_reference(text: str) -> bool:
    return _REFERENCE.fullmatch(text) is not None


def subpackages(package: str) -> list[ModuleType]:
    """Import each folder of one of our packages, in alphabetical order."""
    found = pkgutil.iter_modules(importlib.import_module(package).__path__, f"{package}.")
    return [importlib.import_module(each.name) for each in found if each.ispkg]


@contextmanager
def refusing_exit(reference: str) -> Iterator[None]:
    """Turn a `sys.exit` in the user's code into an error, so that the stage can't end silently."""
    try:
        yield
    except SystemExit as error:
        raise UserError(
            f"{reference} called sys.exit({error.code!r}) before its work was done."
        ) from None


def search_folders(workspace: Path | None = None) -> list[Path]:
    """Return the folders that are searched for modules, after the installed packages.

    Given a workspace, they are those of its stages. Otherwise the current folder comes first.
    """
    start, workspace = workspace or Path.cwd(), workspace or enclosing_workspace()
    inside = [workspace / "controllers", workspace / "inputs", workspace] if workspace else []
    return list(dict.fromkeys([start, *inside]))


def _places(spec: ModuleSpec | None) -> list[Path]:
    """Return a module's file, a package's folder, or each folder of code with no `__init__.py`."""
    if spec is None:
        return []
    if spec.submodule_search_locations is None:
        return [Path(spec.origin)] if spec.has_location and spec.origin else []
    folders = [Path(each) for each in spec.submodule_search_locations]
    return folders if spec.origin else [each for each in folders if any(each.rglob("*.py"))]


def _find_in(top: str, folders: Sequence[str | Path]) -> ModuleSpec | None:
    PathFinder.invalidate_caches()
    return PathFinder.find_spec(top, [str(folder) for folder in folders])


def module_places(top: str, workspace: Path) -> list[Path]:
    """Return where the workspace's stages would now find a top-level module. Imports nothing."""
    found = _find_in(top, [*IMPORT_PATH, *search_folders(workspace)])
    # An editable install may come with a finder of its own.
    others = (finder.find_spec(top, None) for finder in sys.meta_path if finder is not PathFinder)
    return _places(found or next(filter(None, others), None))


def local_source(reference: str) -> Path | None:
    """Return the file or package that `reference` names, if it is local. Imports nothing.

    It is found by Python's own rules, so a folder such as models/ doesn't hide a models.py.
    """
    top = reference.partition(":")[0].partition(".")[0]
    return next(iter(_places(_find_in(top, search_folders()))), None)


def _refuse_hidden_source(top: str, reference: str) -> None:
    """Raise if another module shadows the user's, since edits to it would then have no effect."""
    local = [spec for folder in search_folders() if (spec := _find_in(top, [folder]))]
    sources = [place for spec in local if spec.origin for place in _places(spec)]
    if not sources:
        return
    if top in sys.stdlib_module_names:
        raise UserError(f"{reference}: Python has a module {top} of its own. Rename {sources[0]}.")
    installed = _find_in(top, IMPORT_PATH)
    used, *hidden = (_places(installed) if installed and installed.origin else []) + sources
    for other in hidden:
        if other.resolve() != used.resolve() and folder_hash(other) != folder_hash(used):
            raise UserError(
                f"{reference}: there are two modules named {top}, and {used} would hide {other}. "
                "Rename or remove one of them."
            )


def _add_search_folders() -> None:
    sys.path.extend(str(folder) for folder in search_folders() if str(folder) not in sys.path)
    # A stage's script has its own folder first, where train.py would hide the user's train.py.
    if (workspace := enclosing_workspace()) and sys.path[0] == str(workspace / "stages"):
        sys.path.append(sys.path.pop(0))


def import_own(module_name: str, reference: str) -> ModuleType:
    note_own_module(module_name)
    _add_search_folders()
    if (top := module_name.partition(".")[0]) not in _checked:
        _refuse_hidden_source(top, reference)
        _checked.add(top)
    importlib.invalidate_caches()
    try:
        with refusing_exit(reference):
            return importlib.import_module(module_name)
    except ModuleNotFoundError as error:
        raise UserError(
            f"{reference}: no module named {error.name}. "
            "Put it in controllers/ (an environment in inputs/), or install it."
        ) from None


def import_factory(reference: str) -> Callable[..., Any]:
    module_name, _, name = reference.partition(":")
    module = import_own(module_name, reference)
    factory: Callable[..., Any] | None = getattr(module, name, None)
    if not callable(factory):
        public = [key for key, value in vars(module).items() if callable(value) and key[0] != "_"]
        hint = suggestion(name, public)
        raise UserError(f"{reference}: {module_name} has no function or class {name}. {hint}")
    return factory


def portable_factory(
    reference: str, find: Callable[[str], Callable[[], Any]] = import_factory
) -> Callable[[], Any]:
    """Return a factory that carries the user's local code, so it works on another machine.

    There, `find` turns the reference into the factory that is called.
    """
    source = local_source(reference) if ":" in reference else None
    if source is None:
        return partial(_open_with, reference, {}, find)
    files = [*source.parent.glob("*.py"), *(source.rglob("*.py") if source.is_dir() else ())]
    with unnoted():  # Only those that are then imported are inputs.
        code = {file.relative_to(source.parent): file.read_bytes() for file in files}
    return partial(_open_with, reference, code, find)


def _open_with(reference: str, code: dict[Path, bytes], find: Callable[[str], Any]) -> Any:
    if code and not local_source(reference) and reference.partition(":")[0] not in sys.modules:
        folder = tempfile.TemporaryDirectory(prefix="rlyard-")
        atexit.register(folder.cleanup)
        for path, content in code.items():
            (Path(folder.name) / path).parent.mkdir(parents=True, exist_ok=True)
            (Path(folder.name) / path).write_bytes(content)
        sys.path.append(folder.name)
    return find(reference)()


def source_hash(reference: str) -> str | None:
    """Return a hash of the local module or package that `reference` names, for a prepared task."""
    source = local_source(reference) if ":" in reference else None
    return folder_hash(source) if source else None
