"""Presets: files of dotted keys that hold only what they change, and that undo each other."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from rlyard.pipeline.params.file import PARAMS, UNSET, parse_yaml
from rlyard.pipeline.params.schema import LEARNER_LISTS
from rlyard.pipeline.paths import is_from_earlier_release
from rlyard.system.errors import UserError, suggestion
from rlyard.system.files import read_text
from rlyard.tasks.loading import task_kinds

_BASE = "default"  # It has params.yaml's first value for each key that the others change.
_LEARNERS = "train.learners"


def _files(root: Path) -> dict[str, Path]:
    return {path.stem: path for path in sorted((root / "presets").glob("*.yaml"))}


def read_preset(root: Path, name: str) -> dict[str, Any]:
    """A preset's own values, by dotted key."""
    presets = _files(root)
    if name not in presets:
        raise UserError(f"There is no preset {name}. {suggestion(name, presets)}")
    values = parse_yaml(read_text(presets[name]), presets[name]) or {}
    if not isinstance(values, dict):
        raise UserError(f"{presets[name]} should hold lines such as `collect.episodes: 20`.")
    return values


def preset_values(root: Path, name: str) -> dict[str, Any]:
    """What applying a preset writes: its values, and the undoing of every other preset's."""
    own, presets = read_preset(root, name), _files(root)
    if is_from_earlier_release(root) or _BASE not in presets:
        return own  # There, each preset lists every key.
    wanted = read_preset(root, _BASE) | own
    changed = dict.fromkeys(key for other in presets for key in read_preset(root, other))
    empty: dict[str, Any] = {"per_task": {}, "logs": {}}
    empty |= {f"{group}.learners": [] for group in LEARNER_LISTS}
    # Removing any other whole block would take with it keys that no preset has.
    undone = [key for key in changed if key not in wanted and ("." in key or key in empty)]
    written = parse_yaml(read_text(root / PARAMS), PARAMS, "safe") or {}
    values = {key: empty.get(key, UNSET) for key in undone}
    for key in filter(_says_which_problem, undone):
        given = [read_preset(root, other).get(key, UNSET) for other in presets]
        if _value_at(written, key) in given:
            values[key] = _first_value(key)
        else:
            del values[key]
    values |= wanted
    if _LEARNERS in values:  # The learners that the user has added stay.
        block = written.get("train") or {}
        listed = [*(block.get("online") or ()), *(block.get("learners") or ())]
        for other in presets:
            if set(theirs := read_preset(root, other).get(_LEARNERS) or ()) <= set(listed):
                listed = [each for each in listed if each not in theirs]
        values[_LEARNERS] = list(dict.fromkeys([*values[_LEARNERS], *listed]))
    return values


def _says_which_problem(key: str) -> bool:
    """True for a key such as `district.train`. A value that no preset gave it is the user's."""
    return "." in key and key.partition(".")[0] in (*task_kinds(), "per_task")


def _value_at(values: Any, key: str) -> Any:
    for part in key.split("."):
        values = values.get(part) if isinstance(values, dict) else None
    return values


def _first_value(key: str) -> Any:
    block, _, name = key.partition(".")
    config = task_kinds()[block].Config if block in task_kinds() else None
    field = config.model_fields.get(name) if config else None
    return field.default if field and isinstance(field.default, str) else UNSET
