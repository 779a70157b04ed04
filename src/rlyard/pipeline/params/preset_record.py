"""The comment at the end of params.yaml that records what each preset in use has changed.

It tells a preset's values from the user's, so that a later preset takes back only the former. It
lives in params.yaml so that it follows that file through git, a clone and a restored copy.
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from rlyard.pipeline.params.document import UNSET, dump_yaml, in_one_line, parse_yaml
from rlyard.pipeline.params.schema import PARAMS
from rlyard.system.errors import UserError

RECORD = "# presets"  # Among the values for `ParamsEdit`, this key gives the new record.
_HEADING = "# What the presets in use have changed. `--preset` reads this to take a preset back."
_COMMENT = re.compile(rf"^\n?{re.escape(_HEADING)} *\n((?:#\|.*\n?)*)", re.MULTILINE)


class Change(NamedTuple):
    """A change holds a key's value before and after a preset. `UNSET` stands for an absent key."""

    was: Any
    now: Any


# Each preset's changes by dotted key, in the order in which the presets were applied.
Record = dict[str, dict[str, Change]]


def split_record(text: str) -> tuple[str, Record]:
    """Return the text of params.yaml without the record, and the record."""
    text = text.replace("\r\n", "\n")
    match = _COMMENT.search(text)
    if match is None:
        return text, {}
    try:
        stored = parse_yaml(re.sub(r"(?m)^#\| ?", "", match[1]), PARAMS, "safe") or {}
        record = {
            str(name): {
                key: Change(each.get("was", UNSET), each.get("now", UNSET))
                for key, each in changes.items()
            }
            for name, changes in stored.items()
        }
    except (UserError, AttributeError):
        raise UserError(
            f"{PARAMS}: the comment on the presets in use is damaged. Undo your edit to its "
            "lines, which start with #|, or delete them."
        ) from None
    return text[: match.start()] + text[match.end() :], record


def with_record(text: str, record: Record) -> str:
    """Return the text of params.yaml with the record at its end."""
    stored = {
        name: {
            key: in_one_line({n: v for n, v in change._asdict().items() if v is not UNSET})
            for key, change in changes.items()
        }
        for name, changes in record.items()
    }
    lines = "".join(f"#| {line}\n" for line in dump_yaml(stored).splitlines())
    return f"{text}\n{_HEADING}\n{lines}" if record else text


def with_own_values(record: Record, values: Mapping[str, Any]) -> Record:
    """Return the record after the user has set these values, some of which a preset had set too.

    Taking that preset back then leaves such a value as it is.
    """
    return {
        name: {
            key: Change(change.now, change.now)
            if key in values and values[key] == change.now
            else change
            for key, change in changes.items()
        }
        for name, changes in record.items()
    }
