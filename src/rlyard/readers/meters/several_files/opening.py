"""Opening several files, so that each settles what another leaves open, such as 01/02/2024."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import get_args

import numpy as np

from rlyard.readers.meters.channels import Channel
from rlyard.readers.meters.config import DateOrder, ReadingConfig
from rlyard.readers.meters.layouts import TooFewRowsError, open_channels
from rlyard.readers.meters.powers import span_of
from rlyard.readers.meters.several_files.names import name_of, names_day
from rlyard.readers.meters.several_files.pieces import Piece, grouped
from rlyard.readers.timestamps import DateOrderError
from rlyard.system.durations import DAY
from rlyard.system.errors import UserError

_MOST_PROBES = 12  # Files that are opened again, to see which orders their dates allow.
ByOrder = dict[str, list[Channel]]  # A file's channels, under each order of dates that fits.


def open_pieces(files: Sequence[Path], config: ReadingConfig, notes: list[str]) -> list[Piece]:
    root = Path(os.path.commonpath([file.absolute().parent for file in files]))
    opened: dict[Path, list[Channel]] = {}
    for family in grouped(files, lambda file: name_of(file, root).without_counters()):
        opened |= _open_family(family, config, notes)
    return [
        Piece(file, root, own, own[0].owner)
        for file in files
        for own in grouped(opened.get(file, ()), lambda channel: channel.owner)
    ]


def _open_family(
    files: Sequence[Path], config: ReadingConfig, notes: list[str]
) -> dict[Path, list[Channel]]:
    """Open files whose names are alike, leaving out empty ones unless all are empty."""
    opened, doubts, empty = {}, dict[Path, UserError](), dict[Path, UserError]()
    for file in files:
        try:
            opened[file] = open_channels(file, config, fewest=1)
        except DateOrderError as error:
            doubts[file] = error
        except TooFewRowsError as error:
            empty[file] = error
    if len(empty) == len(files):
        raise empty[files[0]]
    if empty:
        more = f", nor have {len(empty) - 1} more files" if len(empty) > 1 else ""
        notes.append(f"{next(iter(empty))} has no readings{more}.")
    if doubts:
        settled = _settle_dates({file: _by_order(file, config) for file in doubts}, opened, config)
        if unsettled := [file for file in doubts if file not in settled]:
            raise doubts[unsettled[0]]
        opened |= settled
    return opened


def _by_order(
    file: Path, config: ReadingConfig, orders: Iterable[str] = get_args(DateOrder)
) -> ByOrder:
    found = {}
    for order in orders:
        with suppress(UserError):
            own = config.model_copy(update={"date_order": order})
            found[order] = open_channels(file, own, fewest=1)
    return found


def _days(channels: Sequence[Channel]) -> range:
    first, last = span_of(channels)
    return range(int(first // DAY), int(max(first, last - 1) // DAY) + 1)


def _settle_dates(
    doubtful: dict[Path, ByOrder], certain: dict[Path, list[Channel]], config: ReadingConfig
) -> dict[Path, list[Channel]]:
    """Choose the order of day and month for each doubtful file, and return its channels.

    The file's name decides first, then the other files' order, and then the days that they lack.
    """
    settled = {}
    for file, readings in doubtful.items():
        named = [
            own
            for own in readings.values()
            if names_day(file, np.datetime64(_days(own)[0], "D").item())
        ]
        if len({_days(own) for own in named}) == 1:
            settled[file] = named[0]
    left = {file: readings for file, readings in doubtful.items() if file not in settled}
    if not left:
        return settled
    known = Counter(day for own in (certain | settled).values() for day in _days(own))
    orders = set.intersection(*(set(readings) for readings in left.values()))
    probes = list(certain)[:: len(certain) // _MOST_PROBES + 1]
    spelt = orders.intersection(*(_by_order(file, config, orders) for file in probes))
    order = spelt.pop() if len(spelt) == 1 else _closest_fit(spelt or orders, left, known)
    if not order:
        return settled
    taken = known + Counter(day for readings in left.values() for day in _days(readings[order]))
    for file, readings in left.items():
        settled[file] = readings[order]
        # A file that was saved in another order lies far from all others, and leaves a hole.
        if not _has_neighbour(_days(readings[order]), taken):
            for own in readings.values():
                if _has_neighbour(_days(own), taken) and not any(map(taken.get, _days(own))):
                    settled[file] = own
    return settled


def _has_neighbour(days: range, taken: Counter[int]) -> bool:
    return bool(taken[days[0] - 1] or taken[days[-1] + 1])


def _closest_fit(orders: set[str], left: dict[Path, ByOrder], known: Counter[int]) -> str | None:
    """Return the one order that leaves the fewest days missing or doubled, if most days follow."""
    faults = {}
    for order in orders:
        days = known + Counter(day for readings in left.values() for day in _days(readings[order]))
        missing = max(days) - min(days) + 1 - len(days)
        if missing < len(days):
            faults[order] = missing + days.total() - len(days)
    best = [order for order in faults if faults[order] == min(faults.values())]
    return best[0] if len(best) == 1 else None
