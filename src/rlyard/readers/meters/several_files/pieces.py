"""A piece: what one file holds of one building. Also, which columns of two pieces are the same."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import TypeVar

import numpy as np

from rlyard.readers.meters import vocabulary
from rlyard.readers.meters.channels import Channel
from rlyard.readers.meters.config import ROLES
from rlyard.readers.meters.headers import ENERGY_UNITS, with_signs, words
from rlyard.readers.meters.powers import span_of
from rlyard.readers.meters.several_files.names import FileName, name_of, phase_in
from rlyard.readers.meters.timeline import commonest
from rlyard.readers.tables import natural_order, plain_name
from rlyard.system.durations import DAY, HOUR

T = TypeVar("T")


@dataclass(eq=False)
class Piece:
    path: Path
    root: Path  # The folder that holds all files.
    channels: list[Channel]
    owner: str  # The building that its rows name.
    listed: tuple[str, str] | None = None  # The building and the role for which params name it.

    @cached_property
    def span(self) -> tuple[float, float]:
        """Return the first and the last time, on the file's clock."""
        return span_of(self.channels)

    @cached_property
    def step(self) -> int:
        return step_of(self.channels[0].times.clock)

    @property
    def length(self) -> float:
        return self.span[1] + self.step - self.span[0]

    @cached_property
    def name(self) -> FileName:
        first, last = self.span
        middle = np.datetime64(int(first + last) // 2, "s").item()
        own_number = middle.day if last - first < 1.5 * DAY else middle.month
        return name_of(self.path, self.root, own_number if last - first < 35 * DAY else None)

    @cached_property
    def energies(self) -> list[Channel]:
        """Return the channels that may be one of the building's flows."""
        return [
            each
            for each in self.channels
            if each.role in ROLES or (not each.role and vocabulary.is_bare(each.label))
        ]

    @cached_property
    def phase(self) -> str:
        """Return L1, L2 or L3 if the file's name, or else each of its headers, gives that phase."""
        labels = (re.sub(r"\(([ABC])\)", r" phase \1 ", each.label) for each in self.energies)
        phases = set(map(phase_in, labels))
        return self.name.phase or (phases.pop() if len(phases) == 1 else "")

    @cached_property
    def side_flows(self) -> frozenset[str | None]:
        """Return the roles of a file that has only PV or an export, and none for any other file."""
        roles = frozenset(each.role for each in self.energies)
        return roles if roles <= {"pv", "export"} else frozenset()


def step_of(clock: np.ndarray) -> int:
    """Return the commonest distance between times, in seconds, or an hour for a single time."""
    return 60 * commonest(np.diff(np.unique(np.round(clock / 60)))) or HOUR


def in_order(pieces: Iterable[Piece]) -> list[Piece]:
    return sorted(pieces, key=lambda piece: (piece.span, natural_order(piece.path.stem)))


def grouped(items: Iterable[T], key: Callable[[T], Hashable]) -> list[list[T]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return list(groups.values())


@lru_cache(maxsize=4096)
def _spellings(name: str) -> tuple[str, tuple[str, ...], str]:
    """Return a header as it is compared: whole, without its unit, and as the building in it."""
    plain = with_signs(name)
    without_unit = tuple(word for word in words(plain) if word not in ENERGY_UNITS)
    return plain, without_unit, plain_name(vocabulary.building_in(name))


def counterparts(channels: Sequence[Channel], known: Sequence[Channel]) -> dict[Channel, Channel]:
    """Return, for each channel, the known one that is the same series, if there is one."""
    keys: tuple[Callable[[Channel], Hashable], ...] = (
        lambda each: _spellings(each.name)[0],
        lambda each: (_spellings(each.name)[1], each.role),
        lambda each: (_spellings(each.name)[2], each.role) if each.role in ROLES else each,
    )
    found: dict[Channel, Channel] = {}
    free = dict.fromkeys(known)
    for key in keys:
        candidates = {key(own[0]): own[0] for own in grouped(free, key) if len(own) == 1}
        for own in grouped((each for each in channels if each not in found), key):
            if len(own) == 1 and (other := candidates.get(key(own[0]))):
                found[own[0]] = other
                del free[other]
    # A lone `Value` is the series that the other files name.
    left = [each for each in channels if each not in found and each.role != vocabulary.OTHER]
    unmatched = [each for each in free if each.role != vocabulary.OTHER]
    if len(left) == len(unmatched) == 1:
        pair = left[0], unmatched[0]
        is_bare = any(not each.role and vocabulary.is_bare(each.label) for each in pair)
        if is_bare and not any(vocabulary.is_part(each.label) for each in pair):
            found[left[0]] = unmatched[0]
    return found
