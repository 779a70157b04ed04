"""The code that a model carries, and the libraries that this code needs.

The code is moved into a package that is named by its hash. So it never hides or mixes with an
installed rlyard, the user's own modules, or the code of another model in the same process.
"""

from __future__ import annotations

import ast
import functools
import hashlib
import io
import re
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Collection, Iterable, Iterator, Mapping
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from rlyard.system.errors import USER_ERROR_EXIT, UserError
from rlyard.system.files import read_json


class CarriedCode(NamedTuple):
    package: str
    archive: bytes  # A zip file, from which Python imports that package.
    libraries: frozenset[str]  # The distributions that it imports.


def code_for(policy: Path, task: Path) -> CarriedCode:
    """Return the code that plays a policy, or raise if the policy can't be served."""
    with tempfile.TemporaryDirectory() as scratch:
        result = Path(scratch, "loaded.json")
        command = [sys.executable, "-P", "-m", "rlyard.serving.trial", policy, task, result]
        trial = subprocess.run(list(map(str, command)), capture_output=True, text=True)
        if trial.returncode:
            is_users = trial.returncode == USER_ERROR_EXIT
            cause = trial.stderr.rpartition("error: ")[2] if is_users else trial.stderr
            raise UserError(f"{policy} can't be served: {cause.strip()}")
        loaded = read_json(result)
    sources = {_path_of(*each): Path(each[1]).read_bytes() for each in loaded["files"].items()}
    package = (
        f"rlyard_model_{hashlib.sha256(repr(sorted(sources.items())).encode()).hexdigest()[:16]}"
    )
    trees = {path: ast.parse(source) for path, source in sources.items()}
    carried = {name.partition(".")[0] for name in loaded["files"]}
    imported = {name.partition(".")[0] for tree in trees.values() for name in _imports(tree)}
    tops = (imported & set(loaded["modules"])) - carried - sys.stdlib_module_names
    libraries = frozenset(name for top in tops for name in _distributions().get(top, ()))
    mover = _Mover(package, carried)
    moved = {path: ast.unparse(mover.visit(tree)) for path, tree in trees.items()}
    return CarriedCode(package, _zipped(package, moved), libraries)


_distributions = functools.cache(metadata.packages_distributions)


def _path_of(module: str, file: str) -> Path:
    path = Path(*module.split("."))
    return path / "__init__.py" if Path(file).name == "__init__.py" else path.with_suffix(".py")


def _imports(tree: ast.AST) -> Iterator[str]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (each.name for each in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            yield node.module


class _Mover(ast.NodeTransformer):
    """Rewrites a module so that it imports the `carried` top-level names from within `package`."""

    def __init__(self, package: str, carried: Collection[str]) -> None:
        self._package, self._carried = package, carried

    def _moved(self, name: str) -> str:
        return f"{self._package}.{name}" if name.partition(".")[0] in self._carried else name

    def visit_ImportFrom(self, node: ast.ImportFrom) -> ast.AST:
        if node.module and not node.level:
            node.module = self._moved(node.module)
        return node

    def visit_Import(self, node: ast.Import) -> list[ast.stmt]:
        lines = []
        for each in node.names:
            top, moved = each.name.partition(".")[0], self._moved(each.name)
            if each.asname:
                lines.append(f"import {moved} as {each.asname}")
            elif moved == each.name:
                lines.append(f"import {moved}")
            else:
                lines.append(f"{top} = __import__({moved!r}).{top}")
        return ast.parse("\n".join(lines)).body

    def visit_Constant(self, node: ast.Constant) -> ast.AST:
        """Move the modules that rlyard imports by their names."""
        if isinstance(node.value, str) and re.fullmatch(r"rlyard\.[\w.]+(:\w+)?", node.value):
            node.value = self._moved(node.value)
        return node

    def visit_Call(self, node: ast.Call) -> ast.AST:
        """Switch off Numba's cache, which would need a folder to write to."""
        if ast.unparse(node.func).rpartition(".")[2] in ("jit", "njit", "vectorize"):
            node.keywords = [each for each in node.keywords if each.arg != "cache"]
        return self.generic_visit(node)


def _zipped(package: str, sources: Mapping[Path, str]) -> bytes:
    """Return a zip file of the package, which has the same bytes whenever it is made."""
    empty = {folder / "__init__.py": "" for path in sources for folder in path.parents}
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        for path, text in sorted((empty | dict(sources)).items()):
            entry = zipfile.ZipInfo(f"{package}/{path.as_posix()}")
            archive.writestr(entry, text, zipfile.ZIP_DEFLATED, 9)
    return content.getvalue()


def pins(libraries: Iterable[str]) -> list[str]:
    """Return `name==version` for each installed library, without a build's label such as +cpu."""
    names = sorted(set(map(canonicalize_name, libraries)))
    return [f"{name}=={Version(metadata.version(name)).public}" for name in names]


def with_dependencies(libraries: Iterable[str]) -> set[str]:
    """Return these libraries, and each installed one that they need, directly or not."""
    found: set[str] = set()
    waiting = list(libraries)
    while waiting:
        if (name := canonicalize_name(waiting.pop())) in found:
            continue
        try:
            needs = map(Requirement, metadata.requires(name) or ())
        except metadata.PackageNotFoundError:
            continue
        found.add(name)
        waiting += [n.name for n in needs if not n.marker or n.marker.evaluate({"extra": ""})]
    return found
