"""Reading a file for each phase as one home, as if the phases were the columns of one file.

One phase's export is not set against another's import, unless each is a signed net.
"""

from __future__ import annotations

import re
from collections.abc import Hashable, Sequence
from dataclasses import replace
from functools import cached_property

from rlyard.readers.meters.channels import Channel, quoted, with_distinct_names
from rlyard.readers.meters.config import ReadingConfig
from rlyard.readers.meters.flows import Flow
from rlyard.readers.meters.powers import Powers
from rlyard.readers.meters.roles import Use
from rlyard.readers.meters.several_files.names import without_phase
from rlyard.readers.meters.several_files.pieces import grouped
from rlyard.readers.meters.several_files.sources import Source, path_for, shared_name
from rlyard.readers.meters.timeline import PlacedChannel
from rlyard.readers.tables import natural_order, plain_name
from rlyard.system.errors import UserError

_TOTALS = {"total", "sum", "all", "gesamt", "summe", "totaal"}
# Words for a meter's inputs, which may measure the phases of one home, or a building each.
_INPUTS = {"channel", "ch", "ct", "clamp", "emeter", "em", "shelly", "leg", "line", "kanal"}


class PhasedFlow(Flow):
    """A flow whose files each have one phase, so that none repeats another, whatever its size."""

    @cached_property
    def parts(self) -> list[PlacedChannel]:
        """Return the parts of each phase's own file, or those of the file with their total."""
        by_phase = grouped(self.channels, lambda channel: channel.phase)
        whole = [own for own in by_phase if not own[0].phase]
        uses = (replace(self.uses[0], channels=tuple(own)) for own in whole or by_phase)
        flows = (Flow(self.role, [use], self.powers, self.config) for use in uses)
        return [part for flow in flows for part in flow.parts]


def flow_of(role: str, uses: Sequence[Use], powers: Powers, config: ReadingConfig) -> Flow:
    is_phased = len(uses) == 1 and any(channel.phase for channel in uses[0].channels)
    return (PhasedFlow if is_phased else Flow)(role, uses, powers, config)


def with_phases_joined(
    sources: Sequence[Source], config: ReadingConfig, notes: list[str]
) -> list[Source]:
    def home(source: Source) -> Hashable:
        piece = source.pieces[0]
        words = piece.name.without_counters()
        if (source.listed and source.listed[0]) or not (piece.phase or _TOTALS & set(words)):
            return source  # Params name its building, or it is no phase.
        return tuple(w for w in words if w not in _TOTALS), piece.owner, piece.side_flows

    # With an L4, the letter stands for something else, such as a level.
    has_more = any(
        re.search(r"(?<![^_])l([4-9]|\d\d)(?![^_])", plain_name(s.name)) for s in sources
    )
    joined = []
    for alike in grouped(sources, (lambda source: source) if has_more else home):
        is_one_home = len({each.pieces[0].phase for each in alike}) == len(alike)
        for own in [alike] if is_one_home else grouped(alike, lambda s: s.pieces[0].name.words):
            phases = [each.pieces[0].phase for each in own]
            are_phases = len(set(phases)) == len(own) and len(set(phases) - {""}) > 1
            joined += [_one_home(own, notes)] if are_phases and _share_time(own) else own
    _ask_about_inputs(joined, config)
    return joined


def _share_time(sources: Sequence[Source]) -> bool:
    firsts = (min(piece.span[0] for piece in source.pieces) for source in sources)
    return max(firsts) < min(max(piece.span[1] for piece in each.pieces) for each in sources)


def _one_home(sources: list[Source], notes: list[str]) -> Source:
    sources = sorted(sources, key=lambda source: source.pieces[0].phase)
    pieces = [piece for source in sources for piece in source.pieces]
    path, channels = path_for(pieces), list[Channel]()
    for source in sources:
        for channel in source.channels:
            phase = source.pieces[0].phase
            label = f"{without_phase(channel.label)} {phase}".strip()
            aliases = (channel.name, *channel.aliases)
            channels.append(
                replace(channel, name=label, label=label, aliases=aliases, joined=path, phase=phase)
            )
    name = pieces[0].owner or shared_name(pieces)
    phases = ", ".join(filter(None, (source.pieces[0].phase for source in sources)))
    note = f"{name}: the phases {phases} are one home, from {path}. Their flows are added up."
    if any(each.role == "export" for each in channels):
        note += " One phase's export is not set against another's import."
    notes.append(note)
    return Source(pieces, with_distinct_names(channels), name)


def _ask_about_inputs(sources: Sequence[Source], config: ReadingConfig) -> None:
    """Stop at two or three files such as `channel 1`, which may or may not be one home."""

    def device(source: Source) -> Hashable:
        piece = source.pieces[0]
        words = piece.name.words
        is_numbered = bool(words) and re.fullmatch("[0-3abc]", words[-1]) and not piece.phase
        is_named = source.listed or plain_name(source.name) in map(plain_name, config.buildings)
        if is_named or piece.owner or piece.side_flows or not is_numbered:
            return source
        is_input = _INPUTS & set(words[-3:-1]) and not piece.name.names_a_building
        return words[:-1] if is_input or _INPUTS & set(words[-2:-1]) else source

    for own in grouped(sources, device):
        if len(own) in (2, 3) and _share_time(own):
            names = sorted((source.name for source in own), key=natural_order)
            entries = ", ".join(f"{quoted([name])}: {{}}" for name in names)
            raise UserError(
                f"{quoted(str(source.path) for source in own)} may be the phases of one home, or "
                "a building each. If they are phases, put L1, L2 and L3 in the files' names. "
                f"Otherwise set {config.key}.buildings to {{{entries}}}."
            )
