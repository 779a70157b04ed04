"""Nested observations as one flat array, and compound actions as one `Discrete` or `Box`."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from functools import reduce
from operator import getitem
from typing import Any

import numpy as np
from gymnasium import Env, Space, Wrapper, spaces
from gymnasium.vector import VectorEnv, VectorWrapper

from rlyard.system.errors import UnsupportedSpaceError, UserError
from rlyard.tasks.interface import Part

MOST_JOINT_CHOICES = 256
Keys = tuple[str | int, ...]


def layers(env: Env | VectorEnv) -> list[Any]:
    """Return an environment's wrappers, outermost first, followed by the bare environment."""
    return [env, *layers(env.env)] if isinstance(env, Wrapper | VectorWrapper) else [env]


def leaves(space: Space, keys: Keys = ()) -> Iterator[tuple[Keys, Any]]:
    """Yield each space within any `Dict` and `Tuple`, with its keys, in Gymnasium's flat order."""
    if isinstance(space, spaces.Dict | spaces.Tuple):
        parts = space.spaces.items() if isinstance(space, spaces.Dict) else enumerate(space.spaces)
        for key, part in parts:
            yield from leaves(part, (*keys, key))
    else:
        yield keys, space


def _name(keys: Keys) -> str:
    return "_".join(map(str, keys)) or "observation"


def is_text(space: Space) -> bool:
    """Return whether a space holds strings, as `Text` and MiniGrid's mission do."""
    return isinstance(space, spaces.Text) or (space.dtype is not None and space.dtype.kind in "US")


def _is_image(space: Space) -> bool:
    return isinstance(space, spaces.Box) and len(space.shape) in (2, 3) and space.dtype == np.uint8


def _can_flatten(space: Space) -> bool:
    try:
        return space.is_np_flattenable
    except NotImplementedError:  # Gymnasium's answer for a space of the user's own.
        return False


def _flat_entry(keys: Keys, leaf: Space, value: Any) -> Any:
    """Flatten one entry. A choice outside its space would take another choice's one-hot code."""
    if isinstance(leaf, spaces.Discrete | spaces.MultiDiscrete):
        count = leaf.n if isinstance(leaf, spaces.Discrete) else leaf.nvec
        if np.count_nonzero((value < leaf.start) | (value - leaf.start >= count)):
            name = f"observation {_name(keys)}" if keys else "observation"
            raise UserError(f"The {name} is {value}, which is not in its space, {leaf}.")
    return spaces.flatten(leaf, value)


class FlatObservations:
    """This flattens nested observations, in the same order as Gymnasium's `FlattenObservation`."""

    def __init__(self, space: Space) -> None:
        self.texts = [_name(keys) for keys, leaf in leaves(space) if is_text(leaf)]
        self._leaves = [(keys, leaf) for keys, leaf in leaves(space) if not is_text(leaf)]
        if not self._leaves:
            raise UnsupportedSpaceError("The observation is only text. Wrap it to give numbers.")
        for keys, leaf in self._leaves:
            if not _can_flatten(leaf):
                raise UnsupportedSpaceError(
                    f"The observation {_name(keys)} is a {type(leaf).__name__}, which has no fixed "
                    "size. Pad it with a wrapper, or leave it out with FilterObservation."
                )
        flat: Any = spaces.flatten_space(spaces.Tuple([leaf for _, leaf in self._leaves]))
        sizes = [spaces.flatdim(leaf) for _, leaf in self._leaves]
        self.parts = tuple(
            Part(
                _name(keys),
                sum(sizes[:i]),
                leaf.shape if _is_image(leaf) else (sizes[i],),
                _is_image(leaf),
            )
            for i, (keys, leaf) in enumerate(self._leaves)
        )
        if any(part.is_image for part in self.parts) and flat.dtype.itemsize > 4:
            flat = spaces.Box(flat.low.astype("f"), flat.high.astype("f"))  # Half the memory.
        self.space = flat

    def flatten(self, observation: Any) -> np.ndarray:
        own: list[Any] = [
            _flat_entry(keys, leaf, reduce(getitem, keys, observation))
            for keys, leaf in self._leaves
        ]
        return np.concatenate(own).astype(self.space.dtype)

    def flatten_steps(self, observations: Any, dtype: Any = np.float32) -> np.ndarray:
        """Flatten observations that have an array of all steps for each entry, to (steps, size)."""
        columns = []
        for keys, leaf in self._leaves:
            values = np.asarray(reduce(getitem, keys, observations))
            if isinstance(leaf, spaces.Discrete | spaces.MultiDiscrete):
                values = _one_hot(keys, leaf, values)
            columns.append(values.reshape(len(values), -1))
        return np.hstack(columns).astype(dtype)


def _one_hot(keys: Keys, leaf: Space, values: np.ndarray) -> np.ndarray:
    """Return each row's choices as Gymnasium's `flatten` codes them, with no loop over the rows."""
    firsts, counts = _choices(leaf)
    places = values.reshape(len(values), -1).astype(int) - firsts
    for row in np.flatnonzero(((places < 0) | (places >= counts)).any(1)):
        _flat_entry(keys, leaf, values[row])  # This raises.
    codes = np.zeros((len(values), counts.sum()), bool)
    np.put_along_axis(codes, places + np.cumsum(counts) - counts, True, axis=1)
    return codes


