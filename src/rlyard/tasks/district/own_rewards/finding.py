"""Finding the code of the user's reward classes, and telling whether it has changed."""

from __future__ import annotations

import ast
import atexit
import hashlib
import importlib.util
import sys
import tempfile
from collections.abc import Iterator, Sequence
from importlib.machinery import PathFinder
from pathlib import Path

from rlyard.system.errors import UserError
from rlyard.system.file_notes import unnoted
from rlyard.system.locations import enclosing_workspace
from rlyard.system.plugins import search_folders
from rlyard.tasks.district.own_rewards.definition import ClassReward

_unpacked: dict[str, Path] = {}  # The folders of carried code, by its hash.


def _file_of(module: str, folder: Path) -> Path | None:
    path = folder.joinpath(*module.split("."))
    return next(filter(Path.is_file, (path / "__init__.py", path.with_suffix(".py"))), None)


def _homes(module: str, folders: Sequence[Path]) -> list[Path]:
    return [folder for folder in folders if _file_of(module, folder)]


def _on_import_path() -> list[Path]:
    """Return the folders that the user has put on Python's path, such as by PYTHONPATH."""
    folders = (Path(each).absolute() for each in sys.path if each)
    installed = sys.prefix, sys.base_prefix
    stages = (enclosing_workspace() or Path.cwd()) / "stages"
    return [f for f in folders if f != stages and not any(map(f.is_relative_to, installed))]


def stored_folders(modules: Sequence[str], beside_schema: Sequence[Path]) -> tuple[str, ...]:
    """Return the schema's folders that hold one of the modules, relative to any workspace."""
    root = enclosing_workspace()
    homes = (home.absolute() for module in modules for home in _homes(module, beside_schema))
    paths = (h.relative_to(root) if root and h.is_relative_to(root) else h for h in homes)
    return tuple(dict.fromkeys(map(str, paths)))


def code_folders(reward: ClassReward) -> list[Path]:
    """Return the folders from which the reward's modules are imported, their own ones first."""
    root = enclosing_workspace() or Path.cwd()
    usual = list(dict.fromkeys([*(root / each for each in reward.folders), *search_folders()]))
    found = []
    for module in reward.own_modules:
        homes = _homes(module, usual) or _homes(module, _on_import_path())[:1]
        files = [file for home in homes if (file := _file_of(module, home))]
        if other := next((f for f in files if f.read_bytes() != files[0].read_bytes()), None):
            raise UserError(
                f"{reward.title}: there are two modules named {module}, and {files[0]} would hide "
                f"{other}. Rename or remove one of them."
            )
        found += homes[:1] or ([_unpack(reward)] if reward.carried else [])
    return list(dict.fromkeys([*found, *usual]))


def _unpack(reward: ClassReward) -> Path:
    if reward.code not in _unpacked:
        folder = tempfile.TemporaryDirectory(prefix="rlyard-")
        atexit.register(folder.cleanup)
        for path, content in reward.carried.items():
            Path(folder.name, path).parent.mkdir(parents=True, exist_ok=True)
            Path(folder.name, path).write_bytes(content)
        _unpacked[reward.code] = Path(folder.name)
    return _unpacked[reward.code]


def is_installed(module: str) -> bool:
    """Return whether our own environment has a package of that name."""
    spec = PathFinder.find_spec(module.partition(".")[0])
    return bool(spec and spec.origin)


def sources_of(reward: ClassReward) -> dict[str, bytes]:
    """Return the reward's modules and all of the user's that they import, by relative path."""
    folders, waiting, sources = code_folders(reward), reward.own_modules, dict[str, bytes]()
    while waiting:
        module = waiting.pop()
        waiting += filter(None, [module.rpartition(".")[0]])
        for home in _homes(module, folders)[:1]:
            file = _file_of(module, home)
            if file and (path := file.relative_to(home)).as_posix() not in sources:
                with unnoted():  # Only the stages that run the code depend on it.
                    sources[path.as_posix()] = source = file.read_bytes()
                waiting += _imports(_parsed(source, file), package=".".join(path.parent.parts))
    return sources


def _parsed(source: bytes, file: Path | str) -> ast.Module:
    try:
        return ast.parse(source, file)
    except SyntaxError as error:
        raise UserError(f"{file}, line {error.lineno}: {error.msg}.") from None


def _imports(tree: ast.Module, package: str) -> Iterator[str]:
    """Yield each name in a module's import statements that may be another module of the user's."""
    for node in ast.walk(tree):
        names: list[str] = []
        if isinstance(node, ast.Import):
            names = [each.name for each in node.names]
        elif isinstance(node, ast.ImportFrom) and node.level <= package.count(".") + bool(package):
            base = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            names = [f"{base}.{each.name}" for each in node.names]
        yield from (name for name in names if name.partition(".")[0] not in ("rlyard", "citylearn"))


def code_hash(sources: dict[str, bytes]) -> str:
    """Return a hash of the modules that comments and layout don't change."""
    texts = (f"{path}\n{ast.unparse(_parsed(sources[path], path))}" for path in sorted(sources))
    return hashlib.sha256("\n".join(texts).encode()).hexdigest()[:16]
