"""Folding `train_own`, which formats 1 and 2 of params.yaml have, into `train`."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from ruamel.yaml.comments import Comment, CommentedBase, CommentedMap

from rlyard.migrations.comments import own_comments, with_comments
from rlyard.pipeline.params.document import (
    UNSET,
    dump_yaml,
    in_one_line,
    parse_yaml,
    without_aliases,
)
from rlyard.pipeline.params.preset_record import Change, split_record, with_record
from rlyard.pipeline.params.schema import PARAMS
from rlyard.system.errors import UserError
from rlyard.system.files import read_text

_OLD, _NEW = "train_own", "train"
_OLD_IN_KEY = re.compile(r"^((?:per_task\..+?\.)?)train_own(?=\.|$)")
_OLD_COMMENT = "# Another spelling of train."


def refuse_train_own(stages: Sequence[str], settings: Sequence[str] = ()) -> None:
    """Raise a UserError that says what to type, if a command's stages or -S name train_own."""
    typed = [(stage, re.sub(r"^train_own(?=@|$)", _NEW, stage)) for stage in stages]
    for setting in settings:
        key = setting.partition("=")[0].strip()
        typed.append((f"-S {key}", f"-S {_renamed(key)}"))
    for old, new in typed:
        if old != new:
            raise UserError(f"{_OLD} is now part of {_NEW}. Type `{new}` in place of `{old}`.")


def own_learners(text: str) -> list[str]:
    """Return the learners that the text of params.yaml lists in train_own."""
    return _listed(_block(parse_yaml(text, PARAMS, "safe"), _OLD))


def has_train_own(text: str, source: str) -> bool:
    """Return whether the text of params.yaml or of a preset has a key in train_own."""
    if _OLD not in text:  # This spares most callers the parsing.
        return False
    with contextlib.suppress(UserError):  # A fault in the file is reported where it is used.
        values = parse_yaml(text, source, "safe")
        return any(_renamed(key) != key for key, _ in _values_by_key(values))
    return False


def old_presets(root: Path) -> list[str]:
    """Return the paths of the workspace's presets that have a key in train_own."""
    files = (file for file in sorted(root.glob("presets/*.yaml")) if file.is_file())
    names = [str(file.relative_to(root)) for file in files if b"_own" in file.read_bytes()]
    return [name for name in names if has_train_own(read_text(root / name), name)]


def fold_in_preset(text: str, name: str) -> str:
    """Return the text of a preset with train in place of train_own."""
    lists = (
        value
        for key, value in _values_by_key(parse_yaml(text, name, "safe"))
        if _renamed(key) == "train.learners" and isinstance(value, list)
    )
    learners = list(dict.fromkeys(each for names in lists for each in names))

    def fold(document: Any) -> None:
        _fold(document)
        # The list may be there twice: in a block, and under a dotted key.
        for block, key in ((document, "train.learners"), (_block(document, _NEW), "learners")):
            if isinstance(block.get(key), list) and block[key] != learners:
                block[key] = in_one_line(learners)

    return _rewritten(text, name, fold)


def fold_in_params(text: str) -> tuple[str, list[str]]:
    """Return the text of params.yaml with train_own folded into train, and lines for the user."""
    body, record = split_record(text)
    values = parse_yaml(body, PARAMS, "safe")
    unused = _unused_blocks(values)
    for name, changes in record.items():
        kept = {k: v for k, v in changes.items() if not _is_in(k, unused)}
        record[name] = _fold_changes(kept)
    if not has_train_own(body, PARAMS):
        return (with_record(body, record) if _OLD in text else text), []

    def fold(document: Any) -> None:
        for holder in _holders(document).values():
            for group, learner in unused:
                _block(holder, group).pop(learner, None)
        _fold(document)

    notes = [
        f"  Removed {prefix}{group}.{learner}, which had no effect: the other list has {learner}."
        for prefix, holder in _holders(values).items()
        for group, learner in unused
        if learner in _block(holder, group)
    ]
    if learners := own_learners(body):
        notes.insert(0, f"  Moved {', '.join(learners)} from {_OLD} to {_NEW}.")
    return with_record(_rewritten(body, PARAMS, fold), record), notes


def _renamed(key: str) -> str:
    return _OLD_IN_KEY.sub(rf"\1{_NEW}", key)


def _block(holder: Any, key: str) -> Any:
    """Return the block under a key, or an empty one if there is none."""
    block = holder.get(key) if isinstance(holder, dict) else None
    return block if isinstance(block, dict) else {}


def _listed(block: Any, key: str = "learners") -> list[str]:
    return [str(name) for name in names] if isinstance(names := block.get(key), list) else []


