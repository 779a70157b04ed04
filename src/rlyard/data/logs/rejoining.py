"""Finding which row follows which, in a shuffled log that has next observations."""

from __future__ import annotations

from collections import defaultdict

import numpy as np

from rlyard.data.logs.rows import Rows, Run, fingerprints

_MOST_ENVIRONMENTS, _COMPARED_ROWS, _FEWEST_COMPARED = 1024, 512, 6
_IN_ORDER_SHARE, _CLEARLY_BETTER = 0.8, 0.15
_ENDED_FOR_EACH_OPEN = 10


def count_interleaved(rows: Rows) -> int:
    """Return how many environments take turns in the rows, as a vector environment writes them."""
    assert rows.next_observations is not None
    ongoing = np.flatnonzero(rows.has_next[:-1] & ~rows.is_marked[:-1])[:_COMPARED_ROWS]
    if len(ongoing) < _FEWEST_COMPARED:
        return 1
    best_count, best_share = 1, rows.leads_to(ongoing, ongoing + 1).mean() + _CLEARLY_BETTER
    if best_share >= 1:
        return 1
    reach = min(len(rows), ongoing[-1] + _MOST_ENVIRONMENTS + 1)
    seen = np.array(fingerprints(rows.observations, np.arange(reach)))
    after = np.array(fingerprints(rows.next_observations, ongoing))
    for count in range(2, min(_MOST_ENVIRONMENTS, len(rows) // 2) + 1):
        inside = ongoing + count < reach
        if inside.sum() >= _FEWEST_COMPARED:
            share = np.mean(after[inside] == seen[ongoing[inside] + count])
            if share >= _IN_ORDER_SHARE and share > best_share:
                best_count, best_share = count, share + _CLEARLY_BETTER
    return best_count


def rejoin(rows: Rows, runs: list[Run], ids: np.ndarray) -> list[Run]:
    """Join each run that is cut off to the one that starts with its last observation.

    Runs are joined only within one id, and only where no other run ends or starts with that
    observation. Observations that recur, as a grid world's do, prove nothing and join nothing.
    """
    assert rows.next_observations is not None
    if not rows.observations_are_unique:
        return runs
    firsts, lasts = (np.array([run[place] for run in runs]) for place in (0, -1))
    starting, ending = defaultdict(list), defaultdict(list)
    for number, mark in enumerate(fingerprints(rows.observations, firsts)):
        starting[ids[firsts[number]], mark].append(number)
    cut_off = np.flatnonzero(rows.has_next[lasts] & ~rows.is_marked[lasts])
    for number, mark in zip(
        cut_off.tolist(), fingerprints(rows.next_observations, lasts[cut_off]), strict=True
    ):
        ending[ids[lasts[number]], mark].append(number)
    following = {
        own[0]: starting[key][0]
        for key, own in ending.items()
        if len(own) == 1 and len(starting.get(key, ())) == 1
    }
    continuations, joined = set(following.values()), []
    is_used = np.zeros(len(runs), bool)
    # Continuations come last. Any that are still unused by then form a cycle, which is broken.
    for number in sorted(range(len(runs)), key=continuations.__contains__):
        chain, link = [], number
        while not is_used[link]:
            is_used[link] = True
            chain.append(runs[link])
            link = following.get(link, link)
        if chain:
            joined.append(np.concatenate(chain))
    return joined


def are_whole(rows: Rows, runs: list[Run], episode_ids: np.ndarray | None) -> bool:
    """Return whether the rejoined runs of a shuffled log are whole episodes.

    A run has truly ended if a flag says so, if it is its episode's only one, or if it shares the
    greatest length, which is then the time limit. Missing rows leave many runs that have not.
    """
    lasts, lengths = np.array([run[-1] for run in runs]), np.array(list(map(len, runs)))
    has_ended = rows.is_marked[lasts] | ~rows.has_next[lasts]
    if lengths.max() > 1 and np.sum(lengths == lengths.max()) > 1:
        has_ended |= lengths == lengths.max()
    if episode_ids is not None:
        _, own, counts = np.unique(episode_ids[lasts], return_inverse=True, return_counts=True)
        has_ended |= counts[own] == 1
    # The recording itself may have stopped in the middle of one episode.
    return bool(np.sum(~has_ended) <= 1 + np.sum(has_ended) // _ENDED_FOR_EACH_OPEN)
