"""The step from format 1 of params.yaml to format 2, in which each task has its own defaults.

In format 2, a key that is absent comes from the task. So an absent key whose default has changed is
written out. A key that only repeats what the task now gives is removed, so that it no longer binds
the tasks that are added later.
"""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

from rlyard.agents.marl.config import TaskTeamConfig
from rlyard.data.mix import Collect
from rlyard.pipeline.params import by_task, task_learners
from rlyard.pipeline.params.document import dump_yaml, parse_yaml, set_value
from rlyard.pipeline.params.file import params_of_text
from rlyard.pipeline.params.preset_record import split_record, with_record
from rlyard.pipeline.params.schema import PARAMS, Params, with_own_stage
from rlyard.pipeline.params.settings_file import flatten
from rlyard.system.errors import UserError
from rlyard.system.files import read_text
from rlyard.system.settings import merged
from rlyard.tasks.loading import task_kinds

# Release 0.1's comments on lines of their own, which belong to keys that are removed.
_OLD_COMMENT = re.compile(
    r" *# (The names that the \w+ gets|On the district: the names|predicts \(null)"
)
_PER_TASK = "\nper_task: {}                    # Blocks for one task alone.\n"


def adopt_task_defaults(text: str) -> tuple[str, list[str]]:
    """Return the new text of params.yaml, and a line for each kind of change."""
    text, record = split_record(text)
    before = params_of_text(text)
    released = _released_settings(before)
    # An algorithm's version is pinned first, since its other defaults follow from it.
    pinned = {k: v for k, v in _changed(before, released).items() if k.endswith(".version")}
    pinned |= _changed(params_of_text(_with_values(text, pinned)), released)
    if "learners" not in before.written("evaluate"):
        pinned["evaluate.learners"] = _released_defaults()["evaluate"]["learners"]
    text, removed = _without_repeats(_with_values(text, pinned))
    if "per_task" not in before.written():
        text += _PER_TASK
    notes = []
    if written := [key for key in pinned if key not in removed]:
        notes.append(f"  Wrote out values whose defaults have changed: {', '.join(written)}")
    if removed := [key for key in removed if key not in pinned]:
        notes.append(f"  Removed values that the task now gives by itself: {', '.join(removed)}")
    return with_record(text, record), notes


def _with_values(text: str, values: dict[str, Any]) -> str:
    document = parse_yaml(text, PARAMS)
    for key, value in values.items():
        set_value(document, key, value)
    return dump_yaml(document)


def _changed(params: Params, released: dict[str, Any]) -> dict[str, Any]:
    """Return release 0.1's value of each setting that would now be different."""
    now = _settings(params).items()
    return {key: released[key] for (_, key), value in now if released.get(key, value) != value}


def _released_defaults() -> dict[str, Any]:
    file = Path(__file__).with_name("defaults_0_1.yaml")
    return parse_yaml(read_text(file), file.name, "safe")


def _released_settings(params: Params) -> dict[str, Any]:
    """Return the settings that release 0.1 took from these params, by dotted key."""
    models = {stage: each.Config for stage, each in with_own_stage().items()}
    models |= {"collect": Collect, "train_marl.district": TaskTeamConfig}
    defaults, settings = _released_defaults(), dict[str, Any]()
    for key, model in models.items():
        values = merged(defaults.get(key, {}), params.written(*key.split(".")))
        known = {name: value for name, value in values.items() if name in model.model_fields}
        settings |= flatten(model.parse(known, PARAMS, key).model_dump(mode="json"), key)
    return settings


def _settings(params: Params) -> dict[tuple[str, str], Any]:
    """Return the values that each task gets from the blocks in use, by task and dotted key."""
    values: dict[tuple[str, str], Any] = {}
    for task in params.tasks:
        learners = [each for each in task_learners.learners_of(params, task) if not each.lacking]
        blocks: dict[str, Any] = {e.block: e.config.model_dump(mode="json") for e in learners}
        blocks["collect"] = {
            "sequence_length": by_task.collect_config(params, task).sequence_length
        }
        for key, block in blocks.items():
            written = params.written(*key.split("."))
            if key.partition(".")[0] in params.written() and written != {"enabled": False}:
                values |= {(task, name): value for name, value in flatten(block, key)}
    return values


def _task_keys() -> list[str]:
    """Return the dotted keys for which some kind of task has a default."""
    blocks = {each.name: stage for stage, each in with_own_stage().items()} | {"collect": "collect"}
    kinds = task_kinds().values()
    keys = (
        f"{block}.{key}"
        for kind in kinds
        for n, block in blocks.items()
        for key in kind.defaults(n)
    )
    return list(dict.fromkeys(keys))


def _without_repeats(text: str) -> tuple[str, list[str]]:
    """Return the text without the keys that repeat the task's defaults, and those keys.

    Whole lines are removed from the text, so that the comments on other lines stay.
    """
    settings, removed = _settings(params_of_text(text)), list[str]()
    for key in _task_keys():
        is_in_use = any(name == key or name.startswith(f"{key}.") for _, name in settings)
        shorter = _without_key(text, *key.split(".")) if is_in_use else text
        try:
            if shorter != text and _settings(params_of_text(shorter)) == settings:
                text, removed = shorter, [*removed, key]
        except UserError:  # The block would be empty, say.
            continue
    return text, removed


def _without_key(text: str, block: str, key: str) -> str:
    """Return the text without a key's line, and the more deeply indented lines that follow it."""
    lines_above = rf"{block}:.*\n(?:(?:[ #].*)?\n)*?"
    match = re.search(rf"^({lines_above})( +){key}:.*\n(?:\2 .*\n)*", text, re.MULTILINE)
    if match is None:
        return text
    above = match[1].splitlines(keepends=True)
    while _OLD_COMMENT.match(above[-1]):
        above.pop()
    return text[: match.start()] + "".join(above) + text[match.end() :]
