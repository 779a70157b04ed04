"""Reaching the values inside nested tuples, lists, dicts and objects."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator
from typing import Any


class Parts:
    """An object whose attributes count as values of their own, as a tuple's items do."""


def leaves(value: Any) -> Iterator[Any]:
    """Yield the innermost values, in the order in which `mapped` meets them."""
    if isinstance(value, Parts):
        value = vars(value)
    if isinstance(value, dict | list | tuple):
        for each in value.values() if isinstance(value, dict) else value:
            yield from leaves(each)
    else:
        yield value


def mapped(change: Callable[[Any], Any], value: Any) -> Any:
    """Return a copy of the structure, in which `change` has replaced each innermost value."""
    if isinstance(value, Parts):
        vars(copied := copy.copy(value)).update(mapped(change, vars(value)))
        return copied
    if isinstance(value, dict):
        return {name: mapped(change, each) for name, each in value.items()}
    if isinstance(value, list | tuple):
        items = [mapped(change, each) for each in value]
        return getattr(value, "_make", type(value))(items)  # A named tuple has `_make`.
    return change(value)


def outline(describe: Callable[[Any], Any], value: Any) -> Any:
    """Return the structure as nested tuples, fit for a dict's key, with each leaf described."""
    if isinstance(value, Parts):
        value = vars(value)
    if isinstance(value, dict):
        return tuple((name, outline(describe, each)) for name, each in value.items())
    if isinstance(value, list | tuple):
        return tuple(outline(describe, each) for each in value)
    return describe(value)
