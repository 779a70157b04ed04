"""Presets: files of dotted keys that choose a problem, vary a study or set its sizes.

A workspace has at most one preset of each kind in use, laid over the user's values in that order.
Applying a preset takes back the one of its own kind, and those that lie over it.
"""

from __future__ import annotations

import contextlib
import functools
import re
from collections.abc import Iterator, Mapping
from enum import IntEnum
from pathlib import Path
from typing import Any

from rlyard.pipeline.params.document import UNSET, in_one_line, parse_yaml, set_value, value_at
from rlyard.pipeline.params.preset_record import (
    RECORD,
    Change,
    split_record,
    with_own_values,
)
from rlyard.pipeline.params.schema import PARAMS, with_own_stage
from rlyard.pipeline.params.stage_kinds import stages_with_lists
from rlyard.system.errors import UserError, suggestion
from rlyard.system.files import read_text
from rlyard.tasks.loading import task_kinds

_DEFAULT = "default"
_OUR_SIZES = ("tiny", "smoke", "full")
_LEARNERS = "train.learners"
_DAYS, _EPISODES = "district.days", "collect.episodes"
_DISTRICT_CHOICE = tuple(
    f"district.{key}" for key in ("rules", "train", "validation", "test", "data")
)
# The built-in learners among the teachers in a new workspace's collect.mix, by entry.
_FIRST_TEACHERS = {"apg": "apg", "apg_scaled": "apg", "mpc": "mpc"}


class _Kind(IntEnum):
    PROBLEM = 0  # It chooses the tasks, or the district's data or rules.
    VARIANT = 1  # It sets something else that is no size, such as the learners or the mix.
    SIZES = 2


def _files(root: Path) -> dict[str, Path]:
    return {path.stem: path for path in sorted((root / "presets").glob("*.yaml"))}


def read_preset(root: Path, name: str) -> dict[str, Any]:
    """Return a preset's own values, by dotted key."""
    presets = _files(root)
    if name not in presets:
        raise UserError(f"There is no preset {name}. {suggestion(name, presets)}")
    values = _parse_preset(read_text(presets[name]), presets[name])
    if not isinstance(values, dict):
        raise UserError(f"{presets[name]} should hold lines such as `collect.episodes: 20`.")
    dotted: dict[str, Any] = {}
    for key, value in values.items():
        dotted |= {key: value} if "." in str(key) else dict(_dotted(str(key), value))
    return dotted


@functools.cache  # Applying one preset reads all of them, some several times.
def _parse_preset(text: str, source: Path) -> Any:
    return parse_yaml(text, source) or {}


def _dotted(key: str, value: Any) -> Iterator[tuple[str, Any]]:
    """Yield the dotted keys of a nested block, so that it sets only the keys that it has."""
    first, _, rest = _for_any_task(key).partition(".")
    is_one_value = key.endswith(".mix") or (first in task_kinds() and rest not in ("", "episodes"))
    if isinstance(value, dict) and value and not is_one_value:
        for name, each in value.items():
            yield from _dotted(f"{key}.{name}", each)
    else:
        yield key, value


def preset_values(root: Path, name: str, own: Mapping[str, Any] | None = None) -> dict[str, Any]:
    """Return the values for `ParamsEdit` that apply a preset, and then the user's `own` values."""
    preset, workspace = read_preset(root, name), _Workspace(root)
    if isinstance(added := (own or {}).get(_LEARNERS), list):
        workspace.added_learners = added
    if name == _DEFAULT:
        workspace.restore_defaults()
    else:
        workspace.apply(name, preset)
    record = with_own_values(workspace.record, own or {})
    return workspace.values | {RECORD: record} | dict(own or {})


def _for_any_task(key: str) -> str:
    """Return the key without any `per_task.TASK.` at its start."""
    return re.sub(r"^per_task\.[^.]+\.", "", key)


def _is_switch(key: str) -> bool:
    """Return whether a key switches a stage on or off."""
    return key in stages_with_lists() or key.endswith(".enabled")


def _is_size(key: str) -> bool:
    """Return whether a key says how long or how finely to work, and not what to work on."""
    parts = (key := _for_any_task(key)).split(".")
    if key == _DAYS or key.startswith("gymnasium.episodes"):
        return True
    return not (
        _is_switch(key)
        or parts[0] in ("tasks", "logs", "per_task", "evaluate", *task_kinds())
        or parts[0] == "reference_scores"
        or {"mix", "algorithm", "environment", "learns_from", "sweep"} & set(parts)
        or (parts[0] == "train" and len(parts) < 3)
    )


def _kind(name: str, keys: Mapping[str, Any]) -> _Kind:
    """Return the kind of a preset that sets these keys."""
    if name in _OUR_SIZES or all(_is_size(key) or _is_switch(key) for key in keys):
        return _Kind.SIZES
    return _Kind.PROBLEM if keys.keys() & {"tasks", *_DISTRICT_CHOICE} else _Kind.VARIANT


