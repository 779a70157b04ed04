"""Reading params.yaml, and writing values into it with its comments kept."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from rlyard.pipeline.params.document import (
    UNSET,
    dump_yaml,
    expand_merge_keys,
    parse_yaml,
    set_value,
    show,
    value_at,
)
from rlyard.pipeline.params.layout import HEADING, Layout, blocks_in_use
from rlyard.pipeline.params.learner_lists import sorted_lists
from rlyard.pipeline.params.parsing import parse_params
from rlyard.pipeline.params.preset_record import RECORD, split_record, with_own_values, with_record
from rlyard.pipeline.params.schema import PARAMS, Params, params_model, with_own_stage
from rlyard.pipeline.params.spelling import quote_dates, respell
from rlyard.pipeline.params.stage_kinds import stages_with_lists
from rlyard.pipeline.paths import EARLIER_PARAMS
from rlyard.system.errors import UserError
from rlyard.system.files import read_text, rewrite_text, write_private
from rlyard.system.secret_values import hide_in_file
from rlyard.system.settings import merged


def params_of_text(text: str) -> Params:
    """Check the text of a params.yaml, and return its params."""
    values = parse_yaml(text, PARAMS, "safe")
    if isinstance(values, dict) and "train_own" in values:
        raise UserError(f"{PARAMS}: train_own is now part of train. Type `rlyard upgrade` first.")
    params = parse_params(values)
    _check_keys(values, ())
    return params


def _check_keys(block: Any, path: tuple[str, ...]) -> None:
    """Refuse a block whose keys mix numbers and text, since DVC fails when it sorts them."""
    if isinstance(block, dict):
        if 0 < len(numbers := [key for key in block if not isinstance(key, str)]) < len(block):
            raise UserError(f"{PARAMS}: {'.'.join(path)}: put the key {numbers[0]} in quotes.")
        for key, value in block.items():
            _check_keys(value, (*path, str(key)))


def read_params(root: Path) -> Params:
    """Check a workspace's params.yaml, and return its params."""
    try:
        (root / PARAMS).read_text(encoding="utf-8")
    except UnicodeDecodeError:
        raise UserError(f"{PARAMS}: DVC reads UTF-8 only. Save the file as UTF-8.") from None
    except OSError:
        pass  # Reported just below.
    return params_of_text(read_text(root / PARAMS))


def tidy(root: Path) -> list[str]:
    """Save params.yaml in the encoding and spelling that DVC needs, and return the changes."""
    text = read_text(root / PARAMS)
    expand_merge_keys(document := parse_yaml(text, PARAMS))  # An inherited key can't be renamed.
    changes = [*respell(document, params_model()), *quote_dates(document)]
    if changes:
        text = dump_yaml(document)
    try:
        (root / PARAMS).read_text(encoding="utf-8")
    except UnicodeDecodeError:
        changes.append("all as UTF-8")
    if changes:
        keep_copy(root)
        rewrite_text(root / PARAMS, text)
    return changes


def keep_copy(root: Path) -> Path:
    """Copy params.yaml under the next number, without any secret, and return the copy's path."""
    stems = (file.stem for file in (root / EARLIER_PARAMS).glob("*.yaml"))
    number = 1 + max((int(stem) for stem in stems if stem.isdecimal()), default=0)
    copied = EARLIER_PARAMS / f"{number:04}.yaml"
    text = read_text(root / PARAMS)
    hidden = hide_in_file(text, parse_yaml(text, PARAMS, "safe"))
    write_private(
        root / copied, (root / PARAMS).read_bytes() if hidden == text else hidden.encode()
    )
    return copied


def parse_settings(settings: Sequence[str]) -> dict[str, Any]:
    """Return the values of the command line's `key=value` pairs, which are read as YAML."""
    values = {}
    for setting in settings:
        key, equals, value = setting.partition("=")
        if not equals or not key.strip():
            raise UserError(f"-S {setting}: write it as key=value, such as collect.episodes=20.")
        values[key.strip()] = parse_yaml(value, f"-S {key}")
    return values


def missing_blocks(root: Path) -> dict[str, Any]:
    """Return the defaults of the keys that dvc.yaml reads and params.yaml lacks.

    DVC refuses to read the graph without them.
    """
    document = parse_yaml(read_text(root / PARAMS), PARAMS, "safe")
    graph = read_text(root / "dvc.yaml") if (root / "dvc.yaml").exists() else ""
    defaults = params_model().model_validate({"tasks": ["any"], "seeds": [0]})
    values: dict[str, Any] = {}
    for key in re.findall(r"\$\{([a-z_]+\.[a-z_.]+)}", graph):
        default: Any = defaults
        for part in key.split("."):
            default = getattr(default, part, None)
        if not _holds(document, key) and default is not None:
            is_block = isinstance(default, BaseModel | dict)
            values[key] = {} if is_block else [] if default == () else default
    return values


def _holds(block: Any, key: str) -> bool:
    """Return whether a dotted key exists, or lies in a faulty block that validation will refuse."""
    first, _, rest = key.partition(".")
    return not isinstance(block, dict) or (
        first in block and (not rest or _holds(block[first], rest))
    )


def name_for_id(task: Any) -> Any:
    """Return a task's name for a Gymnasium id, with _ for each / and :. Other values stay."""
    is_id = isinstance(task, str) and re.fullmatch(r"([\w.]+:)?([\w-]+/)?[\w.-]+-v\d+", task)
    return re.sub(r"[/:]", "_", task) if is_id else task


