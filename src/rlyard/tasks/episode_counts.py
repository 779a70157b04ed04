"""Counting the distinct episodes that an environment's seeds give, and those that training sees.

Two seeds give the same episode if the same random actions meet the same observations and rewards.
"""

from __future__ import annotations

import hashlib
import itertools
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, closing
from typing import NamedTuple

from rlyard.tasks.interface import FIRST_SEEDS
from rlyard.tasks.repeatability import Probe

# Episodes are compared on short plays first, which tell most apart, and then on whole ones.
_SHORT_PLAYS = (2, 16)
# Short episodes can be alike by chance, so those are played again with other actions.
_ENOUGH_STEPS, _MOST_PLAYS = 200, 16
# Once many steps have been played, this many equal episodes of a split are taken to show that the
# rest are equal too.
_ENOUGH_SEEDS = 3
# Training draws far more seeds than its split lists. More are searched for the held-out episodes.
_SEEDS_FOR_EACH_EPISODE, _MOST_SEEDS, _MOST_STEPS = 20, 3000, 100_000


class Count(NamedTuple):
    """This counts the episodes that the seeds of one split give."""

    seeds: int
    distinct: int
    seen_in_training: int  # How many of the distinct episodes training sees too.
    seen_in_validation: int = 0  # How many other test episodes validation sees.


class _Player:
    def __init__(self, open_probe: Callable[[str], Probe], renews: bool, stack: ExitStack) -> None:
        self._open, self.steps = open_probe, 0
        splits = () if renews else FIRST_SEEDS
        self._probes = {split: stack.enter_context(closing(open_probe(split))) for split in splits}

    def hashes(self, split: str, seed: int) -> Iterator[bytes]:
        """Yield a hash of each play of an episode. A play is made only when it is asked for."""
        compared = 0
        for play, limit in itertools.zip_longest(range(_MOST_PLAYS), _SHORT_PLAYS):
            digest = hashlib.sha256()
            with ExitStack() as stack:
                probe = self._probes.get(split) or stack.enter_context(closing(self._open(split)))
                for step in itertools.islice(probe.play(seed, play), limit):
                    digest.update(step.tobytes())
                    self.steps, compared = self.steps + 1, compared + 1
            yield digest.digest()
            if compared >= _ENOUGH_STEPS:
                return


class _Episode:
    def __init__(self, hashes: Iterator[bytes]) -> None:
        self._unplayed, self._hashes = hashes, [next(hashes)]
        self.start = self._hashes[0]
        self.splits: set[str] = set()  # The splits with a seed that gives this episode.
        self.seeds_compared = Counter[str]()  # By split, the seeds that gave it in whole plays.

    def _hash(self, play: int) -> bytes:
        if play == len(self._hashes):
            self._hashes.append(next(self._unplayed, b""))
        return self._hashes[play]

    def is_settled(self, split: str, other: _Episode) -> bool:
        """Return whether the split's seeds keep giving this episode, and `other` starts alike."""
        last = len(_SHORT_PLAYS) - 1
        is_known = self.seeds_compared[split] >= _ENOUGH_SEEDS
        return is_known and self._hash(last) == other._hash(last)

    def is_like(self, other: _Episode) -> bool:
        return all(self._hash(play) == other._hash(play) for play in range(_MOST_PLAYS))


def count_episodes(
    open_probe: Callable[[str], Probe], seeds: Mapping[str, int], renews: bool = False
) -> dict[str, Count]:
    """Count each split's episodes. With `renews`, each is played on a new copy."""
    by_start: dict[bytes, list[_Episode]] = defaultdict(list)
    with ExitStack() as stack:
        player = _Player(open_probe, renews, stack)
        for split, count in seeds.items():
            for seed in range(FIRST_SEEDS[split], FIRST_SEEDS[split] + count):
                episode = _Episode(player.hashes(split, seed))
                alike = by_start[episode.start]
                of_split = [each for each in alike if split in each.splits]
                is_slow = player.steps > _MOST_STEPS and len(of_split) == 1
                if is_slow and of_split[0].is_settled(split, episode):
                    continue
                if not (known := next(filter(episode.is_like, alike), None)):
                    alike.append(known := episode)
                known.seeds_compared[split] += 1
                known.splits.add(split)
        distinct = [episode for alike in by_start.values() for episode in alike]
        in_split = {split: [each for each in distinct if split in each.splits] for split in seeds}
        is_one_episode = len(in_split["train"]) == 1 < seeds["train"]
        if len(distinct) < sum(seeds.values()) and not is_one_episode:  # They come from a pool.
            more = min(_SEEDS_FOR_EACH_EPISODE * len(distinct), _MOST_SEEDS)
            _find_in_training(player, distinct, range(seeds["train"], seeds["train"] + more))
    counts = {}
    for split, count in seeds.items():
        own = [each.splits for each in in_split[split]]
        chosen_on = own.count({"validation", "test"}) if split == "test" else 0
        seen = sum("train" in each for each in own)
        counts[split] = Count(count, len(own), seen, chosen_on)
    return counts


def _find_in_training(player: _Player, episodes: list[_Episode], seeds: range) -> None:
    """Add `train` to the splits of each episode that one of these training seeds gives."""
    unseen, last_step = [e for e in episodes if "train" not in e.splits], player.steps + _MOST_STEPS
    for seed in seeds:
        if not unseen or player.steps > last_step:
            return
        if found := next(filter(_Episode(player.hashes("train", seed)).is_like, unseen), None):
            found.splits.add("train")
            unseen.remove(found)


def caveat(counts: Mapping[str, Count], is_seedable: bool) -> str:
    """Return what a reader of the test score must know of its episodes, or an empty string."""
    test, sentences = counts["test"], []
    if test.distinct == 1 and (test.seeds > 1 or test.seen_in_training):
        seen = "has seen" if test.seen_in_training else "has not seen"
        sentences += [f"The test split is one episode, which training {seen}."]
    elif test.distinct < test.seeds or test.seen_in_training:
        share = f"at least {test.seen_in_training:,}"
        share = "all" if test.seen_in_training == test.distinct else share
        seen = f", and training has seen {share} of them"
        seen = seen if test.seen_in_training else ""
        sentences += [f"The test split's seeds give {test.distinct:,} distinct episodes{seen}."]
    if test.seen_in_validation:
        which = "it" if test.distinct == 1 else f"{test.seen_in_validation:,} of the test episodes"
        sentences += [f"Validation, which chooses the policies, has {which} too."]
    if test.seen_in_training or test.seen_in_validation:
        sentences += ["So the test score may not hold on new episodes."]
    if not is_seedable:
        sentences += ["The environment can't be seeded, so these results won't repeat."]
    return " ".join(sentences)
