"""Finding the action space of logs without an environment: given, stored or inferred."""

from __future__ import annotations

import logging
import math
from typing import NamedTuple

import numpy as np
from gymnasium import Space
from gymnasium.spaces import Box, Discrete

from rlyard.data.episodes import Dataset
from rlyard.data.logs.config import MOST_CHOICES, ActionSpace
from rlyard.system.errors import UserError

log = logging.getLogger(__name__)

# A column of fractions or large numbers counts as a set of choices only if it has this few distinct
# values, and they recur this often.
_MOST_LEVELS, _USES_OF_EACH = 16, 5
_NEAR_ONE = 0.9


class Actions(NamedTuple):
    space: Space
    values: tuple[tuple[float, ...], ...] = ()  # See `Dataset.action_values`.


def describe_actions(space: Space, values: tuple[tuple[float, ...], ...]) -> str:
    if not values:
        return str(space)
    texts = [" ".join(f"{number:g}" for number in each) for each in values]
    shown = ", ".join(texts if len(values[0]) == 1 else (f"[{each}]" for each in texts))
    return f"one of {shown}" if len(shown) < 200 else f"one of {len(values)} values in {space}"


def actions_for(first: Dataset, taken: np.ndarray, given: ActionSpace | None) -> Actions:
    """Return the action space for the logged actions `taken`, of shape (steps, size).

    `first` is the first file's data, and `given` is the user's `action_space`, if any.
    """
    stored, shape = first.action_space, first.action_space.shape or (1,)
    taken = taken.astype(np.float32)
    if given:
        return _as_given(given, taken, shape)
    if first.action_values:  # An earlier import listed these, and other files may add more.
        known = np.array(first.action_values, np.float32)
        if len(values := np.unique(np.vstack([known, taken]), axis=0)) <= MOST_CHOICES:
            return _choices(values, shape)
    elif not isinstance(stored, Box) or np.isfinite([stored.low, stored.high]).any():
        return Actions(stored)
    actions = _inferred(taken, shape)
    log.warning(
        "With no environment, the actions are taken to be %s. If they are not, give "
        "--action-space (in params.yaml, action_space).",
        describe_actions(*actions),
    )
    return actions


def _inferred(taken: np.ndarray, shape: tuple[int, ...]) -> Actions:
    """Infer an action space from the logged actions: their choices, their range, or [-1, 1]."""
    low, high = taken.min(axis=0), taken.max(axis=0)
    are_codes = len(low) == 1 and not (taken % 1).any() and np.abs(taken).max() < MOST_CHOICES
    has_few_levels = all(len(np.unique(column)) <= _MOST_LEVELS for column in taken.T)
    if are_codes or has_few_levels:
        values = np.unique(taken, axis=0)
        recur = are_codes or len(taken) >= _USES_OF_EACH * len(values)
        if recur and 1 < len(values) <= MOST_CHOICES:
            return _choices(values, shape)
    # Actions that nearly fill [-1, 1] come from an environment with those bounds. A policy must
    # have the same bounds.
    is_usual = low.min() >= -1 and high.max() <= 1 and max(low.max(), -high.min()) < -_NEAR_ONE
    return Actions(Box(-1, 1, shape) if is_usual else Box(low.reshape(shape), high.reshape(shape)))


def _choices(values: np.ndarray, shape: tuple[int, ...]) -> Actions:
    """Return a `Discrete` for consecutive integers, or else a `Box` with the values listed."""
    values = np.unique(values, axis=0)
    low, high = values.min(axis=0), values.max(axis=0)
    if len(low) == 1 and not (values % 1).any() and high[0] - low[0] == len(values) - 1:
        return Actions(Discrete(len(values), start=int(low[0])))
    listed = tuple(tuple(float(str(number)) for number in row) for row in values)
    return Actions(Box(low.reshape(shape), high.reshape(shape)), listed)


def _as_given(given: ActionSpace, taken: np.ndarray, shape: tuple[int, ...]) -> Actions:
    size = math.prod(shape)
    if given.choices:
        choice_numbers(given, taken)
        return _choices(np.array(given.choices, np.float32), shape)
    if not {len(given.low), len(given.high)} <= {1, size}:
        raise UserError(f"action_space: low and high need 1 or {size} numbers, as the log has.")
    low, high = (
        np.broadcast_to(np.array(each, np.float32), size) for each in (given.low, given.high)
    )
    if (is_outside := ((taken < low) | (taken > high)).any(axis=1)).any():
        raise UserError(_not_allowed(taken[is_outside.argmax()]))
    return Actions(Box(low.reshape(shape), high.reshape(shape)))


def choice_numbers(given: ActionSpace, taken: np.ndarray) -> np.ndarray:
    """Return the index of each logged action, of shape (steps, size), among the user's choices."""
    numbers = np.full(len(taken), -1)
    for number, choice in enumerate(given.choices):
        if len(choice) == taken.shape[1]:
            numbers[np.isclose(taken, choice, rtol=1e-6).all(axis=1)] = number
    if (numbers < 0).any():
        raise UserError(_not_allowed(taken[numbers.argmin()]))
    return numbers


def _not_allowed(action: np.ndarray) -> str:
    shown = " ".join(f"{number:g}" for number in action)
    return f"The log has the action {shown}, which action_space doesn't allow. Add it there."
