"""A line of readings from the site, checked and put into the simulator's terms."""

from __future__ import annotations

from datetime import UTC, datetime, timedelta
from typing import Annotated, Any, NamedTuple
from zoneinfo import ZoneInfo

import numpy as np
from pydantic import BeforeValidator, ConfigDict, Field

from rlyard.system.durations import DAY, EPOCH, HOUR
from rlyard.system.errors import UserError
from rlyard.system.settings import Settings

_EARLY_SECONDS = 30  # A clock that runs a little fast still belongs to the step that is starting.


def _from_iso(value: Any) -> datetime:
    try:
        time = datetime.fromisoformat(value)
    except (TypeError, ValueError):
        raise ValueError("should be a local time such as 2024-03-01T06:15") from None
    if not 1970 < time.year < 2200:
        raise ValueError("should be in a year from 1971 to 2199")
    return time


Time = Annotated[datetime, BeforeValidator(_from_iso)]
Number = Annotated[float, Field(strict=True)]
Price = Annotated[float, Field(strict=True, ge=-1e12, le=1e12)]


class Readings(Settings):
    """The readings at a step's start. The powers are means over the step that has just ended."""

    model_config = ConfigDict(extra="ignore")

    time: Time
    load_kw: Number
    pv_kw: Number
    charge_kwh: Number
    grid_kw: Number | None = None


class Prices(Settings):
    """A price file's prices, each by the time from which it holds."""

    model_config = ConfigDict(extra="ignore")

    import_price: dict[Time, Price] | None = None
    export_price: dict[Time, Price] | None = None


class Moment(NamedTuple):
    """The start of a step, in seconds since 1970."""

    clock: int  # On the local clock.
    instant: int  # In UTC, or on that clock again if its offset is unknown.
    is_anchored: bool

    def text(self, later: int = 0) -> str:
        """Return the time, `later` seconds on, in ISO 8601, with the offset if that is known."""
        time = EPOCH + timedelta(seconds=self.clock + later)
        minutes = (self.clock - self.instant) // 60
        offset = f"{'-' if minutes < 0 else '+'}{abs(minutes) // 60:02}:{abs(minutes) % 60:02}"
        return time.isoformat(timespec="minutes") + (offset if self.is_anchored else "")


def local_clock(time: datetime, zone: str | None) -> int:
    if time.utcoffset() == timedelta() and not zone:
        raise UserError(
            "A time is in UTC, but the site's time zone is not known. Give local times."
        )
    if time.tzinfo and zone:
        time = time.astimezone(ZoneInfo(zone))
    return int(time.replace(tzinfo=UTC).timestamp())


def moment_of(time: datetime, zone: str | None, step: int, last: Moment | None) -> Moment:
    """Return the start of the step that `time` lies in.

    In the hour that repeats in autumn, a time with no offset has two meanings. The one that is
    nearest to the step after `last` is taken.
    """
    clock = local_clock(time, zone)
    start = (clock + _EARLY_SECONDS) // step * step
    if time.tzinfo:
        instant = int(time.timestamp()) + start - clock
        if zone:  # The offset may change at this very step.
            start = local_clock(datetime.fromtimestamp(instant, UTC), zone)
        return Moment(start, instant, True)
    if not zone:
        return Moment(start, start, False)
    naive = EPOCH + timedelta(seconds=start)
    both = [int(naive.replace(tzinfo=ZoneInfo(zone), fold=fold).timestamp()) for fold in (0, 1)]
    return Moment(
        start, min(both, key=lambda x: abs(x - last.instant - step)) if last else both[0], True
    )


def is_whole_day(clock: np.ndarray, zone: str | None) -> bool:
    """Return whether these times of one day include one in each of its hours."""
    midnight = int(clock[0]) // DAY * DAY
    lacking = set(range(24)) - set((clock % DAY // HOUR).tolist())
    return all(_is_skipped(midnight + hour * HOUR, zone) for hour in lacking)


def _is_skipped(clock: int, zone: str | None) -> bool:
    """Return whether the clocks jump over this local time in spring."""
    if not zone:
        return False
    time = (EPOCH + timedelta(seconds=clock)).replace(tzinfo=ZoneInfo(zone))
    return local_clock(time.astimezone(UTC), zone) != clock
