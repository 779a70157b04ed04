"""Reading several files as meters: a file for each day, month or phase joins into one.

`opening` reads the files, `groups` finds those of one meter, `rows` joins their readings, and
`phases` puts a home's phases side by side. Roles and shapes are judged only after that.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from rlyard.readers.meters.config import Headers, ReadingConfig
from rlyard.readers.meters.several_files.groups import meters_among
from rlyard.readers.meters.several_files.opening import open_pieces
from rlyard.readers.meters.several_files.phases import with_phases_joined
from rlyard.readers.meters.several_files.pieces import Piece, grouped
from rlyard.readers.meters.several_files.sources import Source, source_of
from rlyard.readers.tables import plain_name

Entry = TypeVar("Entry", bound=Headers)


def open_sources(
    files: Sequence[Path], config: ReadingConfig, notes: list[str]
) -> tuple[list[Source], ReadingConfig]:
    """Return the sources, and the settings with each file's name replaced by its source's."""
    pieces = open_pieces(files, config, notes)
    _apply_params(pieces, config)
    sources = [source_of(group, config, notes) for group in meters_among(pieces, config)]
    sources = with_phases_joined(sources, config, notes)
    _name_by_folders(sources)
    buildings = set(map(plain_name, config.buildings))
    for source in sources:
        building, role = source.listed or ("", "")
        if building and len(source.pieces) > 1 and not (role and _has_one_series(source)):
            source.name = building
        if plain_name(source.name) in buildings and source.name != source.path.stem:
            source.channels = [replace(each, owner=source.name) for each in source.channels]
    entries = {name: _for_sources(each, sources) for name, each in config.buildings.items()}
    return sources, _for_sources(config, sources).model_copy(update={"buildings": entries})


def _refers_to(name: str, path: Path) -> bool:
    """Return whether a name in params is this file's, or is a glob that fits it."""
    is_glob = "*" in name and bool(Path(name).suffix)
    return name in (path.name, str(path)) or (is_glob and path.match(name))


def _apply_params(pieces: Sequence[Piece], config: ReadingConfig) -> None:
    """Record on each piece the building and role for which params name its file.

    If such a file has one building, the name in params replaces the one in its rows.
    """
    buildings = {plain_name(name): name for name in config.buildings}
    named = [
        (name, (building, role))
        for building, entry in (*config.buildings.items(), ("", config))
        for role, names in entry.named().items()
        for name in names
    ]
    exact = dict(reversed(named))
    globs = [(name, listed) for name, listed in named if "*" in name]
    for own in grouped(pieces, lambda piece: piece.path):
        path, stem = own[0].path, plain_name(own[0].path.stem)
        listed = exact.get(path.name) or exact.get(str(path))
        listed = listed or next((each for name, each in globs if _refers_to(name, path)), None)
        has_one_owner = len({plain_name(piece.owner) for piece in own}) == 1
        if has_one_owner and plain_name(own[0].owner) not in buildings:
            goes_by_name = stem in buildings or plain_name(own[0].name.stem) in buildings
            for piece in own if goes_by_name or (listed and listed[0]) else ():
                piece.owner = ""
                piece.channels = [replace(each, owner="") for each in piece.channels]
        for piece in own:
            piece.listed = listed or ((buildings[stem], "") if stem in buildings else None)


def _name_by_folders(sources: Sequence[Source]) -> None:
    """Name sources after their folders, where their files' names are the same or say nothing."""
    # A building keeps the name that its rows give it, or by which params know its file.
    unowned = [s for s in sources if not s.pieces[0].owner and (not s.listed or s.listed[1])]
    counts = Counter((s.pieces[0].name.folder, s.pieces[0].side_flows) for s in unowned)
    for alike in grouped(unowned, lambda s: (plain_name(s.name), s.pieces[0].side_flows)):
        for source in alike:
            name = source.pieces[0].name
            if name.folder and (len(alike) > 1 or not name.stem):
                is_alone = counts[name.folder, source.pieces[0].side_flows] == 1
                source.name = name.folder if is_alone else f"{name.folder} {source.name}"
    # Two meters whose names differ only in a date, or a copy's number, are still two buildings.
    joined = [source for source in unowned if len(source.pieces) > 1]
    for alike in grouped(joined, lambda s: (plain_name(s.name), s.pieces[0].side_flows)):
        for source in alike if len(alike) > 1 else ():
            source.name = source.pieces[0].path.stem


def _has_one_series(source: Source) -> bool:
    return all(len(piece.energies) == 1 for piece in source.pieces)


def _for_sources(entry: Entry, sources: Sequence[Source]) -> Entry:
    """Return the entry with the names of joined files replaced by what they now mean."""
    changes = {}
    for role, names in entry.named().items():
        meant: list[str] = []
        for name in names:
            found = [s for s in sources if any(_refers_to(name, piece.path) for piece in s.pieces)]
            for source in found:
                if len(source.pieces) == 1:
                    meant.append(str(source.path) if "*" in name else name)
                elif _has_one_series(source) and source.channels[0].joined:  # Its phases.
                    meant.append(source.pieces[0].energies[0].name)
                elif _has_one_series(source) or isinstance(entry, ReadingConfig):
                    meant.append(str(source.path))
            meant += [] if found else [name]
        if meant != list(names):
            changes["import_" if role == "import" else role] = tuple(dict.fromkeys(meant))
    return entry.model_copy(update=changes)
