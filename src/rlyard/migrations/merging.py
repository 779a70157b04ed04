"""Merging a user's edits of a workspace's file into the file's new version.

Files are compared by their meaning, so comments, layout and line ends are no edits.
"""

from __future__ import annotations

import ast
import functools
import io
import json
import subprocess
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from rlyard.migrations.comments import own_comments, with_comments
from rlyard.pipeline.params.document import UNSET, parse_yaml
from rlyard.system.errors import UserError

# A line that a file shares with a version is better evidence of its origin than one that it lacks,
# since the user may have deleted that one.
_SHARED_LINE_WEIGHT = 3
_LEAST_SHARED = 0.3  # With a smaller share of a version's lines, a file is the user's own.
_LEAST_ALIKE = 0.8  # A script that has changed more than this is rewritten, and takes no old edit.
_PATH_LISTS = ("deps", "params", "outs", "metrics", "plots")  # In a stage. Their order is free.


class _Conflict(Exception):
    """The user and the new version have changed the same thing in different ways."""


@functools.lru_cache(maxsize=256)  # A plan compares each version of a file several times.
def meaning(name: str, text: str) -> list[str] | None:
    """Return what a file says, as a list of statements. Return None if the file is not valid."""
    try:
        if name.endswith(".py"):
            return ast.unparse(ast.parse(text)).splitlines()
        if name.endswith(".yaml"):
            return sorted(_statements(parse_yaml(text, name, "safe"), ""))
    except (SyntaxError, ValueError, UserError):
        return None
    return [line.strip() for line in text.splitlines() if line.strip() and line[0] != "#"]


def _statements(value: Any, path: str) -> Iterator[str]:
    if isinstance(value, dict) and value:
        for key, each in value.items():
            yield from _statements(each, f"{path}/{key}")
    elif isinstance(value, list) and value:
        is_unordered = path.rpartition("/")[2] in _PATH_LISTS
        for index, each in enumerate(value):
            yield from _statements(each, f"{path}/{'' if is_unordered else index}")
    else:
        yield f"{path}: {json.dumps(value, default=str)}"


def likely_origins(name: str, text: str, versions: Sequence[str]) -> list[str]:
    """Return the versions that an edited file most resembles, in their order.

    That is all of them for a file that resembles none.
    """
    own = meaning(name, text)
    scores, shares = [], []
    for version in versions:
        mine = Counter(text.splitlines() if own is None else own)
        theirs = Counter(version.splitlines() if own is None else meaning(name, version))
        shared, stages = (mine & theirs).total(), {None, *map(_stage_of, mine)}
        lacked = sum(_stage_of(line) in stages for line in (theirs - mine).elements())
        scores.append(_SHARED_LINE_WEIGHT * shared - lacked)
        shares.append(shared / max(min(theirs.total(), mine.total()), 1))
    if max(shares) < _LEAST_SHARED:
        return list(versions)
    return [each for each, score in zip(versions, scores, strict=True) if score == max(scores)]


def _stage_of(statement: str) -> str | None:
    """Return the stage that a statement is about. A deleted stage is no evidence of an origin."""
    return statement.split("/")[2] if statement.startswith("/stages/") else None


def merge(name: str, own: str, origin: str, new: str) -> str | None:
    """Return `new` with the edits and comments that turned `origin` into `own`.

    Return None if a person has to decide.
    """
    if (own_meaning := meaning(name, own)) is None:
        return None
    if own_meaning == meaning(name, origin):
        merged: str | None = new
    elif name.endswith(".yaml"):
        merged = _merge_yaml(name, own, origin, new)
    elif name.endswith(".py"):
        merged = _merge_script(own, origin, new)
    elif name.endswith("ignore"):  # The user's patterns come last, where they win.
        removed = set(origin.splitlines()) - set(own.splitlines())
        lines = [line for line in new.splitlines() if line not in removed]
        added = [line for line in own.splitlines() if line not in {*origin.splitlines(), *lines}]
        merged = "\n".join([*lines, *added, ""])
    else:
        merged = _merge_lines(own, origin, new)
    if merged is None:
        return None
    comments = own_comments(name, own, [origin, merged])
    commented = with_comments(name, merged, own, comments)
    if meaning(name, commented) == meaning(name, merged):
        return commented
    # A comment landed inside a string, so they all go to the end.
    in_order = sorted(comments, key=own.index)
    return merged + "".join(f"{comment}\n" for comment in in_order)


