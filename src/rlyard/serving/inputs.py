"""Checking a request's observations, rewards and masks, before any policy sees them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Discrete

from rlyard.serving.description import MOST_ROWS, Description
from rlyard.system.errors import UserError
from rlyard.tasks.gymnasium.masks import MASK, allowed_choices, allows_an_action
from rlyard.tasks.gymnasium.observations import typed
from rlyard.tasks.gymnasium.spaces import FlatActions, FlatObservations


def _is_numeric(value: Any) -> bool:
    return value is None or isinstance(value, int | float | np.number | np.bool_)


def finite_numbers(values: Any, what: str, names: Sequence[str] = ()) -> np.ndarray:
    """Return rows of numbers as an array, or raise with the row and column of the first fault."""
    is_plain = isinstance(values, np.ndarray) and values.dtype.kind in "biuf"
    given = np.atleast_1d(values if is_plain else np.array(values, object))
    try:
        numbers = given if is_plain else np.where(np.vectorize(_is_numeric)(given), given, np.nan)
        numbers = numbers.astype(float)
    except OverflowError:
        raise UserError(f"{what} has a number that is too large.") from None
    if not (is_sound := np.abs(numbers) <= np.finfo(np.float32).max).all():
        row, *place = map(int, np.argwhere(~is_sound)[0])
        column = names[place[0]] if names else f"column {', '.join(map(str, place))}"
        value = given[(row, *place)]
        raise UserError(
            f"{what}, row {row}: {column if place else 'the value'} must be a finite number, not "
            f"{'null' if value is None else repr(value) if isinstance(value, str) else value}."
        )
    return numbers


def _shape_of(values: Any) -> tuple[int, ...] | None:
    try:
        return np.shape(values)
    except ValueError:  # Its rows are uneven.
        return None


class Inputs:
    """Reads the parts of a request that change with each step."""

    def __init__(self, task: Description) -> None:
        self._task, self._names = task, task.spaces.observation_names
        seen, done = task.own_spaces.observation, task.own_spaces.action
        self._nested = None if isinstance(seen, Box) else FlatObservations(seen)
        self.nested_actions = None if isinstance(done, Box | Discrete) else FlatActions(done)

    def rows_of(self, given: Any) -> Any:
        """Return the observations as a sequence of rows, with any named columns in order."""
        if hasattr(given, "columns"):
            # A table with none of the names is read by position.
            is_named = not set(self._names).isdisjoint(given.columns)
            given = given.to_dict("records") if is_named else given.to_numpy()
        elif hasattr(given, "__array__"):
            given = np.atleast_1d(np.asarray(given))
        if not (isinstance(given, list | tuple | np.ndarray) and 0 < len(given) <= MOST_ROWS):
            raise UserError(f"observations must be a list of 1 to {MOST_ROWS} rows.")
        if not self._names or not all(isinstance(row, Mapping) for row in given):
            return given
        for number, row in enumerate(given):
            if missing := [name for name in self._names if name not in row]:
                raise UserError(f"observations, row {number}: {missing[0]} is missing.")
        return [[row[name] for name in self._names] for row in given]

    def observations(self, rows: Any) -> np.ndarray:
        """Return the rows flat, as the policy takes them. They may be in the environment's form."""
        space = self._task.spaces.observation
        shape = (len(rows), *(space.shape or ()))
        if self._nested and _shape_of(rows) != shape:
            rows = np.array([self._flattened(self._nested, *each) for each in enumerate(rows)])
        if _shape_of(rows) != shape:
            columns = f" The columns are {', '.join(self._names)}." if self._names else ""
            raise UserError(f"Give observations of shape {('rows', *shape[1:])}.{columns}")
        numbers = finite_numbers(rows, "observations", self._names)
        for column, (name, quantity) in enumerate(self._task.quantities.items()):
            if quantity.checked and (is_far := quantity.is_far_outside(numbers[:, column])).any():
                row = is_far.argmax()
                raise UserError(
                    f"observations, row {row}: {quantity.range_message(name)}, not "
                    f"{numbers[row, column]:g}."
                )
        with np.errstate(invalid="ignore"):
            observations = numbers.astype(space.dtype)
        if observations.dtype.kind != "f" and (observations != numbers).any():
            raise UserError(f"observations must be whole numbers that {space.dtype} can hold.")
        return observations

    def _flattened(self, nested: FlatObservations, number: int, row: Any) -> np.ndarray:
        try:
            flat = nested.flatten(typed(self._task.own_spaces.observation, row))
        except UserError as error:
            raise UserError(f"observations, row {number}: {error}") from None
        if (faults := np.flatnonzero(~np.isfinite(flat))).size:
            name = [part.name for part in nested.parts if part.start <= faults[0]][-1]
            raise UserError(f"observations, row {number}: {name} must be finite numbers.")
        return flat

    def rewards(self, given: Any, rows: int) -> np.ndarray:
        if _shape_of(given) not in ((rows,), () if rows == 1 else (rows,)):
            raise UserError(f"rewards must have one number for each of the {rows} rows.")
        return finite_numbers(given, "rewards")

    def masks(self, given: Any, rows: Any) -> np.ndarray | None:
        """Return each row's allowed choices, from `given` or else from within its observation."""
        if given is None and self._nested and all(isinstance(r, Mapping) for r in rows):
            given = [row[MASK] for row in rows] if all(MASK in row for row in rows) else None
        if given is None:
            return None
        if not (isinstance(given, list | tuple | np.ndarray) and len(given) == len(rows)):
            raise UserError(f"masks must have a mask for each of the {len(rows)} rows.")
        masks = []
        for number, mask in enumerate(given):
            try:
                allowed = allowed_choices(mask, self._task.own_spaces.action, self.nested_actions)
            except UserError as error:
                raise UserError(f"masks, row {number}: {error}") from None
            if not allows_an_action(allowed, self.nested_actions):
                raise UserError(f"masks, row {number}: no action is allowed.")
            masks.append(allowed)
        return np.array(masks)
