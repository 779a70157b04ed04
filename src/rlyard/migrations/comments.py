"""Carrying the comments that a user has added to a file over to the file's new version."""

from __future__ import annotations

import io
import re
import tokenize
from collections.abc import Iterable
from difflib import SequenceMatcher
from typing import NamedTuple

from ruamel.yaml import YAML


class _Line(NamedTuple):
    code: str
    comment: str


def _lines(name: str, text: str) -> list[_Line]:
    """Split each line of a valid file at the start of its comment."""
    lines = text.split("\n")
    if name.endswith(".py"):
        tokens = tokenize.generate_tokens(io.StringIO(text).readline)
        places = (each.start for each in tokens if each.type == tokenize.COMMENT)
        starts = {row - 1: column for row, column in places}
    else:
        if name.endswith(".yaml"):  # A # inside a value starts no comment.
            characters = list(text)
            for token in YAML(typ="safe", pure=True).scan(text):
                span = slice(token.start_mark.index, token.end_mark.index)
                characters[span] = text[span].replace("#", "_")
            text = "".join(characters)
        pattern = r"(?<!\S)#" if name.endswith(".yaml") else r"^#"
        matches = (re.search(pattern, line) for line in text.split("\n"))
        starts = {number: match.start() for number, match in enumerate(matches) if match}
    ends = (starts.get(number, len(line)) for number, line in enumerate(lines))
    return [_Line(line[:end], line[end:].rstrip()) for line, end in zip(lines, ends, strict=True)]


def own_comments(name: str, text: str, others: Iterable[str]) -> set[str]:
    """Return the comments of `text` that none of the other versions has."""
    known = {line.comment for other in others for line in _lines(name, other)}
    return {line.comment for line in _lines(name, text)} - known - {""}


def with_comments(name: str, target: str, source: str, comments: set[str]) -> str:
    """Return `target` with these comments of `source`, each at the line that matches its own."""
    old, new = _lines(name, source), _lines(name, target)
    old_code, new_code = (
        [number for number, line in enumerate(lines) if line.code.strip()] for lines in (old, new)
    )
    old_texts = [old[number].code.strip() for number in old_code]
    new_texts = [new[number].code.strip() for number in new_code]
    matcher = SequenceMatcher(a=old_texts, b=new_texts, autojunk=False)
    last = len(new) - 1
    places: dict[int | None, int] = {}
    for kind, start, stop, new_start, _ in matcher.get_opcodes():
        for index in range(start, stop):
            place = new_start + (index - start if kind == "equal" else 0)
            places[old_code[index]] = new_code[place] if place < len(new_code) else last
    for number, text in zip(old_code, old_texts, strict=True):
        if old_texts.count(text) == new_texts.count(text) == 1:  # It is found even if it has moved.
            places[number] = new_code[new_texts.index(text)]

    lines = target.split("\n")
    above: list[list[str]] = [[] for _ in lines]
    for number, (code, comment) in enumerate(old):
        if comment not in comments:
            continue
        following = next((each for each in old_code if each >= number), None)
        is_at_top = following is not None and number < old_code[0]
        place = 0 if is_at_top else places.get(following, last)
        if code.strip() and code.strip() == new[place].code.strip() and not new[place].comment:
            lines[place] += f"  {comment}"
        else:
            indent = lines[place].removesuffix(lines[place].lstrip())
            above[place].append(indent + comment)
    return "\n".join(each for own, line in zip(above, lines, strict=True) for each in (*own, line))