def _merge_lines(own: str, origin: str, new: str) -> str | None:
    with tempfile.TemporaryDirectory() as folder:
        texts = {"own": own, "origin": origin, "new": new}
        for name, text in texts.items():
            Path(folder, name).write_text(text.rstrip("\n") + "\n", encoding="utf-8")
        command = ["git", "merge-file", "--stdout", *texts]
        done = subprocess.run(command, cwd=folder, capture_output=True, encoding="utf-8")
    return None if done.returncode else done.stdout


def _merge_script(own: str, origin: str, new: str) -> str | None:
    if SequenceMatcher(a=origin.splitlines(), b=new.splitlines()).ratio() < _LEAST_ALIKE:
        return None
    merged = _merge_lines(own, origin, new)
    if merged is None or meaning(".py", merged) is None:
        return None
    gone = _names(origin) - _names(new)
    return None if gone & _names(merged) else merged


def _names(script: str) -> set[str]:
    return {node.id for node in ast.walk(ast.parse(script)) if isinstance(node, ast.Name)}


def _merge_yaml(name: str, own: str, origin: str, new: str) -> str | None:
    try:
        wanted = _merge_values(*(parse_yaml(text, name, "safe") for text in (own, origin, new)))
    except _Conflict:
        return None
    expected = sorted(_statements(wanted, ""))
    # Merging by lines keeps the user's layout, but fails on changes to neighbouring lines.
    by_lines = _merge_lines(own, origin, new)
    if by_lines is not None and meaning(name, by_lines) == expected:
        return by_lines
    yaml, text = YAML(), io.StringIO()
    yaml.width, yaml.preserve_quotes = 4096, True
    yaml.indent(mapping=2, sequence=4, offset=2)
    yaml.dump(_changed_to(yaml.load(new), wanted), text)
    return text.getvalue() if meaning(name, text.getvalue()) == expected else None


def _merge_values(own: Any, origin: Any, new: Any, key: object = None) -> Any:
    """Return the value that has both sides' changes. `UNSET` stands for an absent key."""
    if own in (origin, new):
        return new
    if new == origin or (own is UNSET and isinstance(origin, dict)):  # A deleted stage stays so.
        return own
    if all(isinstance(each, dict) for each in (own, origin, new)):
        values = {
            name: _merge_values(
                own.get(name, UNSET), origin.get(name, UNSET), new.get(name, UNSET), name
            )
            for name in {**new, **own}
        }
        return {name: value for name, value in values.items() if value is not UNSET}
    if key in _PATH_LISTS and all(isinstance(each, list) for each in (own, origin, new)):
        kept = [each for each in new if each in own or each not in origin]
        both = kept + [each for each in own if each not in origin and each not in new]
        # An entry with options is a block whose key is its path. A path can be listed only once.
        paths = [next(iter(each), None) if isinstance(each, dict) else each for each in both]
        if all(paths.count(path) == 1 for path in paths):
            return both
    raise _Conflict


def _changed_to(document: Any, wanted: Any) -> Any:
    """Change a document in place where that keeps its comments, and return it."""
    if document == wanted:
        return document
    if isinstance(document, dict) and isinstance(wanted, dict):
        for key in [key for key in document if key not in wanted]:
            del document[key]
        for key, value in wanted.items():
            present = document.get(key, UNSET)
            if (changed := _changed_to(present, value)) is not present:
                document[key] = changed
        return document
    return wanted
