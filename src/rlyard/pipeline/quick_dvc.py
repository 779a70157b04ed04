"""DVC's command, without parsing the same YAML again for each stage.

Most of `dvc repro`'s own time goes into ruamel's reading of dvc.yaml, params.yaml and dvc.lock.
What it gives is kept here under the hash of the text, so nothing can be out of date. ruamel's C
parser is no way out: it refuses `{policy: mine:make}`.
"""

from __future__ import annotations

import ast
import functools
import hashlib
import io
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

from rlyard.system.companions import quick_imports
from rlyard.system.files import write_text

_LOCK = "dvc.lock"
_FILES = ("dvc.yaml", "params.yaml", _LOCK)


def _store(file: Path) -> Path | None:
    is_ours = file.name in _FILES and (file.parent / ".dvc/tmp").is_dir()
    return file.parent / ".dvc/tmp" / f"parsed-{file.name}.txt" if is_ours else None


def _mark(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _plain(each) for key, each in value.items()}
    return list(map(_plain, value)) if isinstance(value, list) else value


def _remember(store: Path, text: str, data: Any) -> None:
    with suppress(OSError):
        write_text(store, f"{_mark(text)}\n{_plain(data)!r}")


@functools.cache
def remember_parsed_yaml() -> None:
    """For this process. A DVC whose insides have changed is left as it is."""
    try:
        from dvc.utils import strictyaml
        from dvc.utils.serialize import _yaml

        parse, dump = _yaml.parse_yaml, _yaml._dump
    except (ImportError, AttributeError):
        return

    def parse_once(text: str, path: Any, typ: str = "safe") -> Any:
        file = Path(str(path))
        # Only the lock, which has no comments to keep, may be edited as plain data.
        if not (store := _store(file)) or (typ != "safe" and file.name != _LOCK):
            return parse(text, path, typ)
        with suppress(OSError, ValueError, SyntaxError):  # A date, say, is no literal.
            mark, _, literal = store.read_text(encoding="utf-8").partition("\n")
            if mark == _mark(text):
                return ast.literal_eval(literal)
        _remember(store, text, data := parse(text, path, "safe"))
        return data

    def dump_and_remember(data: Any, stream: Any) -> None:
        dump(data, text := io.StringIO())
        stream.write(text.getvalue())
        file = Path(str(getattr(stream, "name", "")))
        if file.name == _LOCK and (store := _store(file)):
            _remember(store, text.getvalue(), data)

    _yaml.parse_yaml = strictyaml.parse_yaml = parse_once
    _yaml._dump = dump_and_remember


if __name__ == "__main__":
    with quick_imports():
        import dvc.repo  # noqa: F401
        from dvc.cli import main

        remember_parsed_yaml()
    sys.exit(main(sys.argv[1:]))
