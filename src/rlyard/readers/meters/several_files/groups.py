"""Which pieces are periods of one meter, going by their names, their times and their readings."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rlyard.readers.meters.channels import Channel
from rlyard.readers.meters.config import ReadingConfig
from rlyard.readers.meters.headers import ENERGY_UNITS
from rlyard.readers.meters.several_files.names import gives_a_date, without_period, words_of
from rlyard.readers.meters.several_files.pieces import Piece, counterparts, grouped, in_order
from rlyard.readers.meters.timeline import FEWEST_ROWS
from rlyard.readers.tables import plain_name
from rlyard.system.durations import DAY, HOUR, as_text
from rlyard.system.errors import UserError

Group = list[Piece]
_FEWEST_EQUAL = 12  # Equal readings, other than 0, that show two files to be of one meter.
_FEWEST_NUMBERED_PAIRS = 4  # Five files such as `meter 1`, end to end, are not five homes.


@dataclass(frozen=True)
class Neighbours:
    """A piece, and the earlier piece whose readings end latest."""

    earlier: Piece
    later: Piece

    @property
    def overlap(self) -> float:
        """Return the seconds that both pieces cover. A gap between them is negative."""
        end = min(piece.span[1] + piece.step for piece in (self.earlier, self.later))
        return end - self.later.span[0]

    @property
    def is_side_by_side(self) -> bool:
        """Return whether over half of the shorter piece lies within the other."""
        return 2 * self.overlap > min(self.earlier.length, self.later.length)

    @property
    def has_two_meters(self) -> bool:
        """Return whether the pieces are of two meters, since they read differently for a period.

        A file with a date in its name may instead correct a part of a longer one.
        """
        pieces = self.earlier, self.later
        is_part = 2 * self.overlap <= max(each.length for each in pieces)
        may_correct = is_part and all(gives_a_date(each.path.stem) for each in pieces)
        return self.is_side_by_side and not may_correct and self.differs

    @property
    def extends_name(self) -> bool:
        """Return whether one name adds words to the other: `home edited`, but not `home 2`."""
        short, long = sorted((self.earlier.name, self.later.name), key=lambda n: len(n.words))
        is_numbered = long.names_a_building and not short.names_a_building
        return set(short.words) < set(long.words) and not is_numbered

    @cached_property
    def tally(self) -> tuple[int, int]:
        """Return how many shared readings, other than 0, are equal, and how many differ."""
        if self.overlap <= 0:
            return 0, 0
        pairs = counterparts(self.later.energies or self.later.channels, self.earlier.channels)
        equal, differing = 0, 0 if pairs else FEWEST_ROWS
        for pair in pairs.items():
            with suppress(UserError):
                one, other = _shared_readings(*pair, by_hour=self.earlier.step != self.later.step)
                is_equal = np.isclose(one, other, rtol=0.01, atol=0)[(one != 0) | (other != 0)]
                equal, differing = equal + is_equal.sum(), differing + (~is_equal).sum()
        return equal, differing

    @property
    def differs(self) -> bool:
        equal, differing = self.tally
        return differing > max(equal, 2)

    @property
    def agrees(self) -> bool:
        equal, differing = self.tally
        return equal >= max(_FEWEST_EQUAL, 10 * differing)


def _shared_readings(one: Channel, other: Channel, by_hour: bool) -> list[np.ndarray]:
    """Return both channels' readings at the times that they share, or their hours' amounts."""
    are_anchored = all(each.times.times.offsets is not None for each in (one, other))
    times, values = [], []
    for channel in (one, other):
        size, is_power = ENERGY_UNITS[channel.unit or one.unit or other.unit or "kwh"]
        offsets = channel.times.times.offsets
        instants = channel.times.clock - (offsets if are_anchored and offsets is not None else 0)
        is_known = ~np.isnan(channel.values)
        instants, known = instants[is_known], channel.values[is_known] * size
        found, first, index = np.unique(
            (instants - (channel.times.stamps == "end")) // HOUR if by_hour else instants,
            return_index=True,
            return_inverse=True,
        )
        if len(known) > 2 and (np.diff(known[first]) >= 0).all():  # A running total.
            readings = np.diff(known[first], prepend=known[first[0]])
        elif by_hour:
            readings = np.bincount(index, known) / (np.bincount(index) if is_power else 1)
        else:
            readings = known[first]
        times.append(found)
        values.append(readings)
    _, *rows = np.intersect1d(times[0], times[1], return_indices=True)
    return [own[each] for own, each in zip(values, rows, strict=True)]


def neighbours_in(pieces: Sequence[Piece]) -> Iterator[Neighbours]:
    furthest, *others = in_order(pieces)
    for piece in others:
        yield Neighbours(furthest, piece)
        furthest = max(furthest, piece, key=lambda each: each.span[1])


def meters_among(pieces: Sequence[Piece], config: ReadingConfig) -> list[Group]:
    """Group the pieces of each meter. The less alike their names, the more their rows must show."""
    for family in grouped(pieces, lambda piece: piece.name.words):
        owners = {piece.owner for piece in family} - {""}
        for piece in family if len(owners) == 1 else ():
            if len(piece.channels[0].table.rows) < FEWEST_ROWS:  # Too short to show its owner.
                piece.owner = min(owners)
    groups = [
        group
        for alike in _alike([[piece] for piece in pieces], lambda piece: piece.name.words)
        for group in _with_one_name(alike, config)
    ]
    rules: tuple[tuple[Callable[[Piece], Hashable], Callable[[list[Neighbours]], bool]], ...] = (
        (lambda piece: piece.name.without_counters(most=1), _follow_each_other),
        (lambda piece: piece.name.without_counters(), _follow_each_other),
        (lambda piece: bool(piece.owner) or piece, _follow_each_other),
        (lambda piece: piece.listed or piece, _follow_each_other),
        (lambda piece: words_of(piece.name.stem), _are_copies),
        (lambda piece: None, _fit_together),
    )
    for key, are_one in rules:
        merged = []
        for alike in _alike(groups, key):
            own = [piece for group in alike for piece in group]
            place = {piece: index for index, group in enumerate(alike) for piece in group}
            between = [
                each for each in neighbours_in(own) if place[each.earlier] != place[each.later]
            ]
            merged += [own] if between and are_one(between) else alike
        groups = merged
    position = {piece: index for index, piece in enumerate(pieces)}
    return sorted(map(in_order, groups), key=lambda group: min(map(position.__getitem__, group)))


def _alike(groups: Sequence[Group], key: Callable[[Piece], Hashable]) -> Iterator[list[Group]]:
    """Yield the groups that share a key, and that nothing else tells apart."""

    def whole_key(group: Group) -> Hashable:
        piece = group[0]
        owner = piece.owner
        if owner.startswith(f"{piece.path.stem} "):  # Green Button's start with the file's name.
            owner = without_period(owner)
        return key(piece), plain_name(owner), piece.phase, piece.side_flows

    def listed(group: Group) -> tuple[str, str] | None:
        return next((piece.listed for piece in group if piece.listed), None)

    for alike in grouped(groups, whole_key):
        are_told_apart = len(set(map(listed, alike)) - {None}) > 1
        yield from grouped(alike, listed) if are_told_apart else [alike]


def _with_one_name(alike: list[Group], config: ReadingConfig) -> list[Group]:
    """Join files such as `export (1)` and `export (2)`, unless their readings differ."""
    pieces = [piece for group in alike for piece in group]
    rivals = [pair for pair in neighbours_in(pieces) if pair.has_two_meters]
    if rivals and max(each.span[0] for each in pieces) < min(each.span[1] for each in pieces):
        return alike
    if 2 * len(rivals) >= len(pieces):
        pair = rivals[0]
        raise UserError(
            f"{pair.earlier.path} and {pair.later.path} both cover "
            f"{as_text(int(pair.later.span[0]))} with different readings, so the files are of "
            "several meters. Put each meter's files in a folder of its own, or list them, as in "
            f"{config.key}.buildings: {{flat 1: {{load: [FILE, FILE]}}, flat 2: ...}}."
        )
    return [pieces]


def _follow_each_other(between: list[Neighbours]) -> bool:
    """Return whether the files cover different periods, with no long overlap that disagrees."""
    are_rivals = (e.differs and (e.is_side_by_side or e.overlap >= 2 * DAY) for e in between)
    have_one_period = all(each.earlier.span == each.later.span for each in between)
    return not have_one_period and not any(are_rivals)


def _name_buildings(between: list[Neighbours]) -> bool:
    return any(
        each.earlier.name.names_a_building
        and each.later.name.names_a_building
        and not each.extends_name
        for each in between
    )


def _are_copies(between: list[Neighbours]) -> bool:
    """Return whether files of one name, in several folders, hold the same readings.

    Files with only PV or an export don't count, since neighbours may share one PV profile.
    """
    are_apart = (
        each.earlier.name.folder != each.later.name.folder
        and each.agrees
        and not each.later.side_flows
        for each in between
    )
    return not _name_buildings(between) and all(are_apart)


def _fit_together(between: list[Neighbours]) -> bool:
    """Return whether the rows show files with different names to be one meter's.

    That is so if they overlap with the same readings, or if several start where another ends. One
    such meeting is enough where one name only adds words to the other.
    """
    for pair in between:
        (first, end), (next_first, next_end) = pair.earlier.span, pair.later.span
        continues = pair.agrees and (pair.extends_name or (first < next_first and end < next_end))
        if pair.differs or (pair.is_side_by_side and not continues):
            return False
    tight = [each for each in between if each.agrees or 0 <= each.overlap <= each.later.step]
    if _name_buildings(between):
        return len(tight) == len(between) >= _FEWEST_NUMBERED_PAIRS
    is_shown = sum(each.agrees or each.extends_name for each in tight) == len(between)
    return is_shown or (len(tight) >= 2 and 2 * len(tight) > len(between))
