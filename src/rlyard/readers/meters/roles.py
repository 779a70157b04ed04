"""Which building's load, PV, import, export or net each channel of a file is."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

import numpy as np

from rlyard.readers.cells import parse_numbers
from rlyard.readers.meters import vocabulary
from rlyard.readers.meters.channels import Channel, channels_named, quoted
from rlyard.readers.meters.config import ROLES, ReadingConfig
from rlyard.readers.meters.empty_columns import EmptyColumn, empty_columns
from rlyard.readers.meters.powers import Powers
from rlyard.readers.meters.shapes import take_turns
from rlyard.readers.meters.vocabulary import BATTERY
from rlyard.readers.tables import plain_name
from rlyard.system.errors import UserError

CONSUMING = ("load", "import", "net")
_MOST_CODES = 12


@dataclass(frozen=True)
class Use:
    """The channels that may give one part of a building's flow."""

    building: str
    role: str
    channels: tuple[Channel, ...]
    key: str | None = None  # The parameter that named the channels, if one did.
    name: str = ""  # The name that this parameter gave.
    empty: tuple[EmptyColumn, ...] = ()  # The columns of its file that hold no reading at all.


@dataclass
class Assignment:
    """The uses of one file's channels, or of one building's where the file's rows name several."""

    uses: list[Use] = field(default_factory=list)
    left: list[Channel] = field(default_factory=list)  # The channels that have no use.


def assign(
    channels: Sequence[Channel],
    config: ReadingConfig,
    powers: Powers,
    first_file: Sequence[Channel] = (),
) -> Assignment:
    """Return each channel's use. Where files were joined, `first_file` is the first one's own."""
    default = channels[0].owner or channels[0].path.stem
    empty = empty_columns(channels, first_file or channels, config)
    named = list(_named(channels, default, config))
    taken = {channel for use in named for channel in use.channels}
    free = [channel for channel in channels if channel not in taken]
    ignored = {each for name in config.ignore if name != "*" for each in channels_named(name, free)}
    # To ignore a battery's columns doesn't take the battery out of the grid's flows.
    batteries = [c for c in free if c in ignored and vocabulary.shows_a_battery(c.label)]
    free = [channel for channel in free if channel not in ignored]
    settled = {use.role for use in named}
    readable = [
        channel for channel in free if not (channel.role in ROLES and _holds_codes(channel))
    ]
    stored = _battery_roles(readable)
    roles = _roles([channel for channel in readable if channel not in stored], named, config)
    roles = {channel: role for channel, role in (roles | stored).items() if role not in settled}
    if not (named or roles) and (free or not config.ignore):
        raise UserError(
            f"{channels[0].path}: no header among {quoted(c.name for c in free or channels)} says "
            f"load, PV, import, export or net. Set {config.key}.load, .pv, .import, .export or "
            ".net to its header, or to a list of headers that add up."
        )
    groups = defaultdict(list)
    for channel, building in _buildings(roles, named, default, config, powers).items():
        groups[building, roles[channel]].append(channel)
    found = [Use(building, role, tuple(own)) for (building, role), own in groups.items()]
    left = [channel for channel in free if channel not in roles]
    left += [replace(channel, role=BATTERY) for channel in batteries]
    return Assignment([replace(use, empty=empty) for use in named + found], left)


def _holds_codes(channel: Channel) -> bool:
    """Return whether a column has a few codes such as 1.5.300, and no number at all."""
    try:
        return not len(channel.values)
    except UserError:
        cells = channel.table.columns[channel.column].unique()
        by_mark = parse_numbers(cells).by_mark.values()
        return len(cells) <= _MOST_CODES and all(np.isnan(each).all() for each in by_mark)


def _battery_roles(free: Sequence[Channel]) -> dict[Channel, str]:
    """Return the channels that are a battery's whole charge, its discharge, or both."""
    labels = {channel: channel.label for channel in free if channel.role == BATTERY}
    if free and vocabulary.is_only_a_battery(stem := free[0].file_of(0).stem):
        bare = (c for c in free if not c.role and vocabulary.is_bare(c.label))
        labels |= {channel: stem for channel in bare if vocabulary.is_amount(channel.label)}
    flows = {channel: vocabulary.battery_flow(label) for channel, label in labels.items()}
    if "discharge" in flows.values() and "charge" not in flows.values():
        # In several languages the word for a charge also means a load, so it needs a discharge.
        unknown = (channel for channel in free if not channel.role)
        flows |= {c: "charge" for c in unknown if vocabulary.battery_flow(c.label) == "charge"}
    roles = {}
    for channel, flow in flows.items():
        with suppress(UserError):
            sums = [np.nansum(np.maximum(sign * channel.values, 0)) for sign in (1, -1)]
            if flow and min(sums) > 0.05 * max(sums):
                roles[channel] = "battery_net"
            elif flow in ("charge", "discharge"):
                roles[channel] = flow
    return roles


