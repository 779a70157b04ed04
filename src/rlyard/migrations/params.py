"""Bringing an earlier params.yaml up to date, with every learner's settings as they were.

In format 2, a key that is absent comes from the task. So an absent key whose default has changed is
written out. A key that only repeats what the task now gives is removed, so that it no longer binds
the tasks that are added later.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from rlyard.agents.marl.config import TaskTeamConfig
from rlyard.data.mix import Collect
from rlyard.migrations.prices import PUBLISHED, to_format_3
from rlyard.pipeline.params import by_task
from rlyard.pipeline.params.file import ParamsEdit, keep_copy, parse_yaml, read_params
from rlyard.pipeline.params.schema import FORMAT_VERSION, PARAMS, Params, with_own_stage
from rlyard.pipeline.params.settings_file import flatten
from rlyard.system.errors import UserError
from rlyard.system.files import read_text, rewrite_text
from rlyard.system.settings import merged
from rlyard.tasks.loading import task_kinds

# Release 0.1's comments on lines of their own, which belong to keys that are removed.
_OLD_COMMENT = re.compile(
    r" *# (The names that the \w+ gets|On the district: the names|predicts \(null)"
)
_NEW_BLOCKS = {
    "train": "train:                          # More learners: variants, and your own.\n"
    "  learners: []                  # Each has a block here, such as dt_wide: {algorithm: dt}.\n"
    "  online: []                    # `rlyard run` moves those that need no data here.\n",
    "per_task": "per_task: {}                    # Blocks for one task alone.\n",
}


def upgrade_params(root: Path) -> Iterator[str]:
    """Yields a line for each change. Call it in the workspace."""
    before = read_params(root)
    if before.format_version >= FORMAT_VERSION:
        return
    text, notes = read_text(root / PARAMS), list[str]()
    if before.format_version == 1:
        text, notes = _to_format_2(root, before)
    text, prices = to_format_3(text)
    _parse(text)
    copied = keep_copy(root)
    rewrite_text(root / PARAMS, text)
    yield f"Updated {PARAMS} to format {FORMAT_VERSION}. The previous file is kept as {copied}."
    yield from notes
    if prices:
        yield (
            f'  Wrote published: "{PUBLISHED}" into {" and ".join(prices)}, as was assumed so far. '
            "If those prices are not known a day ahead, change it to never."
        )


def _to_format_2(root: Path, before: Params) -> tuple[str, list[str]]:
    """Return the new text of params.yaml, and a line for each kind of change."""
    released = _released_settings(before)
    # An algorithm's version is pinned first, since its other defaults follow from it.
    pinned = {k: v for k, v in _changed(before, released).items() if k.endswith(".version")}
    pinned |= _changed(_parse(ParamsEdit(root, pinned).text), released)
    if "learners" not in before.written("evaluate"):
        pinned["evaluate.learners"] = _released_defaults()["evaluate"]["learners"]
    text = ParamsEdit(root, {"format_version": 2} | pinned).text
    text, removed = _without_repeats(text)
    text += "".join(
        f"\n{block}" for key, block in _NEW_BLOCKS.items() if key not in before.written()
    )
    notes = []
    if written := [key for key in pinned if key not in removed]:
        notes.append(f"  Wrote out values whose defaults have changed: {', '.join(written)}")
    if removed := [key for key in removed if key not in pinned]:
        notes.append(f"  Removed values that the task now gives by itself: {', '.join(removed)}")
    return text, notes


def _changed(params: Params, released: dict[str, Any]) -> dict[str, Any]:
    """The released values of the settings that would now be different."""
    now = _settings(params).items()
    return {key: released[key] for (_, key), value in now if released.get(key, value) != value}


def _parse(text: str) -> Params:
    return by_task.parse_params(parse_yaml(text, PARAMS, "safe"))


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
    """By task and dotted key: the values that each task gets, from the blocks that are in use."""
    values: dict[tuple[str, str], Any] = {}
    for task in params.tasks:
        learners = [each for each in by_task.learners_of(params, task) if not each.lacking]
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
    """The dotted keys for which some kind of task has a default."""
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
    """Whole lines are removed from the text, so that the comments on other lines stay."""
    settings, removed = _settings(_parse(text)), list[str]()
    for key in _task_keys():
        is_in_use = any(name == key or name.startswith(f"{key}.") for _, name in settings)
        shorter = _without_key(text, *key.split(".")) if is_in_use else text
        try:
            if shorter != text and _settings(_parse(shorter)) == settings:
                text, removed = shorter, [*removed, key]
        except UserError:  # The block would be empty, say.
            continue
    return text, removed


def _without_key(text: str, block: str, key: str) -> str:
    """Without the key's line, and the more deeply indented ones that follow it."""
    lines_above = rf"{block}:.*\n(?:(?:[ #].*)?\n)*?"
    match = re.search(rf"^({lines_above})( +){key}:.*\n(?:\2 .*\n)*", text, re.MULTILINE)
    if match is None:
        return text
    above = match[1].splitlines(keepends=True)
    while _OLD_COMMENT.match(above[-1]):
        above.pop()
    return text[: match.start()] + "".join(above) + text[match.end() :]
