"""The settings for meter exports in params.yaml. Imports nothing heavy."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Annotated, Any, ClassVar

from pydantic import BeforeValidator, Field

from rlyard.readers.meters.config import MOST_MEAN_KW, Headers, ReadingConfig, SeriesFile
from rlyard.system.errors import UserError
from rlyard.system.settings import Settings

KEY = "district.meters"
Schedule = tuple[tuple[float, ...], tuple[float, ...]]  # 24 hours of a weekday, and of a weekend.


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and abs(value) < 1e9


def _day(value: Any) -> list[float]:
    """Return a day's 24 hourly values.

    `value` is one number, 24 numbers, or {hour: the value from then on}.
    """
    if _is_number(value):
        return [value] * 24
    if isinstance(value, list | tuple) and len(value) == 24 and all(map(_is_number, value)):
        return list(value)
    if isinstance(value, dict) and value and all(map(_is_number, value.values())):
        hours = [re.fullmatch(r"([01]?\d|2[0-3])(:00)?", str(hour)) for hour in value]
        starts = {
            int(hour[1]): each for hour, each in zip(hours, value.values(), strict=True) if hour
        }
        if len(starts) == len(value):
            return [
                starts[max((s for s in starts if s <= hour), default=max(starts))]
                for hour in range(24)
            ]
    raise ValueError(
        "should be a file, {file: ..., column: ..., unit: ...}, a number, 24 numbers, values from "
        "whole hours on such as {7: 0.3, 22: 0.2}, or {weekday: ..., weekend: ...}"
    )


def _schedule(value: Any) -> Any:
    if isinstance(value, str) and re.fullmatch(r"[\d,. ]+", value):
        raise ValueError("should be a number with a decimal point")
    if value is None or isinstance(value, str | SeriesFile):
        return value
    if isinstance(value, dict) and value.get("file"):
        try:
            return SeriesFile.parse(value, "its block")
        except UserError as error:
            raise ValueError(str(error).rstrip(".")) from None
    if isinstance(value, dict) and set(value) == {"weekday", "weekend"}:
        return _day(value["weekday"]), _day(value["weekend"])
    return _day(value), _day(value)


Series = Annotated[str | SeriesFile | Schedule | None, BeforeValidator(_schedule)]


class Battery(Settings):
    capacity: float = Field(ge=0)  # kWh
    power: float = Field(ge=0)  # kW
    efficiency: float = Field(default=0.9, gt=0, le=1)  # Round-trip efficiency.


class Building(Headers):
    pv_power: float | None = Field(default=None, gt=0)
    battery: Battery | None = None


class MetersConfig(ReadingConfig):
    key: ClassVar[str] = KEY
    shortest_step: ClassVar[int] = 3600

    battery: Battery | None = None
    batteries: str | None = None  # A table with one row for each building.
    buildings: dict[str, Building] = Field(default_factory=dict)
    tariff: Series = None
    carbon: Series = None
    weather: str | None = None

    def files(self) -> Iterator[tuple[str, str]]:
        """Yield each key that names a file, with that file."""
        for key in ("tariff", "carbon", "weather", "batteries"):
            source = getattr(self, key)
            if isinstance(file := source.file if isinstance(source, SeriesFile) else source, str):
                yield key, file

    @property
    def most_mean_kw(self) -> float:
        """Return the highest believable mean load, which is higher beside a large battery."""
        own = (self.battery, *(building.battery for building in self.buildings.values()))
        return max([MOST_MEAN_KW, *(5 * battery.capacity for battery in own if battery)])
