"""Reading and changing a YAML document, with its comments kept.

In YAML an alias (`*name`) and a merge key (`<<`) make one block appear in several places. A change
that is made here reaches only the place that it names.
"""

from __future__ import annotations

import io
import json
import re
from collections.abc import Iterator, Sequence
from typing import Any

from ruamel.yaml import YAML, YAMLError
from ruamel.yaml.comments import Comment, CommentedBase, CommentedMap, CommentedSeq, merge_attrib

from rlyard.system.errors import UserError

UNSET = object()  # It stands for a key that is absent.


def _yaml(kind: str = "rt") -> YAML:
    """Return a parser of YAML 1.2, as DVC has: `1e-6` is a number, and `no` is text."""
    yaml = YAML(typ=kind)
    yaml.width, yaml.preserve_quotes = 4096, True
    yaml.representer.add_representer(
        type(None), lambda dumper, _: dumper.represent_scalar("tag:yaml.org,2002:null", "null")
    )
    return yaml


def parse_yaml(text: str, source: object, kind: str = "rt") -> Any:
    """Parse a text that `source` names. The kind "rt" keeps comments, and "safe" drops them."""
    try:
        document = _yaml(kind).load(text.replace("\r\n", "\n"))
    except YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        place = f", line {mark.line + 1}" if mark else ""
        problem = getattr(error, "problem", None) or str(error).partition("\n")[0]
        raise UserError(f"{source}{place}: not valid YAML ({problem}).") from None
    try:
        json.dumps(document, skipkeys=True, default=str)
    except ValueError:
        raise UserError(f"{source}: an alias is used inside the block that it names.") from None
    return document


def dump_yaml(document: Any) -> str:
    """Return a document as text, with any comments that it was parsed with."""
    _yaml().dump(document, text := io.StringIO())
    return text.getvalue()


def in_one_line(value: Any) -> Any:
    """Return a copy of a list or a block that is written in brackets. Any other value stays."""
    if not isinstance(value, dict | list):
        return value
    copy: Any
    if isinstance(value, dict):
        copy = CommentedMap({key: in_one_line(each) for key, each in value.items()})
    else:
        copy = CommentedSeq(map(in_one_line, value))
    copy.fa.set_flow_style()
    return copy


def split_key(key: str, document: Any) -> list[str]:
    """Return the parts of a dotted key. A task's name may itself have dots."""
    tasks = document.get("tasks") if isinstance(document, dict) else None
    by_task = "per_task|logs|reference_scores"
    for task in tasks if isinstance(tasks, list) else ():
        if match := re.fullmatch(rf"({by_task})\.({re.escape(str(task))})(\..+)?", key):
            return [match[1], match[2], *(match[3] or "").split(".")[1:]]
    return key.split(".")


def value_at(document: Any, key: str) -> Any:
    """Return the value of a dotted key, or `UNSET`."""
    for part in split_key(key, document):
        if not isinstance(document, dict) or part not in document:
            return UNSET
        document = document[part]
    return document


def show(document: Any, key: str) -> str:
    """Return the value of a dotted key as text for a message."""
    value = value_at(document, key)
    return "unset" if value is UNSET else json.dumps(value, default=str, ensure_ascii=False)


def set_value(document: Any, key: str, value: Any) -> bool:
    """Set a dotted key, or remove it if the value is `UNSET`. Return whether anything changed."""
    if value_at(document, key) == value:
        return False
    *parents, last = parts = split_key(key, document)
    if value is UNSET:
        _remove(document, document, parts)
        return True
    block = document
    for depth, parent in enumerate(parents):
        if isinstance(block, dict) and parent not in block:
            _add(block, parent, CommentedMap(), first=depth == 1)
        block = _unshared(document, block, parent) if isinstance(block, dict) else None
    if not isinstance(block, dict):
        raise UserError(f"{key} can't be set: what holds {last} is not a block of keys.")
    if isinstance(value, list) and not any(isinstance(each, dict | list) for each in value):
        value = in_one_line(value)
    if last not in block:
        _add(block, last, _separate_copy(value), first=len(parents) == 1)
        return True
    old = block[last]
    was_on_own_lines = isinstance(old, CommentedSeq) and old and not old.fa.flow_style()
    if was_on_own_lines and isinstance(block, CommentedMap):
        block.ca.items.pop(last, None)  # ruamel would put the value below the comment.
    block[last] = _separate_copy(value)
    return True


