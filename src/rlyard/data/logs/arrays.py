"""Reading the layouts of arrays and containers in which programs store steps, in any format."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from rlyard.data.episodes import Dataset, Episode
from rlyard.data.logs.columns import IDS, REQUIRED, VECTORS, as_numbers, in_every_cell, recognised
from rlyard.data.logs.steps import as_found, episodes_from
from rlyard.system.errors import UserError

# These keys are read besides the columns. Two say how full a replay buffer is, and two mark a
# layout that is not supported.
OTHER_KEYS = ("pos", "full", "is_first", "is_last")
_TRANSITION = ("observations", "actions", "rewards", "next_observations")
_TUPLE_FLAGS = {4: (), 5: ("dones",), 6: ("terminals", "truncations")}  # By the tuple's length.
_LONGEST_IDLE_END = 20


def dataset_from(stored: Any, where: str) -> Dataset:
    """Read a dict of arrays, or a list with an item for each episode or for each step."""
    data = as_found(_episodes_in(stored, where), where)
    # Only Stable-Baselines3's replay buffer has both keys. It scales actions before storing them.
    is_buffer = isinstance(stored, Mapping) and {"dones", "timeouts"} <= stored.keys()
    return replace(data, actions_may_be_scaled=is_buffer)


def _episodes_in(stored: Any, where: str) -> list[Episode]:
    if isinstance(stored, Mapping):
        return _from_arrays(stored, where)
    if isinstance(stored, list | tuple) and stored:
        names = _tuple_names(stored[0])
        steps = [_as_step(item, names) for item in stored]
        if all(step is not None and _is_one_step(step) for step in steps):
            return episodes_from(_stacked(steps, where), where)
    if not isinstance(stored, list | tuple):
        raise UserError(
            f"{where} must hold arrays named {', '.join(REQUIRED)}, or a list with a dict of those "
            "for each episode or for each step."
        )
    episodes = [
        episode
        for number, item in enumerate(stored)
        for episode in _episodes_in(item, f"{where}, item {number}")
    ]
    if len(stored) > 1 and any(each.is_fragment for each in episodes):
        # The items are batches and not episodes, such as the steps of a vector environment.
        batches = [_columns_of(item, where) for item in stored if isinstance(item, Mapping)]
        if len(batches) == len(stored) and all(
            each.keys() == batches[0].keys() for each in batches
        ):
            joined = {name: [row for each in batches for row in each[name]] for name in batches[0]}
            return episodes_from(joined, where)
    return episodes


def _tuple_names(item: Any) -> tuple[str, ...]:
    """Return the fields of a tuple such as (s, a, r, s', done), or nothing for anything else.

    Programs put s' in different places. It has the form of s, and is usually fourth.
    """
    if not isinstance(item, list | tuple) or len(item) not in _TUPLE_FLAGS:
        return ()
    for place in (3, 2, len(item) - 1):
        first, other = item[0], item[place]
        names = ["observations", "actions", "rewards", *_TUPLE_FLAGS[len(item)]]
        names.insert(place, "next_observations")
        is_alike = _form(other) == _form(first)
        if (is_alike or other is None) and _is_one_number(item[names.index("rewards")]):
            return tuple(names)
    return ()


def _form(value: Any) -> object:
    """Return a container's length or a number's kind, treating NumPy and Python types alike."""
    if isinstance(value, list | tuple | Mapping) or np.ndim(value):
        return len(value)
    return np.asarray(value).dtype.kind


def _as_step(item: Any, tuple_names: tuple[str, ...]) -> dict[str, Any] | None:
    """Return one step's values keyed by our column names, or None if the item is not a step."""
    if isinstance(item, Mapping):
        return {ours: item[key] for ours, key in recognised(item).items()}
    if tuple_names and isinstance(item, list | tuple) and len(item) == len(tuple_names):
        return dict(zip(tuple_names, item, strict=True))
    return None


def _is_one_number(value: Any) -> bool:
    if isinstance(value, np.ndarray):
        return value.size == 1
    return isinstance(value, int | float | np.number | np.bool_)


def _is_one_step(step: dict[str, Any] | None) -> bool:
    """Return whether this is a single step. An episode of one step doesn't count.

    Such an episode is recognised by its observations, which have two axes.
    """
    reward = (step or {}).get("rewards")
    if isinstance(reward, np.ndarray) and reward.ndim:
        return reward.size == 1 and getattr((step or {}).get("observations"), "ndim", 2) == 1
    return _is_one_number(reward)


def _stacked(steps: Sequence[Any], where: str) -> dict[str, Any]:
    columns = {}
    for name in dict.fromkeys(name for step in steps for name in step):
        values = [_flat_step(step.get(name)) for step in steps]
        known = next((value for value in values if value is not None), None)
        if name == "next_observations" and known is not None:  # It is often None at an end.
            missing = np.full(as_numbers([known], f"{where}: {name}").shape[1:], np.nan)
            values = [missing if value is None else value for value in values]
        elif lacking := [number for number, value in enumerate(values) if value is None]:
            raise UserError(f"{where}, item {lacking[0]} has no {name}.")
        columns[name] = _coded(values) if name in IDS else values
    return columns


def _flat_step(value: Any) -> Any:
    """Return one step's `Dict` observation as a vector, in Gymnasium's order: by key."""
    if not (isinstance(value, Mapping) and value):
        return value
    parts = (
        as_numbers([_flat_step(value[key])], f"The entry {key}") for key in sorted(value, key=str)
    )
    return np.concatenate([part.ravel() for part in parts])


def side_by_side(parts: Sequence[Any], where: str) -> np.ndarray:
    """Concatenate the parts of a compound observation into one vector for each step."""
    arrays = [as_numbers(part, where) for part in parts]
    if len({len(each) for each in arrays}) != 1 or not len(arrays[0]):
        raise UserError(f"{where}: its parts must have the same number of rows.")
    return np.hstack([each.reshape(len(each), -1) for each in arrays])


def _flat_column(value: Any, where: str) -> Any:
    if isinstance(value, Mapping):
        return side_by_side(
            [_flat_column(value[key], where) for key in sorted(value, key=str)], where
        )
    if isinstance(value, list | tuple) and value and isinstance(value[0], Mapping):
        return [_flat_step(step) for step in value]
    return value


def _coded(labels: Any) -> Any:
    """Return text ids as integer codes, and any other ids unchanged."""
    if len(labels) and isinstance(labels[0], str | bytes):
        return np.unique(list(map(str, labels)), return_inverse=True)[1]
    return labels


def _columns_of(stored: Mapping[Any, Any], where: str) -> dict[str, Any]:
    columns = {}
    for ours, key in recognised(stored).items():
        value = stored[key]
        is_one_value = not isinstance(value, list | tuple | Mapping) and not np.ndim(value)
        if ours in VECTORS:
            columns[ours] = _flat_column(value, f"{where}: {key}")
        elif not is_one_value:
            columns[ours] = (
                _coded(value) if ours in IDS and not isinstance(value, Mapping) else value
            )
        elif ours == "rewards":
            columns[ours] = value
        elif ours not in (*IDS, "step") and "rewards" in columns:  # A single id is only a label.
            # One flag for a whole episode says how its last step ended.
            steps = len(as_numbers(columns["rewards"], f"{where}: rewards"))
            columns[ours] = [ours == "not_dones"] * (steps - 1) + [value]
    return columns


def _from_arrays(stored: Mapping[Any, Any], where: str) -> list[Episode]:
    if {"is_first", "is_last"} <= stored.keys():
        raise UserError(
            f"{where} has is_first and is_last, with which Dreamer and RLDS align a row's action "
            "differently. Save one row a step, with observations, actions, rewards and terminals."
        )
    rewards: Any = stored.get(recognised(stored).get("rewards"))
    if _is_ragged(rewards):
        return _from_ragged(stored, len(rewards), where)
    columns = _columns_of(stored, where)
    if not set(REQUIRED) <= columns.keys():
        return episodes_from(columns, where)  # This raises an error that names the missing column.
    arrays = {name: as_numbers(value, f"{where}: {name}") for name, value in columns.items()}
    if "pos" in stored and "full" in stored:
        arrays = _oldest_first(arrays, stored["pos"], stored["full"], where)
    rewards, seen = arrays["rewards"], arrays["observations"]
    is_grid = rewards.ndim > 1 and seen.ndim > 1 and arrays["actions"].ndim > 1
    if is_grid and (rewards.shape[1] > 1 or min(seen.ndim, arrays["actions"].ndim) > 2):
        arrays = _from_grid(arrays, where)
    elif "next_observations" in arrays:
        arrays = _without_unused_rows(arrays)
    return episodes_from(arrays, where)


def _is_ragged(rewards: Any) -> bool:
    """Return whether this is a list with the rewards of each episode, and not of each step."""
    return (
        isinstance(rewards, list | tuple)
        and all(isinstance(each, list | tuple) or np.ndim(each) for each in rewards)
        and len({len(each) for each in rewards}) > 1
    )


def _from_ragged(stored: Mapping[Any, Any], count: int, where: str) -> list[Episode]:
    lists = {key: stored[key] for ours, key in recognised(stored).items() if ours not in IDS}
    for key, value in lists.items():
        if not (isinstance(value, list | tuple) or np.ndim(value)) or len(value) != count:
            raise UserError(f"{where}: {key} must have an entry for each of the {count} episodes.")
    return [
        episode
        for n in range(count)
        for episode in _from_arrays({k: v[n] for k, v in lists.items()}, f"{where}, episode {n}")
    ]


def _oldest_first(
    arrays: dict[str, np.ndarray], position: Any, is_full: Any, where: str
) -> dict[str, np.ndarray]:
    """Return a ring buffer's filled rows in the order in which they were written."""
    position, is_full = as_numbers([position, is_full], f"{where}: pos and full").ravel()[:2]
    if not 0 <= position <= len(arrays["rewards"]):
        raise UserError(f"{where}: pos is {position}, which is no row of the buffer.")
    if is_full:
        return {name: np.roll(values, -int(position), axis=0) for name, values in arrays.items()}
    return {name: values[: int(position)] for name, values in arrays.items()}


def _without_unused_rows(arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Remove the trailing rows of zeros from preallocated arrays that were never filled."""
    steps = len(arrays["rewards"])
    if not steps or any(len(values) != steps for values in arrays.values()):
        return arrays
    measured = [values for name, values in arrays.items() if name in _TRANSITION]
    if any(values[-1].any() for values in measured):
        return arrays
    used = np.flatnonzero(~np.all([in_every_cell(values == 0) for values in measured], axis=0))
    # A lone observation, such as a grid world's square, may really stay at 0 for a while.
    if not len(used) or (
        arrays["observations"][0].size == 1 and steps - used[-1] <= _LONGEST_IDLE_END
    ):
        return arrays
    return {name: values[: used[-1] + 1] for name, values in arrays.items()}


def _from_grid(arrays: dict[str, np.ndarray], where: str) -> dict[str, np.ndarray]:
    """Flatten arrays of (time, environment, ...) or (episode, time, ...) to one row per step."""
    shape, seen = arrays["rewards"].shape[:2], arrays["observations"]
    for axis in (0, 1):
        longer = tuple(size + (own == axis) for own, size in enumerate(shape))
        if seen.shape[:2] == longer and "next_observations" not in arrays:
            before, after = np.delete(seen, -1, axis), np.delete(seen, 0, axis)
            arrays = arrays | {"observations": before, "next_observations": after}
    for name, values in arrays.items():
        if values.shape[:2] != shape:
            raise UserError(
                f"{where}: rewards has shape {arrays['rewards'].shape} and {name} has "
                f"{values.shape}. Give one reward for each step."
            )
    axis = _time_axis(arrays, where)
    streams = [
        _without_unused_rows(
            {name: values.swapaxes(0, axis)[:, n] for name, values in arrays.items()}
        )
        for n in range(shape[1 - axis])
    ]
    joined = {name: np.concatenate([each[name] for each in streams]) for name in arrays}
    lengths = [len(each["rewards"]) for each in streams]
    return joined | {"environment": np.repeat(np.arange(len(streams)), lengths)}


def _time_axis(arrays: dict[str, np.ndarray], where: str) -> int:
    """Return the time axis, along which consecutive observations differ least."""
    seen = arrays["observations"]
    if 1 in seen.shape[:2]:
        return int(seen.shape[0] == 1)
    after = arrays.get("next_observations", seen)
    if after.shape != seen.shape:
        raise UserError(f"{where}: next_observations and observations differ in shape.")
    first, second = (
        np.nanmean(np.abs(np.subtract(later, earlier, dtype=np.float32)))
        for later, earlier in ((seen[1:], after[:-1]), (seen[:, 1:], after[:, :-1]))
    )
    if min(first, second) < 0.75 * max(first, second):
        return int(second < first)
    raise UserError(
        f"{where}: rewards has shape {arrays['rewards'].shape}, and the observations don't show "
        "which axis is time. Add next_observations, or save one row a step, with an episode array."
    )