def _first_choices() -> dict[str, Any]:
    """Return what a new workspace's params.yaml has for the presets' keys that are no sizes."""
    district = task_kinds()["district"].Config
    assert district
    choices: dict[str, Any] = {"tasks": ["district"], _DAYS: None, _LEARNERS: []}
    choices |= {key: list(stage.first_entries) for key, stage in stages_with_lists().items()}
    choices |= {key: getattr(district(), key.partition(".")[2]) for key in _DISTRICT_CHOICE}
    return choices | {f"{stage}.enabled": True for stage in with_own_stage()}


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def _learned_from(block: Any) -> Iterator[str]:
    """Yield each entry of the mix that a `learns_from` in this block names."""
    for key, value in block.items() if isinstance(block, dict) else ():
        if key == "learns_from":
            for parts in value if isinstance(value, list) else [value]:  # A sweep lists lists.
                yield from map(str, parts if isinstance(parts, list) else [parts])
        else:
            yield from _learned_from(value)


class _Workspace:
    """This holds a workspace's params while presets are taken back and applied."""

    def __init__(self, root: Path) -> None:
        self._root, self._first = root, _first_choices()
        text, self.record = split_record(read_text(root / PARAMS))
        self._params = parse_yaml(text, PARAMS, "safe") or {}
        self._default = read_preset(root, _DEFAULT) if _DEFAULT in _files(root) else {}
        self.values: dict[str, Any] = {}  # What is to be written, in order.
        self.added_learners: list[Any] = []  # The same command lists these, so sizes reach them.
        if not self.record:
            self._recognise_presets()

    def apply(self, name: str, preset: dict[str, Any]) -> None:
        """Take back the presets that this one replaces, then set its values and record them."""
        kind = _kind(name, preset)
        self._take_back(kind)
        tasks = self._get("tasks")
        if kind == _Kind.PROBLEM and not (isinstance(tasks, list) and "district" in tasks):
            preset = {"tasks": ["district"]} | preset
        changes = {}
        for key, value in preset.items():
            was = self._get(key)
            if key == _LEARNERS and isinstance(value, list):
                value = list(dict.fromkeys([*value, *was]))
            if kind == _Kind.SIZES and not self._may_resize(name, key, value):
                continue
            if value != was:
                changes[key] = Change(was, value)
                self._set(key, value)
            elif kind != _Kind.SIZES and not _is_size(key):  # The record needs it to tell the kind.
                changes[key] = Change(was, value)
        if changes:
            self.record[name] = changes

    def restore_defaults(self) -> None:
        """Restore the default sizes, and the first problem unless the user has built on another."""
        days = [each[_DAYS].was for each in self.record.values() if _DAYS in each]
        self._take_back(_Kind.VARIANT)
        if not any(map(self._is_built_on, self.record.values())):
            self._take_back(_Kind.PROBLEM)
        sizes = [read_preset(self._root, name) for name in _files(self._root) if name in _OUR_SIZES]
        wanted = {key: UNSET for each in sizes for key in each if _is_size(key)} | self._default
        for changes in self.record.values():
            wanted |= {key: each.now for key, each in changes.items() if _is_size(key)}
        wanted[_DAYS] = days[-1] if days else self._get(_DAYS)
        for key, value in wanted.items():
            if key.partition(".")[0] == "train" and key not in self._default:
                continue  # The sizes of a listed learner are the user's.
            if key == _EPISODES and self._get(key) == 0:
                continue
            # Earlier releases' default.yaml also has the first choices, which are no sizes.
            if _is_size(key) or value != self._first.get(key, UNSET):
                self._set(key, value)

    def _get(self, key: str) -> Any:
        if key == _LEARNERS:  # `ParamsEdit` shares the learners out between the two lists.
            lists = (value_at(self._params, each) for each in ("train.online", key))
            return [name for each in lists if isinstance(each, list) for name in each]
        return in_one_line(value_at(self._params, key))

    def _set(self, key: str, value: Any) -> None:
        if self._get(key) != value:
            if key == _LEARNERS:
                set_value(self._params, "train.online", UNSET)
            set_value(self._params, key, value)
            self.values.pop(key, None)
            self.values[key] = value

    def _take_back(self, lowest: _Kind) -> None:
        """Undo the presets of this kind and of those over it. A value edited since then stays."""
        for name, changes in reversed(list(self.record.items())):
            if _kind(name, changes) < lowest:
                return
            for key, (was, now) in reversed(changes.items()):
                if key == _LEARNERS and isinstance(now, list):
                    self._set(key, [n for n in self._get(key) if n in was or n not in now])
                elif self._get(key) == now:
                    self._set(key, was)
            del self.record[name]

    def _may_resize(self, name: str, key: str, value: Any) -> bool:
        """Return whether this line of a preset of sizes leaves the problem as it is."""
        present, first = self._get(key), (self._first | self._default).get(key, UNSET)
        is_from_preset = any(
            key in each and each[key].was != each[key].now == present
            for each in self.record.values()
        )
        if key == _EPISODES and present == 0:  # The learners are to use the user's logs alone.
            return False
        stages = stages_with_lists()
        requires = stages[key].requires if key in stages else None
        if requires and value and requires[1] not in self._list(requires[0]):
            return False
        if name not in _OUR_SIZES:
            return True
        if value == first:
            return is_from_preset and key in ("seeds", _EPISODES)
        if requires:
            return not self._list(key)
        if key in stages:  # Its tasks may go if the user didn't choose them, and others remain.
            later = [k for k, each in stages.items() if each.requires and each.requires[0] == key]
            return (
                present == first and bool(self._list("tasks")) and not any(map(self._list, later))
            )
        if key.endswith(".enabled"):  # `tiny` leaves only DT, so without DT it would leave none.
            has_dt = self._get("train_dt.enabled") is not False
            return has_dt and not value and not self._teaches_for_user(key.removesuffix(".enabled"))
        group, learner, *_ = [*key.split("."), ""]
        if group == "train":
            algorithm = self._get(f"{group}.{learner}.algorithm")
            is_swept = isinstance(self._get(f"{group}.{learner}.sweep"), dict)
            is_listed = learner in (*self._get(_LEARNERS), *self.added_learners)
            return (is_swept or is_listed) and algorithm in (UNSET, learner)
        # Asking for more than the default doesn't lower what the problem's preset has raised.
        are_numbers = all(map(_is_number, (first, value, present)))
        return not (is_from_preset and are_numbers and first < value < present)

    def _list(self, key: str) -> list[Any]:
        return value if isinstance(value := self._get(key), list) else []

    def _teaches_for_user(self, stage: str) -> bool:
        """Return whether a mix other than a new workspace's records this stage's learner."""
        learner = with_own_stage()[stage].name if stage in with_own_stage() else None
        keys = ["collect.mix", *(f"per_task.{task}.collect.mix" for task in self._list("tasks"))]
        for key in keys:
            mix = mix if isinstance(mix := self._get(key), dict) else {}
            is_first_mix = key == "collect.mix" and mix.keys() >= _FIRST_TEACHERS.keys()
            for name, entry in mix.items():
                if isinstance(entry, dict) and entry.get("weight", 1):
                    first_policy = _FIRST_TEACHERS.get(name)
                    policy = entry.get("policy", first_policy)
                    if policy == learner and not (is_first_mix and policy == first_policy):
                        return True
        return False

    def _is_built_on(self, changes: Mapping[str, Change]) -> bool:
        """Return whether the user has changed a preset's problem, or given it their own data."""
        for key, change in changes.items():
            if (key in ("tasks", *_DISTRICT_CHOICE) or ".mix" in key) and self._get(
                key
            ) != change.now:
                return True
        entries = {key.rpartition(".")[2] for key in changes if ".mix." in key}
        if entries & set(_learned_from(self._params)):
            return True
        added = set(self._list("tasks")) - {"district"} if "tasks" in changes else set()
        if added and changes["tasks"].was == changes["tasks"].now:  # The user chose them too.
            return True
        for task in added:  # A new workspace has only empty values in the site's block.
            block = block if isinstance(block := self._get(task), dict) else {}
            has_own = any(value for key, value in block.items() if f"{task}.{key}" not in changes)
            if has_own or self._get(f"logs.{task}") is not UNSET:
                return True
        return False

    def _recognise_presets(self) -> None:
        """Make the record for a file that has none, as after a preset of an earlier release.

        A preset is taken to be in use if more than half of what it changes has its values.
        """
        start = self._first | self._default
        presets = {}
        for name in _files(self._root).keys() - {_DEFAULT}:
            with contextlib.suppress(UserError):  # A faulty preset can't have been applied.
                presets[name] = read_preset(self._root, name)
        for kind in _Kind:
            best, best_share = {}, 0.5
            for name, preset in sorted(presets.items()):
                changes = {
                    key: Change(start.get(key, UNSET), value)
                    for key, value in preset.items()
                    if value != start.get(key, UNSET)
                }
                held = [key for key, change in changes.items() if self._holds(key, change.now)]
                if _kind(name, preset) == kind and len(held) > best_share * len(changes):
                    best, best_share = {name: changes}, len(held) / len(changes)
            self.record |= best
            start |= {key: each.now for changes in best.values() for key, each in changes.items()}

    def _holds(self, key: str, value: Any) -> bool:
        if key == _LEARNERS and isinstance(value, list):
            return set(value) <= set(self._get(key))
        return bool(self._get(key) == value)
