"""Which files of code a stage runs: those that its script and its algorithms import."""

from __future__ import annotations

import ast
import functools
import hashlib
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from rlyard.pipeline.paths import LIBRARY
from rlyard.system.files import files_in
from rlyard.system.plugins import local_source

# These can't change a result, and their imports are not followed.
_ORCHESTRATION = (
    *("rlyard.cli", "rlyard.pipeline", "rlyard.tracking"),
    *("rlyard.system.local_ray", "rlyard.system.privacy", "rlyard.system.subprocesses"),
)
# A script that imports this is from an earlier release, and what it runs goes through compat/.
_RELEASED_SCRIPT = "rlyard.pipeline.stage.run_stage"
_RESULT_FOLDERS = ("agents", "compat", "data", "evaluation", "learning", "system", "tasks")
# How a module names a script that it starts in another process.
_SIBLING_SCRIPT = re.compile(rb'Path\(__file__\)\.with_name\("(\w+)\.py"\)')
_DYNAMIC_IMPORT = re.compile(rb"importlib|__import__|runpy|\bexec\(|sys\.path")


class CodeFiles:
    """Paths are relative to the workspace, which must be the current folder."""

    def __init__(self, is_ignored: Callable[[str], bool]) -> None:
        self._is_ignored = is_ignored
        self._imports: dict[Path, set[str]] = {}
        self._library_file = functools.cache(_library_file)

    def of_script(self, name: str) -> set[Path]:
        """What a stage's script imports, or calls as `module:function` in a side environment."""
        script = Path("stages", f"{name}.py")
        if not script.exists():
            return set()
        if _RELEASED_SCRIPT in self._imports_of(script):
            return self._files_in(LIBRARY / folder for folder in _RESULT_FOLDERS)
        called = re.findall(r"[\"'](rlyard\.[\w.]+):", script.read_text(encoding="utf-8"))
        return self.of_modules([*self._imports_of(script), *called]) | self._own_imports(script)

    def of_modules(self, modules: Iterable[str]) -> set[Path]:
        """The library's modules, each of which may be a `module:name`, and all that they import."""
        pending = {self._library_file(module.partition(":")[0]) for module in modules}
        found: set[Path] = set()
        while pending:
            if file := pending.pop():
                found.add(file)
                pending |= set(map(self._library_file, self._imports_of(file))) - found
        return found

    def of_folder(self, package: str) -> set[Path]:
        """A package's `__init__.py` with all that it imports, and the package's data files."""
        folder = LIBRARY.joinpath(*package.split(".")[1:])
        data = {file for file in self._files_in([folder]) if file.suffix != ".py"}
        return self.of_modules([package]) | data

    def of_own(self, reference: str) -> set[Path]:
        """A user's module, the modules that it imports, and the data files in controllers/."""
        source = local_source(reference)
        if source is None:
            return set()
        code = self._files_in([source.relative_to(Path.cwd())])
        code |= {file for each in code if each.suffix == ".py" for file in self._own_imports(each)}
        beside = self._files_in([Path("controllers")]) - {Path("controllers/README.md")}
        if any(_DYNAMIC_IMPORT.search(file.read_bytes()) for file in code):
            code |= beside
        data = {file for file in beside if file.suffix != ".py" and ".linked" not in file.parts}
        return code | data | self.imported_by(code)

    def imported_by(self, paths: Iterable[Path]) -> set[Path]:
        """The library's files that the user's modules or packages import, directly or not."""
        own = self.own_modules(paths)
        return self.of_modules(name for file in own for name in self._imports_of(file))

    def own_modules(self, paths: Iterable[Path]) -> set[Path]:
        """The Python files at these paths, and the workspace's modules that they import."""
        own = {file for file in self._files_in(paths) if file.suffix == ".py"}
        return own | {file for each in own for file in self._own_imports(each)}

    def _own_imports(self, file: Path) -> set[Path]:
        """The workspace's modules that this one imports, directly or not."""
        pending, found = [file], set[Path]()
        while pending:
            for name in self._imports_of(pending.pop()):
                source = None if name.partition(".")[0] in ("", "rlyard") else local_source(name)
                files = self._files_in([source.relative_to(Path.cwd())]) if source else set()
                new = {each for each in files if each.suffix == ".py"} - found
                found |= new
                pending += new
        return found

    def _files_in(self, paths: Iterable[Path]) -> set[Path]:
        files = (file for path in paths for file in files_in(path))
        return {file for file in files if not self._is_ignored(str(file.absolute()))}

    def _imports_of(self, file: Path) -> set[str]:
        if file not in self._imports:
            is_ours = file.is_relative_to(LIBRARY)
            package = ["rlyard", *file.parent.relative_to(LIBRARY).parts] if is_ours else []
            scripts = _SIBLING_SCRIPT.findall(file.read_bytes()) if is_ours else []
            try:
                self._imports[file] = set(_imported_names(ast.parse(file.read_bytes()), package))
                self._imports[file] |= {".".join([*package, name.decode()]) for name in scripts}
            except SyntaxError:  # The stage that imports it will say so.
                self._imports[file] = set()
        return self._imports[file]


def hashes_of(files: Iterable[Path]) -> dict[str, str]:
    return {
        str(file): hashlib.md5(file.read_bytes(), usedforsecurity=False).hexdigest()
        for file in sorted(files)
    }


def digest_of(files: Iterable[Path]) -> str:
    return hashlib.sha256(repr(hashes_of(files)).encode()).hexdigest()[:16]


def _imported_names(node: ast.AST, package: list[str]) -> Iterator[str]:
    """Each as `module` or `module.name`. Imports for the type checker alone are left out."""
    if isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        parents = package[: len(package) + 1 - node.level] if node.level else []
        for alias in node.names:
            yield ".".join(filter(None, [*parents, node.module, alias.name]))
    elif not (isinstance(node, ast.If) and getattr(node.test, "id", "") == "TYPE_CHECKING"):
        for child in ast.iter_child_nodes(node):
            if not isinstance(child, ast.expr):
                yield from _imported_names(child, package)


def _library_file(name: str) -> Path | None:
    top, *parts = name.split(".")
    if top != "rlyard" or name.startswith(_ORCHESTRATION):
        return None
    for length in (len(parts), len(parts) - 1):  # The last part may be a name in a module.
        path = LIBRARY.joinpath(*parts[:length])
        for file in (path.with_suffix(".py"), path / "__init__.py"):
            if length > 0 and file.is_file():
                return file
    return None
