"""A source: the channels that are read together, as if they were the columns of one file."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from rlyard.readers.meters.channels import Channel, quoted, with_distinct_names
from rlyard.readers.meters.config import ReadingConfig
from rlyard.readers.meters.layouts import FEWEST_ROWS
from rlyard.readers.meters.several_files.names import without_period
from rlyard.readers.meters.several_files.pieces import Piece, counterparts
from rlyard.readers.meters.several_files.rows import join
from rlyard.system.errors import UserError


@dataclass(eq=False)
class Source:
    pieces: list[Piece]
    channels: list[Channel]
    name: str  # Its building's name, unless its headers or params name others.

    @property
    def path(self) -> Path:
        return self.channels[0].path

    @property
    def listed(self) -> tuple[str, str] | None:
        """Return the building and the role for which params name any of the source's files."""
        return next((piece.listed for piece in self.pieces if piece.listed), None)


def path_for(pieces: Sequence[Piece]) -> Path:
    """Return what messages call these files: `meter/2024-01.csv to 2024-12.csv`."""
    first, last = pieces[0].path, pieces[-1].path
    return Path(f"{first} to {last.name if last.parent == first.parent else last}")


def shared_name(pieces: Sequence[Piece]) -> str:
    """Return the name that most of the files have, apart from their periods, or their folder's."""
    stem, count = Counter(piece.name.stem for piece in pieces).most_common(1)[0]
    if stem and 2 * count > len(pieces):
        return stem
    first = pieces[0]
    if shared := [w for w in first.name.words if all(w in each.name.words for each in pieces)]:
        return first.name.folder if not stem else " ".join(shared)
    folders = (without_period(each) for each in reversed(first.path.absolute().parent.parts[1:]))
    return next((each for each in folders if each and not each.isdigit()), "meter")


def source_of(pieces: list[Piece], config: ReadingConfig, notes: list[str]) -> Source:
    """Join one meter's pieces, which are in the order of their periods."""
    first = pieces[0]
    if len(pieces) == 1:
        count = max(len((each.table.whole or each.table).rows) for each in first.channels)
        if count < FEWEST_ROWS:
            raise UserError(f"{first.path} has only {count} rows of readings.")
        return Source(pieces, first.channels, first.owner or first.path.stem)
    path, owner = path_for(pieces), first.owner
    if owner.startswith(f"{first.path.stem} "):
        owner = without_period(owner)
    joined = [join(own, path, config) for own in _series_of(pieces)]
    if not config.ignore:  # Said at once, since a flow that can't be read misleads what follows.
        for channel in joined:
            if channel.fault and channel.role in ("load", "import", "export", "net"):
                raise channel.fault
    name = owner or shared_name(pieces)
    note = f"{name}: joined {len(pieces):,} files, {path}."
    if repeated := max(each.repeated for each in joined):
        note += f" {repeated:,} rows that overlap count once."
    if config.doubles != "refuse" and (overruled := max(each.overruled for each in joined)):
        note += f" {overruled:,} of them differ, and the {config.doubles} file's are used."
    notes.append(note)
    return Source(pieces, with_distinct_names([replace(e, owner=owner) for e in joined]), name)


def _series_of(pieces: Sequence[Piece]) -> list[list[Channel]]:
    """Return each series' channels, in the order of the pieces."""
    widest = max(pieces, key=lambda piece: len(piece.energies))
    series: dict[Channel, list[Channel]] = {channel: [] for channel in widest.channels}
    for piece in pieces:
        known = counterparts(piece.channels, list(series))
        if piece.energies and not known.keys() & set(piece.energies):
            raise UserError(
                f"{piece.path} has {quoted(each.name for each in piece.energies)}, but "
                f"{widest.path} has {quoted(each.name for each in widest.energies)}. If they are "
                "the same series of one meter, give them the same headers."
            )
        for channel in piece.channels:
            series.setdefault(known.get(channel, channel), []).append(channel)
    return [own for own in series.values() if own]
