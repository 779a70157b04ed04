"""A file's series, each with its own rows, whatever the file's layout."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from rlyard.readers.meters.headers import best_matches
from rlyard.readers.meters.time_columns import RowTimes
from rlyard.readers.tables import Table
from rlyard.system.errors import UserError

_MOST_LISTED = 40


@dataclass(frozen=True, eq=False)
class Channel:
    """One series: a column, or the rows of one register."""

    name: str  # No other channel of its building in the file has this name.
    label: str  # Its header, or its register.
    table: Table
    column: int
    times: RowTimes
    role: str | None = None  # As the file gives it.
    unit: str | None = None  # In lower case.
    unit_text: str = ""  # What a column of units says, such as EUR/MWh.
    owner: str = ""  # The building that its rows name.
    is_register: bool = False
    aliases: tuple[str, ...] = ()  # More names by which params may mean it.
    joined: Path | None = None  # Stands for all of its files, if its meter has several.
    phase: str = ""  # L1, L2 or L3, if its home has a file for each.

    @cached_property
    def values(self) -> np.ndarray:
        """Return the number in each row. A blank is NaN."""
        return self.table.numbers(self.column, allow_blank=True)

    @property
    def path(self) -> Path:
        return self.joined or self.table.path

    def file_of(self, row: int) -> Path:
        return self.table.path

    @property
    def source(self) -> str:
        return f"{self.path}, {self._title}"

    @property
    def _title(self) -> str:
        return f"{'register' if self.is_register else 'column'} '{self.name}'"

    def where(self, row: int) -> str:
        return f"{self.file_of(row)}, {self._title}, row {self.table.lines[row]}"

    def when(self, row: int) -> str:
        """Return the place of a row's time in its file, for a message."""
        return f"{self.file_of(row)}, column '{self.times.header}', row {self.table.lines[row]}"


def with_distinct_names(channels: Sequence[Channel]) -> list[Channel]:
    """Number the channels that share a name: `Usage (1)` and `Usage (2)`."""
    counts = Counter((each.owner, each.name) for each in channels)
    seen, renamed = Counter[tuple[str, str]](), []
    for each in channels:
        seen[key := (each.owner, each.name)] += 1
        name = f"{each.name} ({seen[key]})" if counts[key] > 1 else each.name
        renamed.append(replace(each, name=name))
    return renamed


def channels_named(name: str, channels: Sequence[Channel]) -> list[Channel]:
    spellings = [(text, each) for each in channels for text in (each.name, each.label)]
    aliases = [(text, each) for each in channels for text in each.aliases]
    for pairs in (spellings, aliases):
        if found := best_matches(name, [text for text, _ in pairs]):
            return list(dict.fromkeys(pairs[index][1] for index in found))
    return []


def quoted(names: Iterable[str]) -> str:
    """Return the names in quotes and with commas, as the items of a YAML list."""
    shown = [name[:100].replace("'", "''") for name in dict.fromkeys(names) if name]
    more = f" and {len(shown) - _MOST_LISTED} more" if len(shown) > _MOST_LISTED else ""
    return ", ".join(f"'{name}'" for name in shown[:_MOST_LISTED]) + more


@contextmanager
def listing_in_errors(names: Iterable[str]) -> Iterator[None]:
    """Add these names of columns to any `UserError` that is raised inside the block."""
    try:
        yield
    except UserError as error:
        if "\nFound: " in str(error) or not (found := quoted(names)):
            raise
        error.args = (f"{error}\nFound: {found}.",)
        raise
