"""Describing one field of a settings model: its meaning, its allowed values and its default."""

import ast
import functools
import inspect
import json
import sys
import types
import typing
from collections.abc import Iterator, Mapping
from datetime import date
from pathlib import Path
from typing import Any

from pydantic import BaseModel
from pydantic.fields import FieldInfo
from ruamel.yaml import YAML

MEANINGS: dict[str, dict[str, str]] = YAML(typ="safe").load(Path(__file__).parent / "meanings.yaml")
_WORDS = {int: "integer", float: "number", str: "text", bool: "true or false", date: "date"}
_BOUNDS = {"gt": "above", "ge": "at least", "lt": "below", "le": "at most"}
_LONGEST_LIST = 6


def full_name(model: type) -> str:
    """Return the name under which meanings.yaml lists a model."""
    return f"{model.__module__.removeprefix('rlyard.')}.{model.__name__}"


def meaning(model: type[BaseModel], name: str) -> str:
    """Return what a key means, from meanings.yaml or else from the comment at its field."""
    for owner in model.__mro__:
        listed = MEANINGS.get(full_name(owner), {}).get(name)
        if found := listed or _comments(owner).get(name):
            return found
    if found := model.model_fields[name].description or MEANINGS["any"].get(name):
        return found
    raise SystemExit(f"{full_name(model)}.{name} needs a comment that says what it means.")


@functools.cache
def _comments(model: type) -> dict[str, str]:
    """Return the comment above or beside each field of a class."""
    if not model.__module__.startswith("rlyard."):
        return {}
    source = inspect.getsource(sys.modules[model.__module__])
    lines, found = source.splitlines(), {}
    classes = (node for node in ast.parse(source).body if isinstance(node, ast.ClassDef))
    for node in next((each.body for each in classes if each.name == model.__name__), []):
        if isinstance(node, ast.AnnAssign) and node.end_lineno:
            first = last = node.lineno - 1
            while lines[first - 1].lstrip().startswith("#"):
                first -= 1
            parts = [*lines[first:last], lines[node.end_lineno - 1][node.end_col_offset :]]
            found[ast.unparse(node.target)] = " ".join(p.strip(" #") for p in parts).strip()
    return found


def models_in(annotation: Any) -> Iterator[type[BaseModel]]:
    """Yield the models of the blocks that a field may hold."""
    if inspect.isclass(annotation) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in typing.get_args(annotation):
        yield from models_in(argument)


def is_by_name(annotation: Any) -> bool:
    """Return whether a field holds entries under names that the user chooses."""
    return typing.get_origin(annotation) in (dict, Mapping)


def allowed_values(field: FieldInfo) -> str:
    """Return a field's type and range in words."""
    bounds = [
        f"{words} {getattr(limit, name):,.10g}"
        for limit in field.metadata
        for name, words in _BOUNDS.items()
        if getattr(limit, name, None) is not None
    ]
    return ", ".join([" or ".join(dict.fromkeys(_kinds(field.annotation))), *bounds])


def _kinds(annotation: Any) -> list[str]:
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if origin is typing.Annotated:
        return _kinds(arguments[0])
    if origin in (typing.Union, types.UnionType):
        return [kind for each in arguments for kind in _kinds(each)]
    if origin is typing.Literal:
        return [f"`{each}`" for each in arguments]
    if origin in (tuple, list):
        return ["list"]
    if annotation is types.NoneType:
        return ["`null`"]
    return [_WORDS.get(annotation, "any" if annotation is Any else "block")]


def as_yaml(value: Any) -> str:
    """Return a value as params.yaml would have it, or only the length of a long list."""
    if isinstance(value, list) and len(value) > _LONGEST_LIST:
        return f"a list of {len(value)}"
    return f"""`{json.dumps(value).replace('"', "")}`"""