class ParamsEdit:
    """This holds changes to params.yaml, which are checked at once and written by `write`.

    The values are given by dotted key. The value `UNSET` removes its key.
    """

    def __init__(self, root: Path, values: dict[str, Any]) -> None:
        self._root, self._path = root, root / PARAMS
        self._text_before = read_text(self._path)
        text, record = split_record(self._text_before)
        text, layout = Layout.split_from(text)
        self._document = parse_yaml(text, PARAMS)
        self.changed: dict[str, Any] = {}
        values = dict(values)
        is_preset = RECORD in values
        self._record = values.pop(RECORD) if is_preset else with_own_values(record, values)
        self._has_new_record = self._record != record
        list(quote_dates(values))
        graph = read_text(root / "dvc.yaml") if (root / "dvc.yaml").exists() else ""
        has_online_stage = "${train.online}" in graph
        if has_online_stage and "train.learners" in values:  # It replaces both lists.
            values = {"train.online": []} | values
        for key, value in values.items():
            self._set(key, value)
        self._switch_off_what_cannot_run()
        self._move_built_in_learners()
        self._name_environments()
        self._body = dump_yaml(self._document)
        self.params = params_of_text(self._body) if self.changed else read_params(root)
        if has_online_stage:
            self._sort_learners()
        # A block that -S has only switched off stays where the user saw it.
        moves_down = is_preset or "tasks" in self.changed
        used = blocks_in_use(self.params) if self.changed else []
        text, self._moved = layout.arrange(self._body, used, moves_down and bool(self.changed))
        self.text = with_record(text, self._record)

    def _switch_off_what_cannot_run(self) -> None:
        """Switch off a stage that a preset switched on, if what it requires is now switched off."""
        for key, stage in stages_with_lists().items():
            required = value_at(self._document, stage.requires[0]) if stage.requires else None
            if stage.requires and isinstance(required, list) and stage.requires[1] not in required:
                asked = [each[key] for each in self._record.values() if key in each]
                if any(was != now == value_at(self._document, key) for was, now in asked):
                    self._set(key, [])

    def _sort_learners(self) -> None:
        """List each sweep's rows, and move the learners that need no data to `train.online`."""
        train = self.params.train
        lists = {f"train.{key}": own for key, own in sorted_lists(self.params).items()}
        if list(lists.values()) != [list(train.online), list(train.learners)]:
            for key, own in lists.items():
                self._set(key, own)
            self._body = dump_yaml(self._document)
            self.params = params_of_text(self._body)
        if self.changed.keys() & lists.keys():
            before = parse_yaml(self._text_before, PARAMS, "safe")
            for key in lists:
                if show(before, key) == show(self._document, key):
                    self.changed.pop(key, None)

    def _name_environments(self) -> None:
        """Give an id such as dm_control/walker-walk-v0 a name that can be used in paths."""
        tasks = self._document.get("tasks") if isinstance(self._document, dict) else None
        if not isinstance(tasks, list):
            return
        names = [name_for_id(task) for task in tasks]
        for task, name in zip(tasks, names, strict=True):
            if name != task:
                known = self._document.get("gymnasium", {}).get("environments") or {}
                self._set("gymnasium.environments", {**known, name: str(task)})
        self._set("tasks", names)
        for key in ("per_task", "logs", "reference_scores"):
            block = self._document.get(key)
            if isinstance(block, dict) and list(block) != list(map(name_for_id, block)):
                renamed: dict[str, Any] = {}
                for task, own in block.items():
                    renamed = merged(renamed, {name_for_id(task): own})
                self._set(key, renamed)

    def _set(self, key: str, value: Any) -> None:
        if set_value(self._document, key, value):
            self.changed[key] = value

    def _move_built_in_learners(self) -> None:
        """Move a listed algorithm that has a stage of its own, such as dt, to that stage."""
        block = value_at(self._document, "train")
        if not (isinstance(block, dict) and isinstance(block.get("learners"), list)):
            return
        for stage, algorithm in with_own_stage().items():
            name, own = algorithm.name, block.get(algorithm.name) or {}
            is_plain = isinstance(own, dict) and own.get("algorithm", name) == name
            is_plain = is_plain and not own.get("sweep")
            is_plain &= isinstance(self._document.get(stage) or {}, dict)
            if name in block["learners"] and is_plain:
                values = {"enabled": True} | own
                values = {k: v for k, v in values.items() if k not in ("algorithm", "sweep")}
                whole = merged(self._document.get(stage) or {}, values)
                for key in values:
                    self._set(f"{stage}.{key}", whole[key])
                self._set(f"train.{name}", UNSET)
                self._set("train.learners", [n for n in block["learners"] if n != name])
                block = self._document["train"]

    def write(self) -> None:
        """Write the file, if anything in it has changed."""
        if self.changed or self._has_new_record:
            rewrite_text(self._path, self.text)

    def write_and_report(self) -> None:
        """Keep a copy of the file, write it, and print each old value beside the new one."""
        if not self.changed:
            self.write()
            return
        copied = keep_copy(self._root)
        self.write()
        before, after = (
            parse_yaml(each, PARAMS, "safe") for each in (read_text(self._root / copied), self.text)
        )
        for key, value in self.changed.items():
            if value is UNSET:
                print(f"Removed {key} from {PARAMS} (was {show(before, key)})")
            else:
                print(f"Wrote {key}: {show(after, key)} to {PARAMS} (was {show(before, key)})")
        if self._moved:
            print(f"Moved {', '.join(self._moved)} across the heading `{HEADING}` in {PARAMS}")
        print(f"The previous {PARAMS} is kept as {copied}")
