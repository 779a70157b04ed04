"""Reading a journal's events, with each line checked."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import BaseModel, Field

from rlyard.system.errors import UserError
from rlyard.system.files import read_whole_lines
from rlyard.tracking.journal import EVENTS, FORMAT_VERSION

_EVENT_START = b'{"kind": "'
_Long = Annotated[int, Field(ge=-(2**63), lt=2**63)]  # What MLflow's databases can store.
Status = Literal["FINISHED", "FAILED", "KILLED"]


class UndeliverableError(UserError):
    """A journal can't go to MLflow, and trying again won't help. The message says why."""


class Event(BaseModel):
    """An event is one line of a journal. Each kind sets only its own fields."""

    kind: Literal["start", "metrics", "policy", "artifact", "end"]
    time: Annotated[_Long, Field(ge=0)]
    params: dict[str, Any] = {}
    step: _Long = 0
    # MLflow validates each value, so one bad value doesn't lose the others.
    metrics: dict[str, Any] = {}
    name: str = ""
    status: Status = "KILLED"


class Start(Event):
    format_version: int
    stage: str
    pipeline_run: str
    tags: dict[str, Any]


class NewEvents(NamedTuple):
    events: list[Event]
    damaged_lines: int
    offset: int  # Where the next reading starts.


def read_start(folder: Path) -> Start | None:
    """Return the journal's first event, or None if that is not yet written in full."""
    with (folder / EVENTS).open("rb") as file:
        line = file.readline()
    if not line.endswith(b"\n"):
        return None
    try:
        fields = json.loads(line)
        if fields["format_version"] <= FORMAT_VERSION:
            return Start.model_validate(fields)
    except (ValueError, LookupError, TypeError):
        raise UndeliverableError("its journal's first line is damaged") from None
    raise UndeliverableError(
        f"its journal has format version {fields['format_version']}, which needs a newer rlyard"
    )


def read_events(folder: Path, offset: int) -> NewEvents:
    """Return the whole lines from byte `offset` on."""
    events, damaged_lines = [], 0
    for line in read_whole_lines(folder / EVENTS, offset):
        offset += len(line)
        # A full disk may have cut a line off. The next event then starts within it.
        start = max(line.rfind(_EVENT_START), 0)
        event = _parse(line)
        if event is None:
            damaged_lines += 1
            event = _parse(line[start:])
        if event is not None:
            events.append(event)
    return NewEvents(events, damaged_lines, offset)


def _parse(line: bytes) -> Event | None:
    try:
        return Event.model_validate(json.loads(line))
    except ValueError:
        return None
