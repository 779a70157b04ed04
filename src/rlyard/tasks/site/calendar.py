"""Days and months of times on the local clock, which are seconds since 1970."""

from __future__ import annotations

from datetime import date
from typing import Any

import numpy as np

_FIRST_DAY = date(1970, 1, 1).toordinal()


def day_number(day: date) -> int:
    return day.toordinal() - _FIRST_DAY


def date_of(day: int) -> date:
    return date.fromordinal(int(day) + _FIRST_DAY)


def weekday_of(day: Any) -> Any:
    """Return the day of the week, from 0 for Monday."""
    return (day + 3) % 7


def month_of(days: np.ndarray) -> np.ndarray:
    """Return each day's month, counted from January 1970."""
    return days.astype("datetime64[D]").astype("datetime64[M]").astype(np.int64)


def days_in(months: np.ndarray) -> np.ndarray:
    first, following = (
        (months + n).astype("datetime64[M]").astype("datetime64[D]") for n in (0, 1)
    )
    return (following - first).astype(np.int64)


def day_of_year(days: np.ndarray) -> np.ndarray:
    """Return each day's number within its year, from 1."""
    dates = days.astype("datetime64[D]")
    return (dates - dates.astype("datetime64[Y]")).astype(np.int64) + 1
