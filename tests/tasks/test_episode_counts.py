"""Counting distinct episodes costs a few of them, however long they are."""

import numpy as np
import pytest

from rlyard.tasks.episode_counts import Count, count_episodes

LENGTH, SEEDS = 40_000, {"train": 20, "validation": 30, "test": 100}
ZERO = np.zeros(1)


class Year:
    """A probe whose seed has no effect. Only its last step can tell the splits apart."""

    steps = 0

    def __init__(self, last):
        self.last = last

    def play(self, seed, variant=0):
        for _ in range(LENGTH - 1):
            Year.steps += 1
            yield ZERO
        yield ZERO + self.last

    def close(self):
        pass


@pytest.mark.parametrize("own_data", [False, True])
def test_a_long_episode_that_every_seed_gives_is_played_a_few_times_for_each_split(own_data):
    Year.steps = 0
    counts = count_episodes(lambda split: Year(len(split) if own_data else 0), SEEDS)
    assert counts["test"] == Count(seeds=100, distinct=1, seen_in_training=int(not own_data))
    assert Year.steps < 10 * LENGTH
