"""Correcting what DVC can't read in params.yaml: wrong letter case, decimal commas and dates."""

from __future__ import annotations

import re
from collections.abc import Iterator
from datetime import date
from typing import Any, Literal, get_args, get_origin, get_type_hints

from pydantic import BaseModel
from ruamel.yaml.comments import CommentedMap
from ruamel.yaml.scalarstring import DoubleQuotedScalarString


def _parts(annotation: Any) -> Iterator[Any]:
    """Yield a type annotation, and each of the types that it is built from."""
    yield annotation
    for part in get_args(annotation) if get_origin(annotation) is not Literal else ():
        yield from _parts(part)


def _model_in(annotation: Any) -> type[BaseModel] | None:
    models = (p for p in _parts(annotation) if isinstance(p, type) and issubclass(p, BaseModel))
    return next(models, None)


def respell(block: Any, model: type[BaseModel], path: str = "") -> Iterator[str]:
    """Correct a round-trip YAML block in place, and yield a line for each change.

    Names that the user chose stay as typed.
    """
    if not isinstance(block, CommentedMap):
        return
    for place, typed in enumerate(list(block)):
        key = typed
        if str(typed).lower() in set(model.model_fields) - set(block):
            key, comment = typed.lower(), block.ca.items.pop(typed, None)
            block.insert(place, key, block.pop(typed))
            block.ca.items.update({key: comment} if comment else {})
            yield f"{path}{typed} as {key}"
        if key in model.model_fields:
            annotation = model.model_fields[key].annotation
        else:
            extras = get_args(get_type_hints(model).get("__pydantic_extra__"))
            annotation = _model_in(extras[-1]) if extras else None
        if (inner := _model_in(annotation)) and isinstance(value := block[key], dict):
            by_name = any(
                len(get_args(p)) == 2 and get_args(p)[0] is str for p in _parts(annotation)
            )
            for name, each in value.items() if by_name else [(None, value)]:
                yield from respell(
                    each, inner, f"{path}{key}.{name}." if by_name else f"{path}{key}."
                )
        elif isinstance(text := block[key], str) and (new := _value(text, annotation)) != text:
            block[key] = new
            yield f"{path}{key}: {text} as {new}"


def quote_dates(block: Any, path: str = "") -> Iterator[str]:
    """Put each date in quotes, which DVC needs, and yield a line for each change."""
    places = (
        block if isinstance(block, dict) else range(len(block)) if isinstance(block, list) else ()
    )
    for place in places:
        if isinstance(value := block[place], date):
            block[place] = DoubleQuotedScalarString(value.isoformat())
            yield f"{path}{place}: {block[place]} in quotes"
        else:
            yield from quote_dates(value, f"{path}{place}.")


def _value(text: str, annotation: Any) -> str | float:
    """Return the number or the choice that a misspelt value means, or else the value itself."""
    parts = list(_parts(annotation))
    choices = [choice for part in parts if get_origin(part) is Literal for choice in get_args(part)]
    # 1,500 is ambiguous (1.5 or 1500), so it is left for validation to reject.
    if float in parts and re.fullmatch(r"-?(0,\d+|\d+,(\d{1,2}|\d{4,}))([eE][+-]?\d+)?", text):
        return float(text.replace(",", "."))
    return next((each for each in choices if str(each).lower() == text.lower()), text)
