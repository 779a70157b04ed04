"""The findings of a whole study: their file, and their lines on the terminal."""

from __future__ import annotations

import shutil
import textwrap
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import NamedTuple

from rlyard.learning.diagnosis.findings import Finding
from rlyard.system.files import read_versioned, write_json

FORMAT_VERSION = 1
_MOST_PRINTED = 10  # A sweep may have the same fault in dozens of rows.
_NO_BREAK = "\0"


class StudyFinding(NamedTuple):
    task: str
    learner: str
    finding: Finding


def write_findings(file: Path, findings: Iterable[StudyFinding]) -> None:
    rows = [{"task": task, "learner": learner} | asdict(own) for task, learner, own in findings]
    write_json(file, {"format_version": FORMAT_VERSION, "findings": rows})


def read_findings(file: Path) -> list[StudyFinding]:
    rows = read_versioned(file, FORMAT_VERSION)["findings"]
    return [StudyFinding(row.pop("task"), row.pop("learner"), Finding(**row)) for row in rows]


def print_findings(findings: Sequence[StudyFinding]) -> None:
    """Print what went wrong in training, or nothing. An option is never split between lines."""
    if findings:
        print("What went wrong in training:")
    width = min(shutil.get_terminal_size().columns, 100)
    wrapper = textwrap.TextWrapper(
        width, "- ", "  ", break_long_words=False, break_on_hyphens=False
    )
    for task, learner, finding in findings[:_MOST_PRINTED]:
        text = f"{learner} on {task}{f' ({finding.extent})' if finding.extent else ''}: {finding}"
        for option in finding.to_type:
            text = text.replace(option, option.replace(" ", _NO_BREAK))
        print(wrapper.fill(text).replace(_NO_BREAK, " "))
    if len(findings) > _MOST_PRINTED:
        print(f"The report has {len(findings) - _MOST_PRINTED} more.")
