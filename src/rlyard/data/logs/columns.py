"""The names that logs give their columns, and the checks that every column must pass."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from rlyard.readers.tables import plain_name
from rlyard.system.errors import UserError

# Our name for each column, with the aliases that files use.
NAMES = {
    "next_observations": (
        *("next_observations", "next_observation", "next_obs", "new_obs", "obs_next"),
        *("next_states", "next_state", "new_state", "state_next", "observation_next"),
    ),
    "observations": ("observations", "observation", "obs", "states", "state"),
    "actions": ("actions", "action", "acts", "act"),
    "rewards": ("rewards", "reward", "rews", "rew"),
    "terminals": (
        *("terminals", "terminal", "terminated", "terminateds", "terminations", "termination"),
        "is_terminal",
    ),
    # A termination, unless the step is also marked as truncated.
    "dones": ("dones", "done", "is_done"),
    "not_dones": ("not_dones", "not_done"),
    "truncations": (
        *("truncations", "truncation", "truncated", "truncateds", "timeouts", "timeout"),
        *("is_truncated", "timelimit_truncated"),
    ),
    # These mark a termination or a truncation alike, as in d3rlpy's first release.
    "ends": ("episode_terminals", "episode_ends", "episode_end", "end_of_episode"),
    "starts": ("episode_starts", "episode_start"),
    "episode": (
        *("episode", "episode_id", "eps_id", "trajectory", "trajectory_id", "traj_id"),
        *("episode_index", "episode_idx", "episode_number", "episode_num", "ep"),
    ),
    "agent": ("agent", "agent_id", "agent_index", "building"),
    "environment": ("env", "env_id", "env_index", "env_idx"),  # An index in a vector env.
    "step": ("step", "timestep", "time_step", "t"),
}
REQUIRED = ("observations", "actions", "rewards")
VECTORS = ("next_observations", "observations", "actions")
FLAGS = ("terminals", "dones", "not_dones", "truncations", "ends", "starts")
IDS = ("episode", "agent", "environment")
Columns = dict[str, np.ndarray]
Locate = Callable[[str, int], str]  # Describes where a column's row is in the file.


def recognised(keys: Iterable[Any]) -> dict[str, Any]:
    """Map each of our names to the file's key for it. "T" is skipped: it is often a temperature."""
    plain = {plain_name(key): key for key in keys if isinstance(key, str) and key != "T"}
    found = {ours: [plain[n] for n in names if n in plain] for ours, names in NAMES.items()}
    return {ours: own[0] for ours, own in found.items() if own}


def as_numbers(value: Any, where: str) -> np.ndarray:
    """Return `value` as a numeric array with a row for each step. Images keep their byte dtype."""
    try:
        array = np.asarray(value)
    except (ValueError, TypeError, OverflowError):
        raise UserError(f"{where} must be an array of numbers, with rows of one length.") from None
    if array.dtype.kind not in "biuf" or not array.ndim or (len(array) and not array.size):
        raise UserError(f"{where} must be an array of numbers, with a row a step.")
    return array


def in_every_cell(truths: np.ndarray) -> np.ndarray:
    """Return, for each row of an array of any shape, whether all of its cells are true."""
    return np.asarray(truths.all(axis=tuple(range(1, truths.ndim))))


def checked(given: Mapping[str, Any], where: str, locate: Locate) -> Columns:
    """Return the columns as finite arrays of one length.

    A next observation may be all NaN, which says that the log doesn't have it.
    """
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
        if name not in VECTORS:
            if values.size != steps:
                raise UserError(f"{where}: {name} has shape {values.shape}, not one number a step.")
            columns[name] = values = values.reshape(steps)
        if values.dtype.kind == "f" and name not in (*IDS, "step"):
            with np.errstate(over="ignore"):  # Overflow gives infinity, which is rejected below.
                columns[name] = values = values.astype(np.float32, copy=False)
        is_right = np.isin(values, (0, 1)) if name in FLAGS else in_every_cell(np.isfinite(values))
        if name == "next_observations" and not is_right.all():
            is_right |= in_every_cell(np.isnan(values))
        if not is_right.all():
            kind = "true or false" if name in FLAGS else "a finite number"
            raise UserError(f"{locate(name, int(is_right.argmin()))} is not {kind}.")
    if columns.get("next_observations", seen).shape[1:] != seen.shape[1:]:
        raise UserError(f"{where}: next_observations and observations differ in shape.")
    return columns
