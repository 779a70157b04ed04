"""Telling from a price file's own words whether its prices are those of a day-ahead market."""

from __future__ import annotations

import re

from rlyard.readers.meters.channels import Channel
from rlyard.readers.meters.vocabulary import phrase

# "Spot" is not among these, since Australia's spot price is set in real time.
_DAY_AHEAD = re.compile(
    r"\b(day ?ahead|vortage?s ?(markt|auktion|handel)|dag ?vooruit|marche journalier"
    r"|veille pour le lendemain|mercato del giorno prima|mgp\b|mercado diario)"
)
_OTHER_PRICES = re.compile(
    r"\b(real ?time|rtm?\b|intra ?day|imbalance|balancing|forecast|predict"
    r"|echtzeit|ausgleich|untertag|onbalans|voorspel|temps reel|infra ?journalier|ecarts?\b|previs"
    r"|tempo reale|infragiornalier|sbilanciament|tiempo real|intradiario|desvio)|prognose"
    r"|\b(not?|non|nicht|keine?|niet|geen|pas)( \w+)? day ?ahead"
)


def says_day_ahead(channel: Channel) -> bool:
    """Return whether a column's header, or else the title above it, calls it day-ahead.

    Text that also names another market settles nothing. Nor does the file's name.
    """
    table = channel.table
    own = _words([channel.name, channel.label, table.header[channel.column]])
    if _DAY_AHEAD.search(own) or _OTHER_PRICES.search(own):
        return not _OTHER_PRICES.search(own)
    if _DAY_AHEAD.search(_words(table.header)):  # The title then speaks of that other column.
        return False
    title = _words([cell for row in table.head for cell in row])
    return bool(_DAY_AHEAD.search(title)) and not _OTHER_PRICES.search(title)


def _words(cells: list[str]) -> str:
    return " | ".join(phrase(cell) for cell in cells if cell.strip())
