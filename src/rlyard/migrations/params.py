"""Bringing a params.yaml of an earlier format up to date, with every learner's settings kept."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator
from pathlib import Path

from rlyard.migrations.prices import add_publication_times
from rlyard.migrations.task_defaults import adopt_task_defaults
from rlyard.migrations.train_own import fold_in_params, has_train_own
from rlyard.pipeline.params.document import UNSET, dump_yaml, parse_yaml, set_value, value_at
from rlyard.pipeline.params.file import keep_copy, params_of_text, read_params
from rlyard.pipeline.params.preset_record import split_record, with_record
from rlyard.pipeline.params.schema import FORMAT_VERSION, PARAMS, Params
from rlyard.system.errors import UserError
from rlyard.system.files import read_text, rewrite_text


def has_old_params(root: Path) -> bool:
    """Return whether the workspace's params.yaml is in an earlier format."""
    with contextlib.suppress(UserError):  # A fault in the file is reported where it is used.
        text = read_text(root / PARAMS)
        return _format_of(text) < FORMAT_VERSION or has_train_own(text, PARAMS)
    return False


def read_any_params(root: Path) -> Params:
    """Return a workspace's params as an upgrade would leave them, without changing the file."""
    if has_old_params(root):
        return params_of_text(_upgraded(read_text(root / PARAMS))[0])
    return read_params(root)


def upgrade_params(root: Path) -> Iterator[str]:
    """Upgrade params.yaml, and yield a line for each change. Call it in the workspace's folder."""
    if not has_old_params(root):
        return
    text, notes = _upgraded(read_text(root / PARAMS))
    params_of_text(text)  # A fault stops us before the file is changed.
    copied = keep_copy(root)
    rewrite_text(root / PARAMS, text)
    yield f"Updated {PARAMS} to format {FORMAT_VERSION}. The previous file is kept as {copied}."
    yield from notes


def _format_of(text: str) -> int:
    """Return the format of a params.yaml. A file that is too faulty to tell counts as current."""
    if re.search(rf"^format_version: *{FORMAT_VERSION}\b", text, re.MULTILINE):
        return FORMAT_VERSION
    values = parse_yaml(text, PARAMS, "safe")
    version = values.get("format_version", 1) if isinstance(values, dict) else FORMAT_VERSION
    return version if version in range(1, FORMAT_VERSION) else FORMAT_VERSION


def _upgraded(text: str) -> tuple[str, list[str]]:
    """Return the text of params.yaml in today's format, and a line for each kind of change."""
    version = _format_of(text)
    text, notes = fold_in_params(text)
    if version < 3:
        text, more = add_publication_times(text)
        notes += more
    if version < 2:
        text, more = adopt_task_defaults(text)
        notes += more
    text, record = split_record(text)
    document = parse_yaml(text, PARAMS)
    set_value(document, "format_version", FORMAT_VERSION)
    for key in ("train.online", "train.learners"):  # dvc.yaml reads both.
        if value_at(document, key) is UNSET:
            set_value(document, key, [])
    return with_record(dump_yaml(document), record), notes
