"""Importing the user's own code, named as `module:factory`."""

from __future__ import annotations

import atexit
import importlib
import pkgutil
import re
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any

from rlyard.system.errors import UserError, suggestion
from rlyard.system.files import folder_hash
from rlyard.system.locations import enclosing_workspace

_REFERENCE = re.compile(r"[A-Za-z_][\w.]*:[A-Za-z_]\w*")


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


def search_folders() -> list[Path]:
    """Where modules are looked for after the installed packages."""
    workspace = enclosing_workspace()
    inside = [workspace / "controllers", workspace / "inputs", workspace] if workspace else []
    return [Path.cwd(), *inside]


def local_source(reference: str) -> Path | None:
    """The file or package that `reference` names, if it is local. Imports nothing."""
    top = reference.partition(":")[0].partition(".")[0]
    for folder in search_folders():
        for path in (folder / f"{top}.py", folder / top):
            if path.exists():
                return path
    return None


def import_own(module_name: str, reference: str) -> ModuleType:
    sys.path.extend(str(folder) for folder in search_folders() if str(folder) not in sys.path)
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


def portable_factory(reference: str) -> Callable[[], Any]:
    """A factory that carries the user's local code, so it works on a machine without our files."""
    source = local_source(reference)
    if source is None:
        return partial(_open_with, reference, {})
    files = [*source.parent.glob("*.py"), *(source.rglob("*.py") if source.is_dir() else ())]
    return partial(
        _open_with, reference, {f.relative_to(source.parent): f.read_bytes() for f in files}
    )


def _open_with(reference: str, code: dict[Path, bytes]) -> Any:
    if code and not local_source(reference) and reference.partition(":")[0] not in sys.modules:
        folder = tempfile.TemporaryDirectory(prefix="rlyard-")
        atexit.register(folder.cleanup)
        for path, content in code.items():
            (Path(folder.name) / path).parent.mkdir(parents=True, exist_ok=True)
            (Path(folder.name) / path).write_bytes(content)
        sys.path.append(folder.name)
    return import_factory(reference)()


def source_hash(reference: str) -> str | None:
    """A hash of the user's own code, so that editing it makes the later stages stale."""
    source = local_source(reference) if ":" in reference else None
    if source is None:
        return None
    # A module may use its neighbours in inputs/, and a package anything inside it.
    source = source.parent if source.parent.name == "inputs" else source
    return folder_hash(source)
