"""Reading files of meter readings into each building's load and PV, in kW."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from rlyard.readers.meters import vocabulary
from rlyard.readers.meters.balance import Meter, balance
from rlyard.readers.meters.channels import Channel, listing_in_errors, quoted
from rlyard.readers.meters.config import ReadingConfig
from rlyard.readers.meters.powers import Powers
from rlyard.readers.meters.roles import CONSUMING, Assignment, Use, assign
from rlyard.readers.meters.series import TimeSeries
from rlyard.readers.meters.several_files import open_sources
from rlyard.readers.meters.several_files.names import without_flows
from rlyard.readers.meters.several_files.phases import flow_of
from rlyard.readers.meters.several_files.pieces import grouped
from rlyard.readers.meters.shapes import follows_the_sun, is_same, side_by_side, take_turns
from rlyard.readers.meters.vocabulary import BATTERY, OTHER
from rlyard.readers.tables import plain_name
from rlyard.system.durations import HOUR
from rlyard.system.errors import UserError


@dataclass
class Readings:
    """The buildings that have been read, with notes on how they were read."""

    names: dict[str, str] = field(default_factory=dict)  # Buildings' names, by their plain names.
    # By (plain name, load or pv), on steps that the task takes. A grid meter's are its import
    # and its export.
    energy: dict[tuple[str, str], TimeSeries] = field(default_factory=dict)
    # Keys of `energy` whose column was named in params.
    named: set[tuple[str, str]] = field(default_factory=set)
    notes: list[str] = field(default_factory=list)  # What was assumed, filled in or left out.
    only_utc: Path | None = None  # A file whose times are in UTC, with no local time zone known.
    meters: dict[str, Meter] = field(default_factory=dict)  # By plain name.


def read_exports(files: Iterable[Path], config: ReadingConfig) -> Readings:
    """Read files, each with one building, several, or some flows, days or phases of one."""
    read, groups = Readings(), defaultdict(list)
    sources, config = open_sources(list(files), config, read.notes)
    for channel in (each for source in sources for each in source.channels):
        groups[channel.path, channel.owner].append(channel)
    channels = [channel for own in groups.values() for channel in own]
    powers, assignments = Powers(channels, config), []
    for source in sources:
        with listing_in_errors(channel.name for channel in source.channels):
            assignment = assign(source.channels, config, powers, source.pieces[0].channels)
        assignments.append(assignment)
        assignment.uses = [
            replace(use, building=source.name) if use.building == source.path.stem else use
            for use in assignment.uses
        ]
    with listing_in_errors(channel.name for channel in channels):
        _check_names_were_found([use for each in assignments for use in each.uses], config)
    left = defaultdict(list)
    for assignment in assignments:
        for use in assignment.uses:
            left[use.channels[0]] = assignment.left
    for plain, uses in _by_building(assignments, read.notes).items():
        by_role = defaultdict(list)
        for use in uses:
            by_role[use.role].append(use)
        flows = {role: flow_of(role, own, powers, config) for role, own in by_role.items()}
        others = list(dict.fromkeys(each for use in uses for each in left[use.channels[0]]))
        beside = (groups[use.channels[0].path, use.channels[0].owner] for use in uses)
        with listing_in_errors(channel.name for own in beside for channel in own):
            # First, since a register that is not understood leaves gaps in its flow.
            unknown = [
                c for c in others if c.is_register and not (c.role or c.times.is_log_of_changes)
            ]
            if not _picks_columns(uses):
                _refuse_unused([c for c in unknown if not powers.is_idle(c)], config)
            meter = balance(uses[0].building, flows, others, config, read.notes)
            _check_unused(others, meter, uses, powers, config)
            _add(read, plain, uses, meter, config)
    used = {part.channel for meter in read.meters.values() for part in meter.parts}
    for path in dict.fromkeys(channel.path for channel in channels):
        if unread := [c.name for c in channels if c.path == path and c not in used]:
            read.notes.append(f"{path}: not read: {quoted(unread)}.")
    read.notes = list(dict.fromkeys(read.notes))
    return read


def _add(
    read: Readings, plain: str, uses: Sequence[Use], meter: Meter, config: ReadingConfig
) -> None:
    read.names[plain], read.meters[plain] = uses[0].building, meter
    read.energy[plain, "load"] = meter.for_task(meter.load, config)
    read.energy[plain, "pv"] = meter.for_task(meter.pv, config)
    read.named |= {(plain, use.role) for use in uses if use.key}
    for part in meter.parts:
        if part.only_utc and not config.zone:
            read.only_utc = part.channel.path


def _by_building(assignments: Sequence[Assignment], notes: list[str]) -> dict[str, list[Use]]:
    """Return the uses of channels, grouped by their building's plain name.

    A file with only PV or an export belongs to the only building, or to the one of its name.
    """
    buildings = defaultdict(list)
    for use in (use for assignment in assignments for use in assignment.uses):
        buildings[plain_name(use.building)].append(use)
    whole = [plain for plain, own in buildings.items() if any(use.role in CONSUMING for use in own)]
    namesakes = {without_flows(own[0]): own for own in grouped(whole, without_flows)}
    for plain in [plain for plain in buildings if plain not in whole]:
        homes = namesakes.get(without_flows(plain), whole)
        if len(homes) != 1:
            continue
        name = buildings[homes[0]][0].building
        for use in buildings.pop(plain):
            buildings[homes[0]].append(replace(use, building=name))
            notes.append(f"{use.channels[0].source} is taken to belong to {name}.")
    return buildings


def _check_names_were_found(uses: Sequence[Use], config: ReadingConfig) -> None:
    if not uses:
        raise UserError(f"{config.key}.ignore leaves nothing to read.")
    found, buildings = {(use.key, use.name) for use in uses}, {plain_name(u.building) for u in uses}
    entries = {
        f"{config.key}.buildings.{name}": each
        for name, each in config.buildings.items()
        if plain_name(name) in buildings
    }
    for key, entry in (entries | {config.key: config}).items():
        for role, names in entry.named().items():
            if missing := [name for name in names if (f"{key}.{role}", name) not in found]:
                raise UserError(f"{key}.{role}: there is no column '{missing[0]}'.")


def _check_unused(
    others: Sequence[Channel],
    meter: Meter,
    uses: Sequence[Use],
    powers: Powers,
    config: ReadingConfig,
) -> None:
    """Refuse to leave out what may be energy, unless params say so."""
    is_picked = _picks_columns(uses)
    has_sun = bool(meter.pv.values.any())
    unused = []
    for channel in (each for each in others if each.role not in (OTHER, BATTERY)):
        is_energy = channel.role or channel.unit or channel.is_register
        is_energy = is_energy or vocabulary.names_energy(channel.label)
        if not (shape := powers.shape_of(channel)):
            unused += [channel] if is_energy and not is_picked else []
        elif np.nan_to_num(shape.series.values).any() and not _repeats(shape.series, meter):
            is_sun = not has_sun and follows_the_sun(shape.series)
            is_rate = any(
                take_turns([shape.series, part.series])
                and (is_energy or len(np.unique(shape.series.values)) > 10)
                and follows_the_sun(shape.series) == follows_the_sun(part.series)
                for part in meter.parts
            )
            unused += [channel] if is_sun or is_rate or (is_energy and not is_picked) else []
    _refuse_unused(unused, config)


def _picks_columns(uses: Sequence[Use]) -> bool:
    """Return whether params name each building's columns.

    Unused columns are then refused only where they look like a slip.
    """
    return any(".buildings." in (use.key or "") for use in uses)


def _refuse_unused(unused: Sequence[Channel], config: ReadingConfig) -> None:
    if unused and "*" not in config.ignore:
        kind = "register" if unused[0].is_register else "column"
        names, key = quoted(channel.name for channel in unused), config.key
        raise UserError(
            f"{unused[0].path}: the {kind}{'s' if len(unused) > 1 else ''} {names} may hold "
            f"energy that would be lost. Name each in {key}.load, .pv, .import, .export or .net, "
            f"as a list with any header that it adds to. Or set {key}.ignore to [{names}]."
        )


def _repeats(series: TimeSeries, meter: Meter) -> bool:
    """Return whether a series only repeats a flow that was read, as its hourly sums would."""
    known = [meter.load, meter.pv, *(part.series for part in meter.parts)]
    own, *others = side_by_side([series, *known], HOUR)
    return any(is_same(own, other) for other in (*others, others[0] - others[1]))
