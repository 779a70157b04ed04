"""Working out an algorithm's settings on a task. The pipeline and `rlyard.train` share this."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

from rlyard.agents.registry import OWN
from rlyard.learning.algorithm import Algorithm
from rlyard.system.errors import UserError
from rlyard.system.settings import Settings, merged
from rlyard.tasks.contract import TaskKind
from rlyard.tasks.loading import task_kinds


def without_unused(
    values: Mapping[str, Any], asked: Algorithm, variant: Algorithm
) -> dict[str, Any]:
    """Return an algorithm's settings, without those that its variant for a task doesn't have."""
    unused = asked.Config.model_fields.keys() - variant.Config.model_fields.keys()
    return {key: value for key, value in values.items() if key not in unused}


def config_on_task(
    algorithm: Algorithm, kind: TaskKind, values: Mapping[str, Any], source: str, block: str = ""
) -> Settings:
    """Check `values`, and fill them in from the task's defaults and then from the algorithm's.

    A message names the values' `source`, and their dotted key `block` within it.
    """
    values = merged(kind.defaults(algorithm.name), values)
    values = merged(algorithm.defaults_given(values), values)
    config = algorithm.Config.parse(values, source, block)
    try:
        algorithm.check(config)
    except ValueError as error:
        raise UserError(": ".join(filter(None, [source, block, f"{error}."]))) from None
    return config


def settings_for_budget(
    algorithm: Algorithm, config: Settings, steps: int, streams: int, action_repeat: int
) -> dict[str, Any]:
    """Return the settings with which the environment itself takes `steps` steps in training.

    They are empty for an algorithm that has no setting for environment steps.
    """
    decisions = math.ceil(steps / action_repeat)
    return algorithm.settings_for_steps(config, decisions, streams) or {}


def lacking_needs(algorithm: Algorithm, kind: TaskKind) -> tuple[str, ...]:
    """Return the algorithm's needs that the task doesn't provide, with a simulator first."""
    lacking = algorithm.for_task(kind).needs - kind.provides - {"data"}
    return tuple(sorted(lacking, key=lambda need: (need != "simulator", need)))


def takes_task_features(algorithm: Algorithm) -> bool:
    """Return whether the algorithm can be given all of a task's features."""
    return bool(algorithm.observation_keys) or algorithm.name == OWN


def borrowed_lists(algorithm: Algorithm, kind: TaskKind, values: Mapping[str, Any]) -> list[str]:
    """Return the keys of the settings that list another kind of task's main observations."""
    if kind.main_observations:
        return []
    others = [set(each.main_observations) for each in task_kinds().values() if each is not kind]
    lists = [key for key in algorithm.observation_keys if values.get(key)]
    return [key for key in lists if any(set(values[key]) <= names for names in others)]
