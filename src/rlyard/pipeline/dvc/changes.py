"""Saying in words how params have changed."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from typing import Any

_MOST_LISTED = 3


def changed_params(before: Mapping[str, Any], after: Mapping[str, Any]) -> list[str]:
    """Return a phrase for each dotted key whose value differs."""
    shown = {key: (show_value(before, key), show_value(after, key)) for key in {**before, **after}}
    return [f"{key} changed from {old} to {new}" for key, (old, new) in shown.items() if old != new]


def show_value(params: Mapping[str, Any], key: str) -> str:
    return json.dumps(params[key], default=str, sort_keys=True) if key in params else "unset"


def list_changes(changes: Sequence[str]) -> str:
    """Join the first few phrases into one, and count the others."""
    text, more = " and ".join(changes[:_MOST_LISTED]), len(changes) - _MOST_LISTED
    return f"{text} (with {more} more changes)" if more > 0 else text
