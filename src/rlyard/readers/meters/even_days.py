"""Files that give 24 hours even to the days on which the clocks change.

Such a file is on the local clock, with a made-up hour in spring and a lost one in autumn, or on a
clock that never changes. The two readings differ by an hour all summer.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rlyard.readers.meters import headers
from rlyard.readers.meters.channels import Channel
from rlyard.readers.meters.clocks import changes_between, is_skipped, offset_name, offsets_at
from rlyard.readers.meters.config import ReadingConfig
from rlyard.system.durations import DAY, HOUR, as_text
from rlyard.system.errors import UserError

_COMPARED = 14 * DAY  # On each side of a change.
_CLEARLY_LESS = 0.75  # A share of a squared error.


@dataclass(frozen=True)
class EvenDays:
    channel: Channel
    config: ReadingConfig
    is_meter: bool

    def skipped_rows(
        self, starts: np.ndarray, clock: np.ndarray, back: np.ndarray
    ) -> tuple[np.ndarray, list[str]]:
        """Return the rows that were made up for the hour that spring skips, and a note on them.

        `starts` are in UTC. `clock` has the stamps, which are `back` seconds after the starts.
        """
        zone, values = self.channel.times.zone, self.channel.values
        if not zone or not any(shift > 0 for _, shift in self._changes):
            return np.zeros(0, dtype=int), []
        is_filled = ~np.isnan(values)
        # An interval that ends as the clocks change may be stamped by the new clock. A zero under
        # the old clock's stamp is then the row that was made up.
        is_zero = is_skipped(clock, zone) & (values == 0)
        has_no_zero = ~np.isin(starts, starts[is_zero])
        is_unreal = is_zero | (is_skipped(clock - back, zone) & is_filled & has_no_zero)
        rows = np.flatnonzero(is_unreal & np.isin(starts, starts[is_filled & ~is_unreal]))
        if not values[rows].any():
            return rows, []
        row = int(rows[values[rows] != 0][0])
        fact = f"the clocks of {zone.key} skip {as_text(clock[row] - back[row])}"
        if self.config.doubles == "refuse" and not self._is_local_price:
            remedy = f"set {self.config.key}.doubles to first, which leaves that hour out"
            raise self._question(row, f"{fact}, but this row has a value for it", remedy)
        return rows, [self._note(f"{fact}, so the rows for that hour are left out")]

    def with_repeated_hours(
        self, rows: np.ndarray, starts: np.ndarray, first: int, step: int
    ) -> tuple[np.ndarray, list[str]]:
        """Let a price hold twice in the hour that autumn repeats, and ask about a meter's energy.

        `rows` has the row, or -1, of each step from `first`.
        """
        rows, notes = rows.copy(), []
        for instant, shift in self._changes:
            change, count = (instant - first) // step, -shift // step
            if count <= 0 or not count <= change <= len(rows) - count:
                continue
            twice = rows[change - count : change + count].reshape(2, count)  # A view of `rows`.
            is_near = (starts >= instant + shift) & (starts < instant - shift)
            if ((twice >= 0).sum(axis=0) != 1).any() or np.isnan(
                self.channel.values[is_near]
            ).any():
                continue
            zone = self.channel.times.zone
            fact = f"the clocks of {zone} repeat an hour, but the file has it only once"
            if self._is_local_price:
                twice[:] = twice.max(axis=0)
                fact += ", so that value holds both times"
            elif self.config.gaps == "refuse":
                remedy = f"set {self.config.key}.gaps to day_before"
                if self.is_meter:
                    remedy += ", or to zero if this row holds the energy of both hours"
                raise self._question(int(twice.max(axis=0)[0]), fact, remedy)
            notes.append(self._note(fact))
        return rows, notes

    @cached_property
    def _changes(self) -> list[tuple[int, int]]:
        """Return the clock changes in the file's period, or none if its times have offsets."""
        times = self.channel.times
        if not times.zone or times.times.offsets is not None:
            return []
        return changes_between(
            int(times.clock.min()) - DAY, int(times.clock.max()) + DAY, times.zone
        )

    @cached_property
    def _is_local_price(self) -> bool:
        """Return whether the series is prices or carbon on the local clock.

        Demand follows the local clock, so on a clock that never changes the daily pattern comes an
        hour earlier in summer. Weather never counts, since it follows the sun and is often recorded
        on such a clock.
        """
        if self.is_meter or headers.quantity_of(self.channel.label) in headers.WEATHER:
            return False
        if_local = if_fixed = 0.0
        for instant, shift in self._changes:
            before, after = self._by_hour(instant - _COMPARED), self._by_hour(instant)
            if before is not None and after is not None:
                winter, summer = (before, after) if shift > 0 else (after, before)
                if_local += float(np.var(summer - winter))
                if_fixed += float(np.var(summer - np.roll(winter, -1)))
        return if_fixed >= _CLEARLY_LESS * if_local

    def _by_hour(self, first: int) -> np.ndarray | None:
        """Return the mean at each hour of the day in the weeks from `first`, if all have one."""
        clock, values = self.channel.times.clock, self.channel.values
        own = (clock >= first) & (clock < first + _COMPARED) & ~np.isnan(values)
        hours = (clock[own] % DAY // HOUR).astype(int)
        counts = np.bincount(hours, minlength=24)
        return np.bincount(hours, values[own]) / counts if counts.all() else None

    @property
    def _if_fixed(self) -> str:
        """Return the remedy for a file whose clock never changes.

        The remedy is an offset in the header, since another `timezone` would move the tariff too.
        """
        times = self.channel.times
        assert times.zone
        instant, _ = self._changes[0]
        winter = offset_name(offsets_at(np.array([instant - 1, instant]), times.zone).min())
        return (
            f"If the file's clock never changes, add its offset to the time's header: "
            f"'{times.header} ({winter})' is winter time all year"
        )

    def _question(self, row: int, fact: str, if_local: str) -> UserError:
        return UserError(
            f"{self.channel.when(row)}: {fact}. {self._if_fixed}. If it follows the local clock, "
            f"{if_local}."
        )

    def _note(self, fact: str) -> str:
        return f"{self.channel.path} is taken to be on the local clock: {fact}. {self._if_fixed}."