def expand_merge_keys(document: Any) -> None:
    """Give each block that has a merge key its own copy of the values that it inherits."""
    if isinstance(document, dict):
        for block in [document, *(value for _, _, value in _places(document, set()))]:
            _expand_merge_key(block)


def without_aliases(document: Any) -> Any:
    """Return a copy of a document in which no two places share a list or a block.

    The comments move to the copy.
    """
    return _separate_copy(document, move_comments=True)


def _add(block: Any, key: str, value: Any, first: bool) -> None:
    if first and isinstance(block, CommentedMap) and not _merged_blocks(block):
        block.insert(0, key, value)  # At the end it would follow the block's blank line.
    else:
        block[key] = value


def _remove(document: Any, block: Any, parts: Sequence[str]) -> None:
    """Remove a key that exists, and any inner block that this empties."""
    first, *rest = parts
    if rest:
        inner = _unshared(document, block, first)
        if isinstance(inner, CommentedMap) and inner.anchor.value:
            # ruamel fails to remove a key from a block that another one has ever merged.
            inner = block[first] = _separate_copy(inner, move_comments=True, keep_aliases=True)
        _remove(document, inner, rest)
        if inner:
            return
        if block is document:
            block[first] = {}  # ruamel writes an emptied block that has comments as invalid YAML.
            return
    _expand_merge_key(block)  # The key would otherwise be inherited again.
    del block[first]


def _merged_blocks(block: Any) -> list[Any]:
    return list(getattr(block, merge_attrib, ()))


def _expand_merge_key(block: Any) -> None:
    if _merged_blocks(block):
        own = dict(block.non_merged_items())
        for key, value in list(block.items()):
            block[key] = value if key in own else _separate_copy(value)
        delattr(block, merge_attrib)


def _places(block: Any, seen: set[int]) -> Iterator[tuple[Any, Any, Any]]:
    """Yield (holder, key, value) for each use of a list or a block, in the order of the text."""
    if id(block) in seen:
        return
    seen.add(id(block))
    entries = list(block.items() if isinstance(block, dict) else enumerate(block))
    for key, value in [*(("<<", source) for source in _merged_blocks(block)), *entries]:
        if isinstance(value, dict | list):
            yield block, key, value
            yield from _places(value, seen)


def _unshared(document: Any, holder: Any, key: str) -> Any:
    """Return `holder[key]`, after replacing it with a copy if another place uses it too."""
    value = holder[key]
    uses = [(block, name) for block, name, each in _places(document, set()) if each is value]
    if len(uses) > 1:
        is_defined_here = uses[0][0] is holder and uses[0][1] == key
        holder[key] = _separate_copy(value, move_comments=is_defined_here, keep_aliases=True)
    return holder[key]


def _separate_copy(value: Any, move_comments: bool = False, keep_aliases: bool = False) -> Any:
    """Return a copy with no anchor or merge key, in the same style."""
    if not isinstance(value, dict | list):
        return value
    own = dict(value.non_merged_items()) if isinstance(value, CommentedMap) else value

    def inner(each: Any, is_own: bool) -> Any:
        is_named = isinstance(each, CommentedBase) and each.anchor.value
        if keep_aliases and is_named:
            return each
        return _separate_copy(each, move_comments and is_own, keep_aliases)

    copy: Any
    if isinstance(value, dict):
        copy = CommentedMap({key: inner(each, key in own) for key, each in value.items()})
    else:
        copy = CommentedSeq(inner(each, True) for each in value)
    if isinstance(value, CommentedBase):
        if value.fa.flow_style():
            copy.fa.set_flow_style()
        if move_comments:
            setattr(copy, Comment.attrib, value.ca)
            delattr(value, Comment.attrib)
    return copy
