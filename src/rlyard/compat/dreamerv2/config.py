"""`Config`: a nested, read-only set of values, whose keys and types are fixed when it is made."""

from __future__ import annotations

import io
import json
import os
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NoReturn, Self

from ruamel.yaml import YAML, YAMLError

from rlyard.system.errors import UserError, suggestion
from rlyard.system.files import read_json, read_text, write_json, write_text


class UnknownKeyError(UserError, KeyError):
    def __str__(self) -> str:
        return str(self.args[0])


class WrongTypeError(UserError, TypeError):
    pass


def _is_pattern(key: str) -> bool:
    return re.fullmatch(r"[\w.-]+", key) is None


def _leaves(values: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    for key, value in values.items():
        if isinstance(value, Mapping):
            for inner, leaf in _leaves(value):
                dot = r"\." if _is_pattern(f"{key}{inner}") else "."
                yield f"{key}{dot}{inner}", leaf
        else:
            yield str(key), tuple(value) if isinstance(value, list) else value


def _converted(key: str, new: Any, old: Any) -> Any:
    """Convert `new` to the type of `old`. Text is parsed like a command-line flag's value."""
    if isinstance(old, tuple):
        items = new if isinstance(new, tuple) else (new,)
        return tuple(_converted(key, item, old[0]) if old else item for item in items)
    try:
        if isinstance(old, bool):
            return {"true": True, "false": False, "1": True, "0": False}[str(new).lower()]
        if isinstance(old, int) and (isinstance(new, int) or float(new).is_integer()):
            return int(new if isinstance(new, int) else float(new))
        if isinstance(old, float):
            return float(new)
        if isinstance(old, str) and not (new is None or isinstance(new, tuple)):
            return str(new)
        if not isinstance(old, int | str):
            return new
    except (KeyError, TypeError, ValueError):
        pass
    kinds = {bool: "True or False", int: "a whole number", float: "a number"}
    raise WrongTypeError(f"{key} is {new!r}, but should be {kinds.get(type(old), 'text')}.")


class Config(dict[str, Any]):
    """A config is read as `config.rssm.deter` or `config["rssm.deter"]`, and can't be changed."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        blocks: dict[str, Any] = {}
        for key, value in _leaves(dict(*args, **kwargs)):
            first, _, rest = key.partition(".")
            blocks[first] = blocks.get(first, {}) | {rest: value} if rest else value
        super().__init__({k: Config(v) if isinstance(v, dict) else v for k, v in blocks.items()})

    @property
    def flat(self) -> dict[str, Any]:
        return dict(_leaves(self))

    def __missing__(self, key: str) -> Any:
        first, _, rest = str(key).partition(".")
        if rest and isinstance(block := super().get(first), Config):
            return block[rest]
        raise UnknownKeyError(f"Unknown key {key}. {suggestion(str(key), self.flat)}")

    def __contains__(self, key: object) -> bool:
        return any(name == key or name.startswith(f"{key}.") for name in self.flat)

    def __getattr__(self, name: str) -> Any:
        if not super().__contains__(name):
            raise AttributeError(f"The config has no key {name}.")
        return self[name]

    def __setitem__(self, key: str, value: Any) -> NoReturn:
        raise AttributeError(f"A Config is read-only. Use config.update({{{key!r}: ...}}).")

    __setattr__ = __setitem__

    def __reduce__(self) -> tuple[type[Self], tuple[dict[str, Any]]]:
        return type(self), (self.flat,)

    def __str__(self) -> str:
        return "\n".join(f"{key}: {value}" for key, value in self.flat.items())

    def _matching(self, key: str) -> list[str]:
        if not _is_pattern(key):
            return [key] if key in self.flat else []
        try:
            return [name for name in self.flat if re.match(key, name)]
        except re.error:
            return []

    def update(self, *args: Any, **kwargs: Any) -> Self:  # type: ignore[override]
        """Return a changed copy. Keys may be nested, dotted, or regular expressions."""
        values = self.flat
        for key, value in _leaves(dict(*args, **kwargs)):
            if not (names := self._matching(key)):
                raise UnknownKeyError(f"Unknown key {key}. {suggestion(key, values)}")
            values |= {name: _converted(name, value, values[name]) for name in names}
        return type(self)(values)

    def parse_flags(
        self,
        argv: Sequence[str] | None = None,
        known_only: bool = False,
        help_exists: bool | None = None,
    ) -> Any:
        """Return a copy updated from `--key value` or `--key=value` arguments.

        With `known_only`, this also returns the arguments that it didn't recognise.
        """
        argv = sys.argv[1:] if argv is None else argv
        if "--help" in argv:
            print(*(f"--{key} {value}" for key, value in self.flat.items()), sep="\n")
            if not known_only if help_exists is None else help_exists:
                sys.exit()
        groups: list[list[str]] = []
        for word in argv:
            if word.startswith("--") or not groups:
                groups.append([])
            groups[-1].append(word)
        config, remaining = self, []
        for flag, *words in groups:
            key, equals, attached = flag.removeprefix("--").partition("=")
            if flag.startswith("--") and (names := self._matching(key)):
                values = [attached, *words] if equals else words
                config = config.update({key: _flag_value(key, values, self[names[0]])})
            elif known_only or flag == "--help":
                remaining += [flag, *words]
            else:
                raise UnknownKeyError(f"Unknown flag {flag}. {suggestion(key, self.flat)}")
        return (config, remaining) if known_only else config

    def plain(self) -> dict[str, Any]:
        """Return the config as ordinary dicts and lists."""
        return json.loads(json.dumps(self))

    def save(self, filename: str | os.PathLike[str]) -> None:
        path = _config_path(filename)
        if path.suffix.lower() == ".json":
            write_json(path, self.plain())
        else:
            YAML(typ="safe").dump(self.plain(), text := io.StringIO())
            write_text(path, text.getvalue())

    @classmethod
    def load(cls, filename: str | os.PathLike[str]) -> Self:
        path = _config_path(filename)
        try:
            is_json = path.suffix.lower() == ".json"
            values = read_json(path) if is_json else YAML(typ="safe").load(read_text(path))
        except YAMLError as error:
            raise UserError(f"{path}: not valid YAML ({' '.join(str(error).split())}).") from None
        if not isinstance(values, dict):
            raise UserError(f"{path} should hold keys and their values.")
        return cls(values)


def _flag_value(key: str, words: list[str], old: Any) -> Any:
    if isinstance(old, tuple):
        return [part for word in words for part in word.split(",") if part]
    if isinstance(old, bool) and not words:
        return True
    if len(words) != 1:
        raise UserError(f"--{key} needs one value, but has {len(words)}.")
    return words[0]


def _config_path(filename: str | os.PathLike[str]) -> Path:
    path = Path(filename).expanduser()
    if path.suffix.lower() not in (".json", ".yaml", ".yml"):
        raise UserError(f"{path}: a config's name must end in .yaml, .yml or .json.")
    return path
