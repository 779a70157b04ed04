"""Checking that a learner can start from a stored policy, and finding the settings that follow."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

from gymnasium.spaces import Box, Dict, Space, Tuple

from rlyard.agents.loading import load_policy
from rlyard.agents.registry import OWN, algorithms, find_algorithm, trainable
from rlyard.agents.stored_spaces import SPACES, Spaces
from rlyard.learning.algorithm import Algorithm
from rlyard.learning.policy_folders import CONFIG, read_policy_config
from rlyard.learning.starting import Experience, Start
from rlyard.system.errors import UserError
from rlyard.system.settings import Settings, merged
from rlyard.tasks.contract import Task
from rlyard.tasks.interface import Context
from rlyard.tasks.logs.choices import ACTION_VALUES

STARTS_FROM = "starts_from"
_LENGTHS = ("updates", "iterations", "steps")


class StartingPoint(NamedTuple):
    """This says which policy's folder a run starts from."""

    folder: Path
    trains: bool = True  # False if the run is asked to take no step.

    @property
    def stored(self) -> dict[str, Any]:
        return read_policy_config(self.folder)

    @property
    def experience(self) -> Experience:
        return Experience.of(self.stored)

    def load(self) -> Start:
        algorithm = find_algorithm((stored := self.stored)["algorithm"])
        return Start(algorithm.load(self.folder, stored, "cpu"), self.trains)


def add_experience(
    folder: Path, start: StartingPoint | None, env_steps: int, used_data: bool = False
) -> None:
    """Store in a new policy all the steps behind it, for a run that starts from it to count."""
    before = start.experience if start else Experience()
    before.plus(env_steps, used_data and env_steps > 0).add_to_policy(folder)


def cost_of_start(start: StartingPoint | None) -> dict[str, Any]:
    """Return what training.json says of a run's start, if it has one."""
    return {"start": start.experience.model_dump()} if start else {}


def check_can_start(algorithm: Algorithm, source: str | None = None) -> None:
    """Refuse an algorithm that can't start from a policy, or from one of the algorithm `source`."""
    name = "an algorithm of your own" if algorithm.name == OWN else algorithm.name
    if not algorithm.starts_from:
        able = [n for n, each in trainable().items() if each.starts_from and not each.variant_of]
        raise UserError(f"{name} can't start from a policy. These can: {', '.join(sorted(able))}.")
    if source is not None and source not in algorithm.starts_from:
        theirs = "an algorithm of your own" if source == OWN else source
        takers = [n for n, each in algorithms().items() if source in each.starts_from]
        remedy = f"Fine-tune it with {' or '.join(takers)}" if takers else "It can't be fine-tuned"
        raise UserError(
            f"the policy is one of {theirs}, but {name} starts only from "
            f"{', '.join(algorithm.starts_from)}. {remedy}."
        )


def without_zero_length(
    algorithm: Algorithm, values: Mapping[str, Any], has_data: bool
) -> tuple[dict[str, Any], bool]:
    """Return the settings of a learner with a start, and whether they ask for any training.

    A length of 0 is taken out, since it is legal only here.
    """
    if not algorithm.trains_nothing(values, has_data):
        return dict(values), True
    return {key: each for key, each in values.items() if key not in _LENGTHS or each != 0}, False


def settings_with_start(
    algorithm: Algorithm, config: Settings, chosen: Mapping[str, Any], folder: Path
) -> Settings:
    """Return a learner's settings with its source's sizes, and with those for fine-tuning.

    `chosen` are the values that the user has set. They win over those for fine-tuning, and must
    agree with the sizes.
    """
    stored = read_policy_config(folder)
    check_can_start(algorithm, str(stored.get("algorithm")))
    try:
        fixed = algorithm.settings_of_start(stored, config)
    except (LookupError, TypeError) as error:
        raise UserError(f"the policy's {CONFIG} is damaged ({error!r}).") from None
    own = dict(_leaves(chosen))
    gentle: dict[str, Any] = {}
    for key, value in _leaves(fixed):
        if key in own and not _are_alike(own[key], value):
            raise UserError(
                f"{'.'.join(key)} is {json.dumps(own[key])}, but the policy has "
                f"{json.dumps(value)}. Its sizes come along, so leave that setting out."
            )
    for key, value in _leaves(algorithm.settings_for_fine_tuning(config)):
        for part in reversed(key):
            value = {part: value}
        gentle = gentle if key in own else merged(gentle, value)
    values = merged(merged(config.model_dump(mode="json"), gentle), fixed)
    return type(config).parse(values, "with the policy's sizes")


def _leaves(values: Mapping[str, Any]) -> Iterator[tuple[tuple[str, ...], Any]]:
    for key, value in values.items():
        if isinstance(value, Mapping):
            yield from (((key, *inner), each) for inner, each in _leaves(value))
        else:
            yield (key,), value


def _are_alike(chosen: Any, stored: Any) -> bool:
    """Return whether two values agree. Lists of observations may be in any order."""
    if not (isinstance(chosen, list | tuple) and isinstance(stored, list | tuple)):
        return bool(chosen == stored)
    order = sorted if all(isinstance(each, str) for each in (*chosen, *stored)) else list
    return order(chosen) == order(stored)


def check_start_on_task(start: StartingPoint, task: Task | None, action_values: Any) -> None:
    """Refuse a start that can't play the task. `action_values` are those that its logs list."""
    stored = (start.stored.get("conditions") or {}).get(ACTION_VALUES)
    if (stored or None) != (action_values or None):
        own, other = (f"one of {each}" if each else "any" for each in (stored, action_values))
        raise UserError(f"the policy's action is {own}, but this task's is {other}.")
    if task:
        with closing(task.make_training_env()) as env:
            check_fits(start.folder, env.context, task.is_estimated)


def check_fits(folder: Path, context: Context, is_from_logs: bool = False) -> None:
    """Refuse a policy that can't play a task with this context, or whose weights are damaged."""
    stored = read_policy_config(folder)
    spaces = Spaces.from_json(stored[SPACES]) if SPACES in stored else None
    policy, now = load_policy(folder), Spaces.of_context(context, context.own_spaces)
    try:
        policy.reset(context)
    except UserError as error:
        advice = ""
        if is_from_logs and spaces and isinstance(box := spaces.action, Box) and box != now.action:
            bounds = f"{{low: {box.low.ravel().tolist()}, high: {box.high.ravel().tolist()}}}"
            advice = f" If the logs have the policy's actions, set their action_space to {bounds}."
        raise UserError(f"{error}{advice}") from None
    for what in ("observation", "action") if spaces else ():
        then, present = (_parts_of(getattr(each, what)) for each in (spaces, now))
        if then and present and then != present:  # They may still flatten to the same size.
            raise UserError(f"The policy was trained on other {what}s: {getattr(spaces, what)}.")


def _parts_of(space: Space) -> list[Any]:
    """Return the keys of a compound space's parts in order, with the shapes of its vectors."""
    if not isinstance(space, Dict | Tuple):
        return []
    parts = space.spaces.items() if isinstance(space, Dict) else enumerate(space.spaces)
    return [(key, p.shape if len(p.shape or ()) == 1 else _parts_of(p)) for key, p in parts]