def _choices(leaf: Space) -> tuple[np.ndarray, np.ndarray]:
    """Return the first value, and the number of values, of each component of a discrete space."""
    if isinstance(leaf, spaces.MultiBinary):
        return np.zeros(math.prod(leaf.shape), int), np.full(math.prod(leaf.shape), 2)
    if isinstance(leaf, spaces.MultiDiscrete):
        return leaf.start.ravel(), leaf.nvec.ravel()
    if isinstance(leaf, spaces.Discrete):
        return np.array([leaf.start]), np.array([leaf.n])
    raise UnsupportedSpaceError(
        f"An action is a {type(leaf).__name__}. Wrap the environment so that its actions are Box, "
        "Discrete, MultiDiscrete or MultiBinary, or a Dict or Tuple of those."
    )


class FlatActions:
    """This presents a compound action space as a single space that every learner can act in.

    A few discrete choices become one `Discrete`, of their combinations. Anything else becomes a
    `Box`: the continuous actions, and then a score for each choice, of which the highest wins.
    """

    def __init__(self, space: Space) -> None:
        self._nested = space
        self._boxes = [(k, leaf) for k, leaf in leaves(space) if isinstance(leaf, spaces.Box)]
        self._discrete = [
            (k, leaf) for k, leaf in leaves(space) if not isinstance(leaf, spaces.Box)
        ]
        choices = [_choices(leaf) for _, leaf in self._discrete]
        self._firsts = [int(each) for firsts, _ in choices for each in firsts]
        self.counts = [int(each) for _, counts in choices for each in counts]
        self.is_joint = not self._boxes and math.prod(self.counts) <= MOST_JOINT_CHOICES
        self.space: Any = spaces.Discrete(math.prod(self.counts)) if self.is_joint else self._box()

    def _box(self) -> spaces.Box:
        scores = np.ones(sum(self.counts))
        low = np.concatenate([*(leaf.low.ravel() for _, leaf in self._boxes), -scores])
        high = np.concatenate([*(leaf.high.ravel() for _, leaf in self._boxes), scores])
        return spaces.Box(low.astype(np.float32), high.astype(np.float32))

    def nested(self, action: Any, allowed: np.ndarray | None = None) -> Any:
        """Return one flat action, or a row for each of several, as the environment takes it.

        Where actions are scores, `allowed` has an entry for each, and the best allowed one wins.
        """
        values, used, action = {}, 0, np.asarray(action)
        rows = action.shape if self.is_joint else action.shape[:-1]
        for keys, leaf in self._boxes:
            own = action[..., used : (used := used + math.prod(leaf.shape))]
            own = own if leaf.low.dtype.kind == "f" else own.round()
            values[keys] = own.reshape(rows + leaf.shape).astype(leaf.dtype)
        if self.is_joint:
            chosen = np.array(np.unravel_index(action.astype(int), self.counts))
        else:
            scores = action[..., used:]
            scores = scores if allowed is None else np.where(allowed, scores, -np.inf)
            chosen = np.array([each.argmax(-1) for each in self.by_choice(scores)], int)
        chosen, used = chosen.T + self._firsts, 0
        for keys, leaf in self._discrete:
            own = chosen[..., used : (used := used + math.prod(leaf.shape))]
            values[keys] = own.reshape(rows + leaf.shape).astype(leaf.dtype)[()]
        return _assemble(self._nested, values.__getitem__)

    def flatten_steps(self, actions: Any) -> np.ndarray:
        """Flatten actions that have an array of all steps for each entry. This inverts `nested`."""

        def columns(own: list[tuple[Keys, Any]]) -> list[np.ndarray]:
            arrays = (np.asarray(reduce(getitem, keys, actions)) for keys, _ in own)
            return [column for each in arrays for column in each.reshape(len(each), -1).T]

        pairs = zip(columns(self._discrete), self._firsts, strict=True)
        chosen = [column.astype(int) - first for column, first in pairs]
        if self.is_joint:
            return np.asarray(np.ravel_multi_index(chosen, self.counts))
        scores = [2 * np.eye(n)[own] - 1 for own, n in zip(chosen, self.counts, strict=True)]
        return np.column_stack([*columns(self._boxes), *scores]).astype(np.float32)

    def by_choice(self, values: np.ndarray) -> list[np.ndarray]:
        """Split an array with an entry for each value of each choice into one per choice."""
        return np.split(values, np.cumsum(self.counts, dtype=int), axis=-1)[:-1]

    def joint_mask(self, allowed: np.ndarray) -> np.ndarray:
        """Return the allowed combinations, given an entry for each value of each choice."""
        joint, *others = self.by_choice(allowed)
        for each in others:
            joint = (joint[..., None] & each[..., None, :]).reshape(*allowed.shape[:-1], -1)
        return joint


def _assemble(space: Space, value_at: Callable[[Keys], Any], keys: Keys = ()) -> Any:
    if isinstance(space, spaces.Dict):
        return {key: _assemble(part, value_at, (*keys, key)) for key, part in space.spaces.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(_assemble(part, value_at, (*keys, i)) for i, part in enumerate(space.spaces))
    return value_at(keys)
