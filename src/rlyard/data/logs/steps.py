"""Turning columns with one row for each step, as most formats store them, into episodes."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
from gymnasium.spaces import Box

from rlyard.data.episodes import Dataset, Episode
from rlyard.system.errors import UserError
from rlyard.system.tables import plain_name

# Our name for each column, with the aliases that files use.
NAMES = {
    "next_observations": (
        *("next_observations", "next_observation", "next_obs", "new_obs"),
        *("next_states", "next_state"),
    ),
    "observations": ("observations", "observation", "obs", "states", "state"),
    "actions": ("actions", "action", "act"),
    "rewards": ("rewards", "reward"),
    "terminals": (
        *("terminals", "terminal", "terminated", "terminateds", "terminations", "termination"),
    ),
    "dones": ("dones", "done"),  # A termination, unless the step is also marked as truncated.
    "truncations": (
        *("truncations", "truncation", "truncated", "truncateds", "timeouts", "timeout"),
    ),
    "episode": ("episode", "episode_id", "eps_id", "trajectory", "trajectory_id"),
    "agent": ("agent", "agent_id", "agent_index", "building"),
    "step": ("step", "timestep", "time_step", "t"),
}
REQUIRED = ("observations", "actions", "rewards")
Columns = dict[str, np.ndarray]


def recognised(keys: Iterable[Any]) -> dict[str, Any]:
    """Map each of our names to the file's key for it. "T" is skipped: it is often a temperature."""
    plain = {plain_name(key): key for key in keys if isinstance(key, str) and key != "T"}
    found = {ours: [plain[n] for n in names if n in plain] for ours, names in NAMES.items()}
    return {ours: own[0] for ours, own in found.items() if own}


def as_numbers(value: Any, where: str) -> np.ndarray:
    """`value` as a numeric array with a row per step. Bytes stay bytes, since they are images."""
    try:
        array = np.asarray(value)
    except (ValueError, TypeError, OverflowError):
        raise UserError(f"{where} must be an array of numbers, with rows of one length.") from None
    if array.dtype.kind not in "biuf" or not array.ndim or (len(array) and not array.size):
        raise UserError(f"{where} must be an array of numbers, with a row a step.")
    return array


def episodes_from(
    given: Mapping[str, Any], where: str, locate: Callable[[str, int], str] | None = None
) -> list[Episode]:
    """Split columns, keyed by our names, into episodes.

    `locate` describes where a column's row is in the file, for error messages.
    """
    locate = locate or (lambda name, row: f"{where}: {name}, row {row}")
    columns = _checked(given, where, locate)
    steps = len(columns["rewards"])
    if not steps:
        return []
    ids = np.zeros(steps, int)
    for name in {"episode", "agent"} & set(columns):
        own = np.unique(columns[name], return_inverse=True)[1]
        _, firsts, own = np.unique(ids * steps + own, return_index=True, return_inverse=True)
        ids = firsts[own]  # Episodes may be interleaved. They are ordered by their first rows.
    order = _in_order(ids, columns.get("step"), locate)
    if (np.diff(order) != 1).any():
        columns, ids = {name: values[order] for name, values in columns.items()}, ids[order]
    never = np.zeros(steps, bool)
    cut, done = (columns.get(name, never) != 0 for name in ("truncations", "dones"))
    terminal = columns["terminals"] != 0 if "terminals" in columns else done & ~cut
    ends = terminal | cut | done
    ends[:-1] |= np.diff(ids) != 0
    if "step" in columns and (strides := np.diff(columns["step"].astype(float))).size:
        usual = np.median(strides[strides > 0]) if (strides > 0).any() else 1
        ends[:-1] |= (strides <= 0) | (strides > 1.5 * usual)
    seen, after = columns["observations"], columns.get("next_observations")
    if after is not None:
        jumps = _jumps(after[:-1], seen[1:]) & ~ends[:-1]
        if jumps.sum() > max(steps / 2, 8):
            raise UserError(
                f"{locate('next_observations', order[jumps.argmax()])} is not the next row's "
                "observation, and nor are most. Put the steps in order, or give each its episode."
            )
        ends[:-1] |= jumps
    stops = [*(np.flatnonzero(ends[:-1]) + 1).tolist(), steps]
    # If the file has no final observation, the one before it is repeated.
    last = seen if after is None else after
    return [
        Episode(
            np.concatenate([seen[start:stop], last[stop - 1 : stop]]),
            columns["actions"][start:stop],
            columns["rewards"][start:stop].astype(np.float32),
            bool(terminal[stop - 1]),
        )
        for start, stop in zip([0, *stops], stops, strict=False)
    ]


