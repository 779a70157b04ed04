"""Prices and carbon intensities in params.yaml: a schedule by the local clock, or a file."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping
from typing import Annotated, Any, Self

import numpy as np
from pydantic import BeforeValidator, Field, model_validator

from rlyard.readers.meters.config import SeriesFile

MINUTES_A_DAY = 1440
PRICES = ("import_price", "export_price")
DAY_AHEAD_TIME, NEVER = "13:00", "never"  # Two values of `published`.


def minute_of(time: object) -> int:
    """Return the minute of the day for a time such as `7` or `"07:30"`."""
    match = re.fullmatch(r"([01]?\d|2[0-3])(?::([0-5]\d))?", str(time))
    if match is None:
        raise ValueError(f'{time} is not a time of day from "00:00" to "23:59"')
    return 60 * int(match[1]) + int(match[2] or 0)


def _as_time(minute: int) -> str:
    return f"{minute // 60:02}:{minute % 60:02}"


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and abs(value) < 1e9


def _day(value: Any) -> dict[str, float]:
    """Return a day's values by the time from which each holds, from any form in params."""
    if _is_number(value):
        value = {0: value}
    elif isinstance(value, list | tuple) and len(value) in (24, 48, 96):
        value = {_as_time(i * MINUTES_A_DAY // len(value)): each for i, each in enumerate(value)}
    if not (isinstance(value, Mapping) and value and all(map(_is_number, value.values()))):
        raise ValueError(
            "should be a file, a number, 24, 48 or 96 numbers, values from times on such as "
            '{"07:00": 0.3, "22:30": 0.2}, or {weekday: ..., weekend: ...}'
        )
    day = {_as_time(minute_of(time)): float(each) for time, each in value.items()}
    if len(day) < len(value):
        raise ValueError("gives one time twice")
    return dict(sorted(day.items()))


def _publication(value: Any) -> str | None:
    if value is None:
        return None
    if str(value).lower() == NEVER:
        return NEVER
    try:
        return _as_time(minute_of(value))
    except ValueError:
        raise ValueError(f'should be a time of day such as "13:00", or {NEVER}') from None


Day = Annotated[dict[str, float], BeforeValidator(_day)]
Publication = Annotated[str | None, BeforeValidator(_publication)]


class Tariff(SeriesFile):
    """A value for each kWh, which is (the schedule's or the file's + `markup`) x `tax_factor`."""

    weekday: Day | None = None
    weekend: Day | None = None
    markup: float = 0.0
    tax_factor: float = Field(default=1.0, gt=0)
    # When a file's prices for the next day become known, or NEVER. `prepare` fills it in or asks.
    published: Publication = None

    @model_validator(mode="before")
    @classmethod
    def _from_short_forms(cls, value: Any) -> Any:
        if isinstance(value, str):
            if re.fullmatch(r"-?[\d,. ]+", value):
                raise ValueError("should be a number with a decimal point")
            return {"file": value}
        if isinstance(value, Mapping) and any(str(key)[:1].isalpha() for key in value):
            return value
        return {"weekday": _day(value), "weekend": _day(value)}

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        days = [day for day in (self.weekday, self.weekend) if day]
        if len(days) != (0 if self.file else 2):
            raise ValueError("needs either file, or both weekday and weekend")
        return self

    @property
    def is_real_time(self) -> bool:
        """Return whether the prices come from a file, and are not known in advance."""
        return bool(self.file) and self.published in (NEVER, None)

    @property
    def interval(self) -> int:
        """Return the longest part of an hour, in seconds, in which the schedule never changes."""
        times = [*(self.weekday or ()), *(self.weekend or ())]
        return 60 * math.gcd(60, *map(minute_of, times))

    def charged(self, values: np.ndarray) -> np.ndarray:
        return (values + self.markup) * self.tax_factor

    def uncharged(self, prices: np.ndarray) -> np.ndarray:
        """Return the values before markup and tax."""
        return prices / self.tax_factor - self.markup

    def on_schedule(self, step: int) -> np.ndarray:
        """Return each step's mean value, as (weekday or weekend, steps a day)."""
        days = [by_minute(day or {}) for day in (self.weekday, self.weekend)]
        return self.charged(step_means(np.stack(days), step))


def by_minute(day: Mapping[str, float]) -> np.ndarray:
    """Return a value for each minute of the day. Before the first time, the last value holds."""
    starts = [minute_of(time) for time in day]
    return np.array(list(day.values()))[np.searchsorted(starts, range(MINUTES_A_DAY), "right") - 1]


def step_means(minutes: np.ndarray, step: int) -> np.ndarray:
    """Average the last axis from minutes into steps. Equal minutes give exactly their value."""
    parts = minutes.reshape(*minutes.shape[:-1], -1, step // 60)
    return parts[..., 0] + (parts - parts[..., :1]).mean(axis=-1)
