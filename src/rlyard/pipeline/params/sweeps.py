"""Sweeps: a learner's block that stands for one row of the leaderboard for each listed value.

A row's name holds its sweep's name and its own values, and nothing of the other rows. So a row
keeps its stage, and its trained policy, when values are added, removed or put in another order.
"""

from __future__ import annotations

import hashlib
import itertools
import json
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from rlyard.system.settings import merged

Sweep = dict[str, list[Any]]  # The values to try, by the dotted key of each setting.
MOST_ROWS = 100
_LONGEST_VALUE, _LONGEST_NAME = 40, 100  # A row's name becomes part of file names.
_WORD = re.compile(r"(?!(true|false|null|inf|nan)$)[A-Za-z][\w.-]*(?<!\.)", re.ASCII)
_ROW_NAME = re.compile(r"[A-Za-z]\w*-[\w.-]+-[\w.-]+", re.ASCII)
_NOT_SETTINGS = {
    "seed": "List the seeds in `seeds`, at the top of the file, which every row follows",
    "seeds": "List the seeds in `seeds`, at the top of the file, which every row follows",
    "enabled": "Set it beside `sweep`, for all of the rows",
    "sweep": "For every combination, give one sweep several keys",
}


@dataclass(frozen=True)
class SweepRow:
    """A row is the learner that one combination of a sweep's values gives."""

    sweep: str  # The name of its block in `train`.
    values: Mapping[str, Any]  # By dotted key.

    @property
    def name(self) -> str:
        """Return a name such as `dt-context-4`. The names that users choose have no hyphen."""
        parts = (f"{_in_name(key)}-{_in_name(self.values[key])}" for key in sorted(self.values))
        name = "-".join([self.sweep, *parts])
        return name if len(name) <= _LONGEST_NAME else _with_hash(name[:_LONGEST_NAME], name)

    def laid_over(self, block: Mapping[str, Any]) -> dict[str, Any]:
        """Return a block of settings with this row's values in it."""
        result = dict(block)
        for key, value in sorted(self.values.items()):
            for part in reversed(key.split(".")):
                value = {part: value}
            result = merged(result, value)
        return result

    def blamed_in(self, message: str, block: str) -> str:
        """Return an error about this row's `block`, pointed at the swept key or else at the row."""
        firsts = "|".join(re.escape(key.partition(".")[0]) for key in self.values)
        place = f"train.{self.sweep}.sweep"
        pointed, count = re.subn(rf"{re.escape(block)}(?=\.({firsts})\b)", place, message)
        values = ", ".join(f"{key}: {as_text(value)}" for key, value in self.values.items())
        return pointed if count else f"{message} This is with {values} from {place}."


def rows_of(name: str, sweep: Sweep) -> list[SweepRow]:
    """Return a row for each combination of the values. The last key changes fastest."""
    combinations = itertools.product(*sweep.values())
    return [SweepRow(name, dict(zip(sweep, each, strict=True))) for each in combinations]


def is_row_name(name: str) -> bool:
    """Return whether some sweep, present or past, may have given this name."""
    return bool(_ROW_NAME.fullmatch(name))


def checked_sweep(written: Any) -> Sweep | None:
    """Return the `sweep` of a learner's block by dotted key, or raise a `ValueError`."""
    if written is None:
        return None
    if not isinstance(written, dict) or not written:
        raise ValueError("should give keys and their values, as in {context: [1, 4]}, or be null")
    sweep: Sweep = {}
    for key, values in _by_dotted_key(written):
        if key in sweep:
            raise ValueError(f"{key} is there twice, with dots and as a nested key")
        _check_values(key, values)
        sweep[key] = values
    if (count := math.prod(map(len, sweep.values()))) > MOST_ROWS:
        raise ValueError(
            f"it has {count:,} combinations, and each would be trained for every task and seed. "
            f"The most is {MOST_ROWS}. Give each key a sweep of its own, or use `rlyard tune`"
        )
    return sweep


def as_text(value: Any) -> str:
    """Return a setting's value for a label, much as params.yaml would have it."""
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(as_text, value))}]"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key}: {as_text(each)}" for key, each in value.items()) + "}"
    if isinstance(value, float):
        return re.sub(r"e\+?(-?)0*", r"e\1", repr(value).removesuffix(".0"))
    if isinstance(value, str) and _WORD.fullmatch(re.sub(r"[:/]", "_", value)):
        return value
    return json.dumps(value, default=str, ensure_ascii=False)


def _by_dotted_key(block: Mapping[Any, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in block.items():
        if isinstance(value, dict) and value:
            yield from _by_dotted_key(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def _check_values(key: str, values: Any) -> None:
    if key in _NOT_SETTINGS:
        raise ValueError(f"{key} can't be swept. {_NOT_SETTINGS[key]}")
    if values in (None, [], {}):
        raise ValueError(f"{key} has no values. List some, or remove the key")
    if not isinstance(values, list):
        listed = values if isinstance(values, str) else as_text(values)
        raise ValueError(f"{key} should be a list of values, in brackets: [{listed}]")
    earlier: dict[str, Any] = {}
    for value in values:
        if (name := _in_name(value).lower()) in earlier:  # Some file systems ignore letter case.
            first, second = as_text(earlier[name]), as_text(value)
            if first == second:
                raise ValueError(f"{key} has the value {first} twice")
            raise ValueError(f"{key} has {first} and {second}, whose rows would have one name")
        earlier[name] = value


def _in_name(value: Any) -> str:
    """Return a value as part of a file's name. One that has to be changed for that gets a hash."""
    items: Sequence[Any] = value if isinstance(value, list) and value else [value]
    text = "-".join(map(as_text, items))
    if re.fullmatch(r"[\w.-]+", text, re.ASCII) and len(text) <= _LONGEST_VALUE:
        return text
    value = _in_key_order(value)
    readable = "-".join(re.findall(r"\w+(?:\.\w+)*", as_text(value), re.ASCII))
    return _with_hash(readable[:_LONGEST_VALUE], as_text(value))


def _in_key_order(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _in_key_order(value[key]) for key in sorted(value, key=str)}
    return list(map(_in_key_order, value)) if isinstance(value, list) else value


def _with_hash(start: str, whole: str) -> str:
    return f"{start}-{hashlib.sha256(whole.encode()).hexdigest()[:8]}".removeprefix("-")