def _named(channels: Sequence[Channel], default: str, config: ReadingConfig) -> Iterator[Use]:
    names = {plain_name(default)}
    own = {name: each for name, each in config.buildings.items() if plain_name(name) in names}
    entries = own if own or channels[0].owner else config.buildings
    keyed = [(f"{config.key}.buildings.{name}", name, each) for name, each in entries.items()]
    path, taken = channels[0].path, set[Channel]()
    energies = [each for each in channels if each.role in ROLES or vocabulary.is_bare(each.label)]
    energies = energies or [each for each in channels if each.role == BATTERY]
    for key, building, entry in (*keyed, (config.key, default, config)):
        for role, headers in entry.named().items():
            for name in headers:
                is_file = name in (path.name, str(path)) and len(energies) == 1
                found = energies if is_file else channels_named(name, channels)
                if entry is config and taken & set(found):
                    continue
                if len({channel.role for channel in found}) > 1:
                    raise UserError(
                        f"{path}: {key}.{role} is '{name}', which may be any of "
                        f"{quoted(each.name for each in found)}. Give one of those."
                    )
                if found:
                    taken.update(found if entry is not config else ())
                    yield Use(building, role, tuple(found), f"{key}.{role}", name)


def _roles(
    free: Sequence[Channel], named: Sequence[Use], config: ReadingConfig
) -> dict[Channel, str]:
    """Return each channel's role, as its header gives it or else as its signs suggest."""
    roles = {channel: channel.role for channel in free if channel.role in ROLES and channel.role}
    same_label = defaultdict(list)
    for channel in free:
        if channel.role in ("load", "import") or (
            not channel.role and vocabulary.is_bare(channel.label)
        ):
            same_label[channel.label].append(channel)
    for own in same_label.values():  # One header may stand over an import, an export and their net.
        if len(own) > 1 and len(set(by_sign := list(map(_role_by_sign, own)))) > 1:
            roles |= dict(zip(own, by_sign, strict=True))
    present = {*roles.values(), *(use.role for use in named)} & set(ROLES)
    if present & set(CONSUMING):
        return roles
    exports = [channel for channel, role in roles.items() if role == "export"]
    exports += [channel for use in named if use.role == "export" for channel in use.channels]
    unknown = [channel for channel in free if channel.role is None]
    beside = [
        c for c in unknown if any(vocabulary.is_import_beside(c.label, e.label) for e in exports)
    ]
    bare = [c for c in unknown if vocabulary.is_bare(c.label) and vocabulary.is_amount(c.label)]
    if exports:
        return roles | dict.fromkeys(beside or bare, "import")
    if present:
        return roles
    is_signed = len(bare) == 1 and _role_by_sign(bare[0]) == "net" and config.negatives == "refuse"
    return dict.fromkeys(bare, "net" if is_signed else "load")


def _role_by_sign(channel: Channel) -> str:
    with suppress(UserError):
        if np.mean(channel.values < 0) > 0.01:
            return "net" if (channel.values > 0).any() else "export"
    return "import"


def _buildings(
    roles: dict[Channel, str],
    named: Sequence[Use],
    default: str,
    config: ReadingConfig,
    powers: Powers,
) -> dict[Channel, str]:
    """Return each channel's building.

    A file has several buildings only if the headers of its loads give several names.
    """
    present = {*roles.values(), *(use.role for use in named)}
    kinds = ("load",) if "load" in present else ("import",) if "import" in present else ("net",)
    consumers = [channel for channel, role in roles.items() if role in kinds]
    given = {use.building for use in named if use.role in kinds}
    names = {c: "" if c.is_register else vocabulary.building_in(c.label) for c in roles}
    strong = [c for c in consumers if not vocabulary.is_stand_in(c.label)] or consumers
    own = _merged({channel: names[channel] for channel in strong}, kinds[0], powers)
    if len(given | set(own.values())) <= 1:  # One building, whatever its headers say.
        return dict.fromkeys(roles, named[0].building if named else default)
    known = {plain_name(name) for name in (*given, *own.values())}
    found = {}
    for channel, role in roles.items():
        name = own.get(channel, names[channel])
        if plain_name(name) not in known:
            name = vocabulary.without_parts(name)
        if "load" in kinds and role not in ("load", "pv") and plain_name(name) not in known - {""}:
            continue  # The import of the whole site says nothing of each building.
        if not name:
            raise UserError(
                f"{channel.path}: '{channel.name}' names no building, but the file has "
                f"{len(known)} loads. If they are behind one meter, set {config.key}.load to the "
                f"list of them. If it is one building's, set {config.key}.buildings.NAME.{role} "
                f"to it. If it only repeats other columns, set {config.key}.ignore to it."
            )
        found[channel] = name
    return found


def _merged(names: dict[Channel, str], role: str, powers: Powers) -> dict[Channel, str]:
    """Return the building names, with one name for all the rates or phases of one building."""

    def are_rates(channels: Sequence[Channel]) -> bool:
        shapes = [powers.shape_of(channel) for channel in channels]
        return all(shapes) and take_turns([each.series for each in shapes if each])

    if len(set(names.values())) <= 1:
        return names
    by_rest = defaultdict(list)
    for channel, name in names.items():
        rest = vocabulary.without_parts(name)
        # A number alone tells loads apart, but is a grid meter's register.
        is_number = role != "load" and not any(map(str.isalpha, rest))
        by_rest["" if is_number else rest].append(channel)
    if 1 < len(by_rest) <= 4 and are_rates(list(names)):
        return dict.fromkeys(names, "")
    merged = dict(names)
    for rest, own in by_rest.items():
        is_phases = all(vocabulary.PHASE.search(vocabulary.phrase(c.label)) for c in own)
        if not rest or (len(own) > 1 and (is_phases or are_rates(own))):
            merged |= dict.fromkeys(own, rest)
    return merged
