"""Flattening logs that hold an environment's own observations and actions."""

from __future__ import annotations

import math
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, Space, Tuple

from rlyard.data.episodes import Dataset
from rlyard.readers.tables import natural_order, plain_name
from rlyard.system.errors import UserError
from rlyard.tasks.gymnasium.spaces import FlatActions, FlatObservations, Keys, is_text, leaves

# Each entry of a space, with its keys and the log's columns that hold it.
Layout = list[tuple[Keys, Any, list[int]]]


def flattened(data: Dataset, seen: Space, done: Space, where: Path) -> Dataset:
    """Return the logs in the flat spaces of an environment whose own are `seen` and `done`.

    Logs that are already flat, or that fit neither form, are returned as they are.
    """
    if not isinstance(seen, Box):
        flat, what = FlatObservations(seen), f"{where}: the observation"
        if layout := _layout(
            seen, flat.space, data.observation_space, data.observation_names, what
        ):
            episodes = [
                replace(e, observations=flat.flatten_steps(_nested(e.observations, layout, what)))
                for e in data.episodes
            ]
            data = replace(
                data, episodes=episodes, observation_space=flat.space, observation_names=()
            )
    if not isinstance(done, Box | Discrete):
        joint, what = FlatActions(done), f"{where}: the action"
        if layout := _layout(done, joint.space, data.action_space, data.action_names, what):
            episodes = [
                replace(e, actions=joint.flatten_steps(_nested(e.actions, layout, what)))
                for e in data.episodes
            ]
            data = replace(data, episodes=episodes, action_space=joint.space, action_names=())
    return data


def _size(space: Space) -> int:
    return math.prod(space.shape or ())


def _layout(own: Space, flat: Space, found: Space, names: tuple[str, ...], what: str) -> Layout:
    """Return the columns of each entry of `own`, or nothing if the log doesn't hold its values."""
    entries = [(keys, leaf) for keys, leaf in leaves(own) if not is_text(leaf)]
    sizes = [_size(leaf) for _, leaf in entries]
    if _size(found) != sum(sizes):
        return []
    columns = _by_name([keys for keys, _ in entries], sizes, names, what)
    if not columns:
        if isinstance(own, Dict | Tuple) and _size(found) == _size(flat):
            return []
        columns = [each.tolist() for each in np.split(np.arange(sum(sizes)), np.cumsum(sizes)[:-1])]
    return [(*entry, places) for entry, places in zip(entries, columns, strict=True)]


def _by_name(
    keys: list[Keys], sizes: list[int], names: tuple[str, ...], what: str
) -> list[list[int]]:
    """Return each entry's columns by their names, or nothing if no column is named after one.

    The entry `load` has the column `load`, or the columns `load_0`, `load_1` and so on.
    """
    titles = [plain_name("_".join(map(str, each))) for each in keys]
    columns: list[list[int]] = [[] for _ in keys]
    for column, name in enumerate(map(plain_name, names)):
        if owners := [each for each in titles if each and f"{name}_".startswith(f"{each}_")]:
            columns[titles.index(max(owners, key=len))].append(column)
    if not any(columns):
        return []
    for title, size, own in zip(titles, sizes, columns, strict=True):
        if len(own) != size:
            wanted = f"the column {title}" if size == 1 else f"{title}_0 to {title}_{size - 1}"
            raise UserError(f"{what} needs {wanted}, but its columns are {', '.join(names)}.")
        if all(names[column][-1].isdigit() for column in own):
            own.sort(key=lambda column: natural_order(names[column]))
    return columns


def _nested(steps: np.ndarray, layout: Layout, what: str) -> Any:
    """Return an array of all steps for each entry, nested by its keys."""
    table, root = steps.reshape(len(steps), -1), dict[Any, Any]()
    for keys, leaf, columns in layout:
        values = table[:, columns].reshape(len(table), *leaf.shape)
        if not isinstance(leaf, Box):
            whole = values.astype(leaf.dtype)
            for logged, row in zip(values, whole, strict=True):
                if (logged != row).any() or row not in leaf:
                    raise UserError(" ".join(map(str, [what, *keys, logged, f"is not in {leaf}."])))
            values = whole
        if not keys:
            return values
        branch = root
        for key in keys[:-1]:
            branch = branch.setdefault(key, {})
        branch[keys[-1]] = values
    return root
