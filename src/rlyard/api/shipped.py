"""The settings that `rlyard init` gives a workspace, which are the API's defaults too."""

from __future__ import annotations

import copy
import functools
from typing import Any

from ruamel.yaml import YAML

from rlyard.learning.algorithm import Algorithm
from rlyard.system.locations import template_folder
from rlyard.system.settings import merged
from rlyard.tasks.contract import TaskKind


@functools.cache
def _params(preset: str) -> dict[str, Any]:
    """Return the values of the shipped params.yaml, changed by the preset of this name if any."""
    values: dict[str, Any] = YAML(typ="safe").load(template_folder() / "params.yaml")
    file = template_folder() / "presets" / f"{preset}.yaml"
    for dotted, value in (YAML(typ="safe").load(file) if file.exists() else {}).items():
        *outer, last = dotted.split(".")
        functools.reduce(lambda block, key: block.setdefault(key, {}), outer, values)[last] = value
    return values


def _at(kind: TaskKind, *keys: str) -> dict[str, Any]:
    found = functools.reduce(lambda block, key: block.get(key) or {}, keys, _params(kind.name))
    return copy.deepcopy(found)


def shipped_block(kind: TaskKind, *keys: str) -> dict[str, Any]:
    """Return a block of params.yaml for a kind of task, under the preset that has its name."""
    return merged(_at(kind, *keys), _at(kind, "per_task", kind.block, *keys))


def shipped_settings(kind: TaskKind, algorithm: Algorithm) -> dict[str, Any]:
    """Return what params.yaml sets for an algorithm on a kind of task."""
    if algorithm.stage:
        values = shipped_block(kind, algorithm.stage)
    elif "team" in algorithm.needs:
        values = shipped_block(kind, "train_marl", kind.block)
    else:
        values = shipped_block(kind, "train", algorithm.name)
    return {key: value for key, value in values.items() if key not in ("enabled", "algorithm")}


def shipped_collect(kind: TaskKind) -> dict[str, Any]:
    """Return the `collect` block for a kind of task, whose own mix replaces the general one."""
    own = _at(kind, "per_task", kind.block, "collect")
    return merged(kind.defaults("collect"), _at(kind, "collect")) | own
