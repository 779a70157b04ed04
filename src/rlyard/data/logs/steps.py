"""Turning columns with one row for each step, as most formats store them, into episodes."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium.spaces import Box

from rlyard.data.episodes import Dataset, Episode
from rlyard.data.logs.columns import Columns, Locate, checked
from rlyard.data.logs.rejoining import are_whole, count_interleaved, rejoin
from rlyard.data.logs.resets import without_resets
from rlyard.data.logs.rows import Rows, Run
from rlyard.system.errors import UserError

# A log counts as shuffled if more than this share of its rows don't lead to the next row.
_UNORDERED_SHARE = 1 / 3
_SAME_SIGNAL, _FEWEST_TO_CORRELATE = 0.9999, 8


def episodes_from(
    given: Mapping[str, Any], where: str, locate: Locate | None = None
) -> list[Episode]:
    """Split columns, keyed by our names, into episodes.

    `locate` describes where a column's row is in the file, for error messages.
    """
    locate = locate or (lambda name, row: f"{where}: {name}, row {row}")
    columns = checked(given, where, locate)
    if not len(columns["rewards"]):
        return []
    rows = Rows.of(columns)
    sources = [columns[name] for name in ("agent", "environment") if name in columns]
    if not sources and rows.next_observations is not None:
        sources = [np.arange(len(rows)) % count_interleaved(rows)]
    streams = _combined_ids(sources, len(rows))
    ids = (
        _combined_ids([streams, columns["episode"]], len(rows)) if "episode" in columns else streams
    )
    runs, is_whole = _runs(rows, columns, ids, locate)
    return [
        Episode(
            observations=rows.observations[run]
            if last is None
            else np.concatenate([rows.observations[run], last[None]]),
            actions=columns["actions"][run],
            rewards=rows.rewards[run].astype(np.float32),
            terminated=bool(rows.is_terminal[run[-1]]),
            has_last_observation=last is not None,
            is_fragment=not is_whole,
        )
        for run, last in without_resets(rows, runs, _next_in_stream(streams))
    ]


def _combined_ids(labels: list[np.ndarray], count: int) -> np.ndarray:
    """Return one id for each combination of labels: the number of the first row that has it."""
    ids = np.zeros(count, int)
    for label in labels:
        if (label != label[0]).any():
            own = np.unique(label, return_inverse=True)[1]
            _, firsts, own = np.unique(ids * count + own, return_index=True, return_inverse=True)
            ids = firsts[own]
    return ids


def _next_in_stream(streams: np.ndarray) -> np.ndarray:
    order, following = np.argsort(streams, kind="stable"), np.full(len(streams), -1)
    following[order[:-1]] = np.where(np.diff(streams[order]) == 0, order[1:], -1)
    return following


def _runs(rows: Rows, columns: Columns, ids: np.ndarray, locate: Locate) -> tuple[list[Run], bool]:
    """Return the rows of each episode, and whether those are whole episodes and not fragments."""
    order, steps = _in_order(rows, ids, columns.get("step"), locate)
    earlier, later = order[:-1], order[1:]
    ends = rows.is_marked[earlier] | (ids[earlier] != ids[later])
    if "starts" in columns:
        ends |= columns["starts"][later] != 0
    if steps is not None and (strides := np.diff(steps[order].astype(float))).size:
        usual = np.median(strides[strides > 0]) if (strides > 0).any() else 1
        ends |= (strides <= 0) | (strides > 1.5 * usual)
    if rows.next_observations is None:
        return np.split(order, np.flatnonzero(ends) + 1), True

    ends |= ~rows.has_next[earlier]
    jumps = ~ends & ~rows.leads_to(earlier, later)
    runs = np.split(order, np.flatnonzero(ends | jumps) + 1)
    if not jumps.any():
        return runs, True
    is_unordered = jumps.sum() > _UNORDERED_SHARE * np.sum(~ends)
    if jumps.sum() > max(np.sum(~ends) / 2, _FEWEST_TO_CORRELATE) and (
        steps is not None or _differ_only_in_scale(rows, earlier[jumps], later[jumps])
    ):
        raise UserError(
            f"{locate('next_observations', earlier[jumps.argmax()])} is not the next row's "
            "observation, and nor are most, although the rows are in order. Write both in the "
            "same units and with the same digits, or leave the next observations out."
        )
    runs = rejoin(rows, runs, ids)
    return runs, not is_unordered or are_whole(rows, runs, ids if "episode" in columns else None)


def _differ_only_in_scale(rows: Rows, earlier: np.ndarray, later: np.ndarray) -> bool:
    """Return whether the next observations are the later rows' own, but rescaled or rounded."""
    assert rows.next_observations is not None
    count = min(len(earlier), len(rows.sample))
    after = rows.next_observations[earlier[:count]].reshape(count, -1).astype(float)
    seen = rows.observations[later[:count]].reshape(count, -1).astype(float)
    spreads = after.std(axis=0) * seen.std(axis=0)
    covariances = ((after - after.mean(axis=0)) * (seen - seen.mean(axis=0))).mean(axis=0)
    return bool(spreads.any() and (covariances >= _SAME_SIGNAL * spreads).all())


def _in_order(
    rows: Rows, ids: np.ndarray, steps: np.ndarray | None, locate: Locate
) -> tuple[np.ndarray, np.ndarray | None]:
    """Return the row order, by episode and then by step, and the steps if they are of any use.

    If steps restart under one id, the order is by episode only.
    """
    order = np.argsort(ids, kind="stable")
    if steps is None:
        return order, None
    by_step = np.lexsort((steps, ids))
    if not ((np.diff(ids[by_step]) == 0) & (np.diff(steps[by_step]) == 0)).any():
        return by_step, steps
    stalls = (np.diff(ids[order]) == 0) & (np.diff(steps[order].astype(float)) <= 0)
    if rows.next_observations is not None:  # These show more reliably which row follows which.
        return order, steps if stalls.mean() <= _UNORDERED_SHARE else None
    if stalls.mean() > _UNORDERED_SHARE:
        raise UserError(
            f"{locate('step', order[stalls.argmax() + 1])} doesn't follow the step before, and "
            "nor do many. Give each row its episode, agent or env."
        )
    return order, steps


def as_found(episodes: list[Episode], where: object, names: tuple[str, ...] = ()) -> Dataset:
    """Return a data set with unbounded spaces of the data's shapes, for formats that store none."""
    shapes = {(each.observations.shape[1:], each.actions.shape[1:]) for each in episodes}
    if len(shapes) != 1:
        problem = "episodes whose observations or actions differ in shape" if shapes else "no steps"
        raise UserError(f"{where} holds {problem}.")
    observations, actions = (Box(-np.inf, np.inf, shape) for shape in shapes.pop())
    return Dataset(episodes, observations, actions, names)