def _values_by_key(block: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield every dotted key of a block and of the blocks in it, with its value."""
    for key, value in block.items() if isinstance(block, dict) else ():
        yield f"{prefix}{key}", value
        yield from _values_by_key(value, f"{prefix}{key}.")


def _holders(document: Any) -> dict[str, Any]:
    """Return the blocks that may hold train_own, by the start of their dotted keys."""
    tasks = _block(document, "per_task")
    return {"": document} | {f"per_task.{task}.": block for task, block in tasks.items()}


def _unused_blocks(values: Any) -> list[tuple[str, str]]:
    """Return (group, learner) for the blocks that a learner of the other group must not get."""
    train = _block(values, _NEW)
    own, others = _listed(_block(values, _OLD)), _listed(train) + _listed(train, "online")
    for name in own:
        blocks = [
            (_block(_block(holder, _OLD), name), _block(_block(holder, _NEW), name))
            for holder in _holders(values).values()
        ]
        if name == "online" or (name in others and any(old != new for old, new in blocks)):
            raise UserError(
                f"{PARAMS}: {_OLD} is now part of {_NEW}, and both use the name {name}. "
                f"Give the learner in {_OLD} another name."
            )
    unused = [(_NEW, name) for name in own if name not in others]
    return unused + [(_OLD, name) for name in others if name not in own]


def _is_in(key: str, blocks: Sequence[tuple[str, str]]) -> bool:
    """Return whether a dotted key lies in one of these learners' blocks, for any task."""
    names = (re.escape(f"{group}.{learner}") for group, learner in blocks)
    return any(re.match(rf"(per_task\..+\.)?{name}(\.|$)", key) for name in names)


def _fold(block: Any, prefix: str = "") -> None:
    """Rename the keys of train_own in a block whose keys may be dotted, joining any that meet."""
    for key in list(block) if isinstance(block, dict) else ():
        new = _renamed(f"{prefix}{key}").removeprefix(prefix)
        if new == str(key):
            if f"{prefix}{key}".partition(".")[0] == "per_task":
                _fold(block[key], f"{prefix}{key}.")
        elif block.get(new) is not None:
            _join(block[new], block.pop(key))
        elif isinstance(block, CommentedMap):
            block.pop(new, None)
            place, comment = list(block).index(key), block.ca.items.pop(key, None)
            block.insert(place, new, block.pop(key))
            block.ca.items.update({new: comment} if comment else {})
        else:
            block[new] = block.pop(key)


def _join(target: Any, source: Any) -> None:
    """Add the learners and blocks of `source` to `target`, whose own blocks stay as they are."""
    if isinstance(target, list) and isinstance(source, list):
        if not target and isinstance(target, CommentedBase):
            target.fa.set_flow_style()
        target.extend([name for name in source if name not in target])
    elif isinstance(target, dict) and isinstance(source, dict):
        for key, value in source.items():
            if key == "learners" and target.get(key) is not None:
                _join(target[key], value)
            elif key not in target and isinstance(target, CommentedMap):
                _strip_comments(value)
                # As the last key, it would follow the comments that lie below the block.
                target.insert(max(len(target) - 1, 0), key, value)
            else:
                target.setdefault(key, value)


def _strip_comments(value: Any) -> None:
    """Remove the comments of a block that moves, since they include those of the next key."""
    if isinstance(value, CommentedBase) and isinstance(value, dict | list):
        setattr(value, Comment.attrib, Comment())
        for each in value.values() if isinstance(value, dict) else value:
            _strip_comments(each)


def _rewritten(text: str, source: str, change: Callable[[Any], None]) -> str:
    """Return the text with its values changed. Its comments stay, and its aliases if they can."""
    text = text.replace("\r\n", "\n")
    change(wanted := without_aliases(parse_yaml(text, source, "safe")))
    changed = ""
    with contextlib.suppress(KeyError):  # ruamel can't remove every key that a merge key shares.
        change(document := parse_yaml(text, source))
        changed = dump_yaml(document)
    if parse_yaml(changed, source, "safe") != wanted:  # It reached another place through an alias.
        change(document := without_aliases(parse_yaml(text, source)))
        changed = dump_yaml(document)
    lost = own_comments(source, text, [changed]) - {_OLD_COMMENT}
    commented = with_comments(source, changed, text, lost)
    for line in re.findall(r"(?<=\n\n)\S.*", text):  # ruamel loses blank lines too.
        commented = re.sub(rf"(?m)(?<=[^\n]\n)(?={re.escape(line)}$)", "\n", commented, count=1)
    if "\n\n\n" not in text:
        commented = commented.replace("\n\n\n", "\n\n")
    return commented if parse_yaml(commented, source, "safe") == wanted else changed


def _fold_changes(changes: dict[str, Change]) -> dict[str, Change]:
    """Return one preset's part of the record with train in place of train_own."""
    sides = []
    for side in range(2):
        values = {key: each[side] for key, each in changes.items() if each[side] is not UNSET}
        _fold(values)
        sides.append(values)
    keys = dict.fromkeys(map(_renamed, changes))
    return {key: Change(*(values.get(key, UNSET) for values in sides)) for key in keys}
