"""The settings that say how to read meter exports. Imports nothing heavy."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, ClassVar, Literal
from zoneinfo import ZoneInfo, available_timezones

from pydantic import Field, field_validator

from rlyard.system.errors import suggestion
from rlyard.system.settings import Names, Settings


class Headers(Settings):
    """The headers of a building's columns, where they are not recognised automatically."""

    load: str | None = None
    pv: str | None = None


class ReadingConfig(Settings):
    key: ClassVar[str]  # The block's dotted key, for messages.
    shortest_step: ClassVar[int]  # Seconds. Shorter rows are averaged.

    buildings: Mapping[str, Headers] = Field(default_factory=dict)
    unit: Literal["kWh", "kW", "Wh", "W"] | None = None
    timezone: str | None = None
    date_order: Literal["dmy", "mdy", "ymd"] | None = None
    stamps: Literal["start", "end"] | None = None
    time_column: Names = ()  # A timestamp's header, or a date's and a time's.
    building_column: str | None = None
    sheet: str | None = None
    gaps: Literal["refuse", "day_before", "zero"] = "refuse"
    doubles: Literal["refuse", "first", "last"] = "refuse"
    negatives: Literal["refuse", "keep"] = "refuse"

    @field_validator("buildings", mode="before")
    @classmethod
    def _numbers_are_names(cls, buildings: Any) -> Any:
        is_block = isinstance(buildings, dict)
        return {str(name): each for name, each in buildings.items()} if is_block else buildings

    @field_validator("timezone")
    @classmethod
    def _is_known(cls, name: str | None) -> str | None:
        if name is not None and name not in (known := available_timezones()):
            hint = suggestion(name, known)
            message = "should be a name such as Europe/Berlin"
            if hint.startswith("Did"):
                message += f". {hint.rstrip('?')}"
            raise ValueError(message)
        return name

    @property
    def zone(self) -> ZoneInfo | None:
        return ZoneInfo(self.timezone) if self.timezone else None
