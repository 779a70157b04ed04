"""A log's rows as arrays, with functions that compare their observations."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rlyard.data.logs.columns import Columns, in_every_cell

_SAMPLE_ROWS, _SAMPLE_CELLS = 100_000, 10_000_000
_UNIQUE_SHARE = 0.9
Run = np.ndarray  # The numbers of some rows that follow each other in one episode.


@dataclass(frozen=True)
class Rows:
    """This holds a log's columns. Each array has one entry for each row, in the file's order."""

    observations: np.ndarray
    next_observations: np.ndarray | None
    has_next: np.ndarray
    rewards: np.ndarray
    is_terminal: np.ndarray
    is_marked: np.ndarray  # True where a flag ends the episode, by termination or by a time limit.

    @classmethod
    def of(cls, columns: Columns) -> Rows:
        never = np.zeros(len(columns["rewards"]), bool)
        is_cut, is_done, is_end = (
            columns.get(name, never) != 0 for name in ("truncations", "dones", "ends")
        )
        is_done |= columns.get("not_dones", ~never) == 0
        is_terminal = columns["terminals"] != 0 if "terminals" in columns else is_done & ~is_cut
        after = columns.get("next_observations")
        return cls(
            observations=columns["observations"],
            next_observations=after,
            has_next=never if after is None else ~np.isnan(after.reshape(len(after), -1)[:, 0]),
            rewards=columns["rewards"],
            is_terminal=is_terminal,
            is_marked=is_terminal | is_cut | is_done | is_end,
        )

    def __len__(self) -> int:
        return len(self.rewards)

    @cached_property
    def sample(self) -> np.ndarray:
        """Return the indices of evenly spaced rows, few enough that their statistics are cheap."""
        most = min(_SAMPLE_ROWS, max(_SAMPLE_CELLS // self.observations[0].size, 1))
        return np.arange(0, len(self), -(-len(self) // most))

    @cached_property
    def observations_are_unique(self) -> bool:
        """Return whether observations seldom recur, so that two equal ones mean the same moment."""
        assert self.next_observations is not None
        known = self.sample[self.has_next[self.sample]]
        return len(set(fingerprints(self.next_observations, known))) >= _UNIQUE_SHARE * len(known)

    def leads_to(self, earlier: np.ndarray, later: np.ndarray) -> np.ndarray:
        """Return whether each earlier row's next observation is the later row's observation."""
        assert self.next_observations is not None
        result = np.zeros(len(earlier), bool)
        block = max(_SAMPLE_CELLS // 10 // self.observations[0].size, 1)  # To bound the memory.
        for start in range(0, len(earlier), block):
            own = slice(start, start + block)
            after, seen = self.next_observations[earlier[own]], self.observations[later[own]]
            # One of the two columns may have been rounded to float32 before it was written.
            is_close = after == seen
            if not is_close.all():
                is_close = np.isclose(after, seen, rtol=1e-4, atol=1e-6)
            result[own] = in_every_cell(is_close)
        return result


def fingerprints(observations: np.ndarray, rows: np.ndarray) -> list[int]:
    """Return a hash of each of these rows. Adding zero makes -0.0 and 0.0 the same."""
    return [hash((observations[row].astype(np.float32) + 0).tobytes()) for row in rows]