def _in_order(
    ids: np.ndarray, steps: np.ndarray | None, locate: Callable[[str, int], str]
) -> np.ndarray:
    """The row order: by episode, then by step. If steps restart under one id, by episode only."""
    order = np.argsort(ids, kind="stable")
    if steps is None:
        return order
    by_step = np.lexsort((steps, ids))
    if not ((np.diff(ids[by_step]) == 0) & (np.diff(steps[by_step]) == 0)).any():
        return by_step
    stalls = (np.diff(ids[order]) == 0) & (np.diff(steps[order].astype(float)) <= 0)
    if stalls.mean() > 0.45:
        raise UserError(
            f"{locate('step', order[stalls.argmax() + 1])} doesn't follow the step before, and "
            "nor do many. Give each row its episode or agent."
        )
    return order


def _jumps(after: np.ndarray, seen: np.ndarray) -> np.ndarray:
    rows = np.flatnonzero((after != seen).any(axis=tuple(range(1, seen.ndim))))
    jumps = np.zeros(len(seen), bool)
    close = np.isclose(after[rows], seen[rows], rtol=1e-4, atol=1e-6)  # One may be float32.
    jumps[rows] = ~close.all(axis=tuple(range(1, seen.ndim)))
    return jumps


def _checked(given: Mapping[str, Any], where: str, locate: Callable[[str, int], str]) -> Columns:
    for name in REQUIRED:
        if name not in given:
            raise UserError(f"{where} has no {name}.")
    columns = {name: as_numbers(value, f"{where}: {name}") for name, value in given.items()}
    steps, seen = len(columns["rewards"]), columns["observations"]
    if len(seen) == steps + 1 and "next_observations" not in columns:
        columns |= {"observations": seen[:-1], "next_observations": seen[1:]}
    for name, values in columns.items():
        if len(values) != steps:
            raise UserError(f"{where}: {name} has {len(values)} rows, but rewards has {steps}.")
        if name not in ("observations", "next_observations", "actions"):
            if values.size != steps:
                raise UserError(f"{where}: {name} has shape {values.shape}, not one number a step.")
            columns[name] = values = values.reshape(steps)
        if values.dtype.kind == "f" and name not in ("episode", "agent", "step"):
            with np.errstate(over="ignore"):  # Overflow gives infinity, which is rejected below.
                columns[name] = values = values.astype(np.float32, copy=False)
        wrong = ~np.isfinite(values).all(axis=tuple(range(1, values.ndim)))
        if is_flag := name in ("terminals", "dones", "truncations"):
            wrong = ~np.isin(values, (0, 1))
        if wrong.any():
            row = int(wrong.argmax())
            kind = "true or false" if is_flag else "a finite number"
            raise UserError(f"{locate(name, row)} is not {kind}.")
    if columns.get("next_observations", seen).shape[1:] != seen.shape[1:]:
        raise UserError(f"{where}: next_observations and observations differ in shape.")
    return columns


def as_found(episodes: list[Episode], where: object, names: tuple[str, ...] = ()) -> Dataset:
    """A data set with unbounded spaces of the data's shapes, for formats that store no spaces."""
    shapes = {(each.observations.shape[1:], each.actions.shape[1:]) for each in episodes}
    if len(shapes) != 1:
        problem = "episodes whose observations or actions differ in shape" if shapes else "no steps"
        raise UserError(f"{where} holds {problem}.")
    observations, actions = (Box(-np.inf, np.inf, shape) for shape in shapes.pop())
    return Dataset(episodes, observations, actions, names)
