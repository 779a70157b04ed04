"""What sets each variant of an algorithm apart from the others, for its label in the report."""

from __future__ import annotations

from typing import Any

from rlyard.agents.registry import OWN
from rlyard.pipeline.params.schema import Params
from rlyard.pipeline.params.settings_file import flatten
from rlyard.pipeline.params.sweeps import as_text
from rlyard.pipeline.params.task_learners import TaskLearner, learners_of


def changes_of(params: Params, learner: TaskLearner) -> dict[str, str]:
    """Return the settings that set a learner apart, as text by their dotted keys.

    A sweep's row has its swept values. Another variant is compared with the learner that has its
    algorithm's name, or else with the other variants. The user's only block of a class has none.
    """
    if learner.row:
        return {key: as_text(value) for key, value in learner.row.values.items()}
    if not learner.is_listed or learner.name == learner.reference:
        return {}
    others = [
        each
        for each in learners_of(params, learner.task)
        if each.is_trained and each.reference == learner.reference and each.name != learner.name
        if not each.row
    ]
    if not others and learner.algorithm.name == OWN:
        return {}
    plain = [each for each in others if not each.is_listed or each.name == each.reference]
    own, rivals = _values(learner), [_values(each) for each in plain or others]
    # A variant doesn't inherit the block of a listed learner, such as train.ppo.
    blocks = [learner, *(each for each in plain if each.is_listed)]
    return {
        key: own[key]
        for each in blocks
        for key in _by_dotted_key(params.written("train", each.name))
        if key in own and (not rivals or any(rival.get(key) != own[key] for rival in rivals))
    }


def _values(learner: TaskLearner) -> dict[str, str]:
    parts = learner.learns_from
    values = learner.config.model_dump() | {
        "learns_from": "all" if parts is None else parts[0] if len(parts) == 1 else parts or "none",
        "task_features": learner.task_features,
        "starts_from": learner.starts_from,
    }
    return {key: as_text(value) for key, value in _by_dotted_key(values).items()}


def _by_dotted_key(block: dict[str, Any]) -> dict[str, Any]:
    return dict(pair for key, value in block.items() for pair in flatten(value, key))
