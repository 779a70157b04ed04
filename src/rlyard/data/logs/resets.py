"""Taking a vector environment's automatic resets out of a log. A reset is no transition.

| Reset | Writer | Trace in the log |
|---|---|---|
| Next-step | Gymnasium 1 | An extra row with reward 0 leads from an episode's end to a new start |
| Same-step | Gym, Stable-Baselines3 | The last row's next observation is the next episode's first |

In both, one episode seems to start where another ended. The rewards, and the place at which the
observation leaps, tell them apart.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.special import bdtr

from rlyard.data.logs.columns import in_every_cell
from rlyard.data.logs.rows import Rows, Run, fingerprints

_NEARLY_ALL, _UNLIKELY = 0.9, 0.01
_LEAP = 2  # A change counts as a leap if it is this many times another.


class Ended(NamedTuple):
    """This pairs a run of rows with the observation after its last action, if the log has that."""

    run: Run
    last_observation: np.ndarray | None


class _Boundaries:
    """This describes the places where one run ends and another begins. Runs are given by index."""

    def __init__(self, rows: Rows, runs: list[Run], next_in_stream: np.ndarray) -> None:
        self.rows, self.next_in_stream = rows, next_in_stream
        self.firsts, self.lasts = (np.array([run[place] for run in runs]) for place in (0, -1))
        self.seconds = np.array([run[1] for run in runs if len(run) > 1], int)
        starting_at = np.full(len(rows) + 1, -1)  # The extra entry is for "no next row".
        starting_at[self.firsts] = np.arange(len(runs))
        self.neighbours = starting_at[next_in_stream[self.lasts]]
        # 0: no flag ends the run, 1: a time limit does, 2: a termination does.
        self.kinds = rows.is_marked[self.lasts].astype(int) + rows.is_terminal[self.lasts]
        spread = rows.observations[rows.sample].astype(np.float32).std(axis=0)
        self._scale = np.where(spread > 0, spread, 1)

    def without_reset_rows(self, following: np.ndarray) -> np.ndarray:
        """Return `following` with -1 for each run that is only a reset's row.

        A reset's row that carries the old episode's id forms a run of its own, but ends no episode.
        """
        follows_a_flag = np.isin(np.arange(len(following)), following[self.kinds > 0])
        is_reset_row = follows_a_flag & (self.firsts == self.lasts) & (self.kinds == 0)
        return np.where(is_reset_row, -1, following)

    def _outcomes(self, rows: np.ndarray) -> np.ndarray:
        seen, after = self.rows.observations, self.rows.next_observations
        return np.asarray(seen[self.next_in_stream[rows]] if after is None else after[rows])

    def start_is_reached_late(self, lasts: np.ndarray, resets: np.ndarray) -> bool:
        """Return whether all episodes share one start, and the suspected reset rows lead to it."""
        at_end, at_reset = (
            in_every_cell(self._outcomes(rows) == self.rows.observations[0])
            for rows in (lasts, resets)
        )
        return bool(len(resets) > 2 and at_reset.all() and not at_end.all())

    def changes(self, rows: np.ndarray) -> np.ndarray:
        """Return how far the observation moves in each of these rows, in standard deviations."""
        later = self._outcomes(rows).astype(np.float32)
        moved = np.abs(later - self.rows.observations[rows]) / self._scale
        return np.asarray(moved.mean(axis=tuple(range(1, moved.ndim))))

    def is_leap(self, rows: np.ndarray) -> bool:
        """Return whether the observation usually moves much further in these rows than in most."""
        usual = self.changes(self.rows.sample[self.rows.has_next[self.rows.sample]])
        return bool(np.median(self.changes(rows)) > _LEAP * np.median(usual))

    def could_be_resets(self, rows: np.ndarray) -> bool:
        return not (self.rows.rewards[rows].any() or self.rows.is_marked[rows].any())

    def chance_of_no_reward(self, rows: np.ndarray) -> float:
        """Return the chance that all these rows would have reward 0, if they were real steps."""
        rewards = self.rows.rewards
        others = np.delete(rewards, rows), rewards[self.seconds]
        return max(float(np.mean(each == 0)) for each in others if len(each)) ** len(rows)


def without_resets(rows: Rows, runs: list[Run], next_in_stream: np.ndarray) -> list[Ended]:
    """Return the runs without any reset's row, each with its true last observation or None.

    `next_in_stream` has each row's next row from the same environment, or -1.
    """
    after = rows.next_observations
    ended = [
        Ended(run, after[run[-1]] if after is not None and rows.has_next[run[-1]] else None)
        for run in runs
    ]
    if len(runs) > 1:
        boundaries = _Boundaries(rows, runs, next_in_stream)
        mend = _mend_without_next_observations if after is None else _mend_with_next_observations
        mend(boundaries, ended)
    return [each for each in ended if len(each.run)]


def _drop_first_rows(ended: list[Ended], numbers: np.ndarray) -> None:
    for number in np.unique(numbers):
        ended[number] = ended[number]._replace(run=ended[number].run[1:])


def _mend_without_next_observations(boundaries: _Boundaries, ended: list[Ended]) -> None:
    """Remove the rows of next-step resets from `ended`, in a log without next observations.

    Such a row holds the last observation of the episode before it, which that episode gets.
    """
    following = boundaries.without_reset_rows(boundaries.neighbours)
    earlier = np.flatnonzero(following >= 0)
    lasts, resets = boundaries.lasts[earlier], boundaries.firsts[following[earlier]]
    goes_on = boundaries.next_in_stream[resets] >= 0
    if not goes_on.any() or not boundaries.could_be_resets(resets):
        return
    at_end, at_reset = boundaries.changes(lasts[goes_on]), boundaries.changes(resets[goes_on])
    # A sign test: were these real steps, they would move further at most half of the time.
    chance_of_leaps = bdtr(np.sum(at_reset <= at_end), len(at_end), 0.5)
    if boundaries.start_is_reached_late(lasts[goes_on], resets[goes_on]) or (
        np.median(at_end) <= _LEAP * np.median(at_reset)
        and boundaries.chance_of_no_reward(resets) * chance_of_leaps < _UNLIKELY
    ):
        for number, row in zip(earlier, resets, strict=True):
            ended[number] = Ended(ended[number].run, boundaries.rows.observations[row])
        _drop_first_rows(ended, following[earlier])


def _mend_with_next_observations(boundaries: _Boundaries, ended: list[Ended]) -> None:
    following = _continuations(boundaries)
    earlier = np.flatnonzero(following >= 0)
    if not len(earlier):
        return
    lasts, resets = boundaries.lasts[earlier], boundaries.firsts[following[earlier]]
    at_end, at_reset = (np.median(boundaries.changes(each)) for each in (lasts, resets))
    if boundaries.could_be_resets(resets):
        is_plausible = at_end <= _LEAP * at_reset
        is_leap = is_plausible and boundaries.is_leap(resets)
        is_sure = (
            boundaries.start_is_reached_late(lasts, resets)
            or (is_plausible and boundaries.chance_of_no_reward(resets) < _UNLIKELY)
            or (is_leap and at_reset > _LEAP * at_end)
        )
        if is_sure or is_leap:
            _drop_first_rows(ended, following[earlier])
        if is_sure:
            return
    # The reset was in the same step, or it is unclear which of two transitions was the reset.
    is_doubtful = np.isin(boundaries.kinds, boundaries.kinds[earlier]) & (boundaries.kinds > 0)
    unmarked = earlier[boundaries.kinds[earlier] == 0]
    # With no flag and no leap, the ids only divide one long recording, for example into days.
    if len(unmarked) and boundaries.is_leap(boundaries.lasts[unmarked]):
        is_doubtful[unmarked] = True
    for number in np.flatnonzero(is_doubtful):
        ended[number] = Ended(ended[number].run, None)


def _continuations(boundaries: _Boundaries) -> np.ndarray:
    """Return, for each run, the run that starts with its last observation, or -1.

    Such a match counts only if it is the rule for that kind of end, and so no coincidence.
    """
    rows, firsts, lasts = boundaries.rows, boundaries.firsts, boundaries.lasts
    assert rows.next_observations is not None
    has_neighbour = (boundaries.neighbours >= 0) & rows.has_next[lasts]
    is_adjacent = has_neighbour & rows.leads_to(lasts, firsts[boundaries.neighbours])
    following = np.where(is_adjacent, boundaries.neighbours, -1)
    if rows.observations_are_unique:  # A match can then be trusted anywhere in the log.
        starting = {mark: n for n, mark in enumerate(fingerprints(rows.observations, firsts))}
        elsewhere = [starting.get(mark, -1) for mark in fingerprints(rows.next_observations, lasts)]
        following = np.where(is_adjacent, following, elsewhere)
        following[following == np.arange(len(following))] = -1
    is_match = following >= 0
    following = boundaries.without_reset_rows(following)
    for kind in range(3):
        own = boundaries.kinds == kind
        matches = own & is_match
        is_the_rule = (
            matches.sum() >= _NEARLY_ALL * np.sum(own & (is_match | has_neighbour))
            and ((own & is_adjacent).any() or 3 * matches.sum() >= own.sum())
            and boundaries.changes(lasts[is_match]).any()
        )
        if not is_the_rule:
            following[own] = -1
    return following
