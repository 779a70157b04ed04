"""What the params and the meters' files say of the home's own clock."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from rlyard.readers.meters.clocks import fixed_zone, misses_a_change, offset_name
from rlyard.readers.meters.config import ReadingConfig
from rlyard.readers.meters.exports import Readings
from rlyard.readers.meters.non_local import NonLocalTimes
from rlyard.readers.meters.timeline import PlacedChannel
from rlyard.system.errors import UserError


@dataclass(frozen=True)
class HomeClock:
    key: str  # The dotted key that sets the zone, for messages.
    zone: str | None  # The zone that the hours and days go by, if it has a name.
    non_local: Path | None = None  # A file on a fixed clock, which may differ from the home's.
    offset: int = 0  # That clock's seconds ahead of UTC.

    @classmethod
    def of(cls, read: Readings, config: ReadingConfig) -> HomeClock:
        """Take the zone from params, or else from files that name theirs."""
        key = f"{config.key}.timezone"
        if config.timezone:
            return cls(key, config.timezone)
        if read.only_utc:
            return cls(key, "UTC", read.only_utc)
        parts = [part for meter in read.meters.values() for part in meter.parts]
        for part in parts:
            if offset := _non_local_offset(part):
                fixed = fixed_zone(offset)
                return cls(key, fixed.key if fixed else None, part.channel.path, offset)
        named = [zone.key for part in parts if (zone := part.channel.times.zone)]
        return cls(key, named[0] if named else None)

    @property
    def notes(self) -> list[str]:
        """Return a note on the fixed clock, if one is used. `shared_period` gives that for UTC."""
        if not self.offset:
            return []
        return [f"Hours and days go by {offset_name(self.offset)}, since {self.key} is not set."]

    def check_schedule(self, key: str, values: np.ndarray) -> None:
        """Refuse values that depend on the hour or the day, unless the home's clock is known."""
        if self.non_local and np.ptp(values):
            raise UserError(
                f"{self.non_local} has its times in {offset_name(self.offset)}, but {key} goes by "
                f"the local clock. Set {self.key} to the home's time zone, such as "
                "Australia/Sydney or Europe/Berlin."
            )


def _non_local_offset(part: PlacedChannel) -> int | None:
    """Return the one offset of all rows, if the format fixes it or it outlasts a clock change."""
    times, offsets = part.channel.times, part.channel.times.times.offsets
    if times.zone or offsets is None or np.ptp(offsets):
        return None
    offset, first, last = int(offsets[0]), int(part.instants.min()), int(part.instants.max())
    # A reading at the very moment of a change may be stamped by the old clock.
    is_fixed = isinstance(times, NonLocalTimes) or misses_a_change(offset, first, last - 1)
    return offset if is_fixed else None
