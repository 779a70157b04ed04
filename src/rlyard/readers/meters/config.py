"""The settings that say how to read meter exports. Imports nothing heavy."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cache
from typing import Annotated, Any, ClassVar, Literal
from zoneinfo import ZoneInfo, available_timezones

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, field_validator

from rlyard.system.errors import suggestion
from rlyard.system.settings import Names, Settings

ROLES = ("load", "pv", "import", "export", "net")
BATTERY_ROLES = ("charge", "discharge", "battery_net")
MOST_MEAN_KW = 100.0  # A home's W or Wh, taken for kW or kWh, give more than this.
DateOrder = Literal["dmy", "mdy", "ymd"]
Stamps = Literal["start", "end"]


@cache
def _known_zone(name: str) -> str:
    if name not in (known := available_timezones()):
        hint = suggestion(name, known)
        message = "should be a name such as Europe/Berlin"
        raise ValueError(f"{message}. {hint.rstrip('?')}" if hint.startswith("Did") else message)
    return name


def _as_texts(value: Any) -> Any:
    """Return numbers as text, since YAML reads a header such as 1001 as a number."""
    if isinstance(value, list | tuple):
        return [_as_texts(each) for each in value]
    return str(value) if isinstance(value, int | float) else value


Zone = Annotated[str, AfterValidator(_known_zone)]
Columns = Annotated[str | tuple[str, ...] | None, BeforeValidator(_as_texts)]


class Headers(Settings):
    """A building's columns, where they are not recognised automatically. A list is added up."""

    model_config = ConfigDict(serialize_by_alias=True)

    load: Columns = None
    pv: Columns = None
    import_: Columns = Field(default=None, alias="import")
    export: Columns = None
    net: Columns = None  # Import less export.
    # The flows of a battery that the building already has. They are taken out of the grid's.
    charge: Columns = None
    discharge: Columns = None
    battery_net: Columns = None  # Both, in one signed column.
    has_battery: bool | None = None  # Whether one was behind the meter. None: judge by the data.

    def named(self) -> dict[str, tuple[str, ...]]:
        """Return the headers that are given, by role."""
        roles = (*ROLES, *BATTERY_ROLES)
        given = ((role, getattr(self, role.replace("import", "import_"))) for role in roles)
        return {role: (own,) if isinstance(own, str) else own for role, own in given if own}


class SeriesFile(Settings):
    """A file of prices or carbon intensities. Its keys for times outrank those of `meters`."""

    file: str | None = None
    column: Annotated[str | None, BeforeValidator(_as_texts)] = None
    unit: str | None = None  # Such as ct/kWh, EUR/MWh or g/kWh.
    stamps: Stamps | None = None
    timezone: Zone | None = None
    date_order: DateOrder | None = None
    time_column: Names = ()


class ReadingConfig(Headers):
    key: ClassVar[str]  # The block's dotted key, for messages.
    shortest_step: ClassVar[int]  # Seconds. Shorter rows are averaged.

    buildings: Mapping[str, Headers] = Field(default_factory=dict)
    ignore: Annotated[Names, BeforeValidator(_as_texts)] = ()  # "*" is all that is left unused.
    cumulative: bool | None = None
    unit: Literal["kWh", "kW", "Wh", "W"] | None = None
    positive: Literal["import", "export"] | None = None  # What a net column counts as positive.
    battery_positive: Literal["charge", "discharge"] | None = None  # As `positive`, for a battery.
    timezone: Zone | None = None
    date_order: DateOrder | None = None
    stamps: Stamps | None = None
    time_column: Names = ()  # A timestamp's header, or a date's and a time's.
    building_column: str | None = None
    register_column: str | None = None
    sheet: str | None = None
    gaps: Literal["refuse", "day_before", "zero"] = "refuse"
    doubles: Literal["refuse", "first", "last"] = "refuse"
    negatives: Literal["refuse", "keep"] = "refuse"
    sizes: Literal["refuse", "keep"] = "refuse"  # For readings of implausible size.

    @field_validator("buildings", mode="before")
    @classmethod
    def _numbers_are_names(cls, buildings: Any) -> Any:
        is_block = isinstance(buildings, dict)
        return {str(name): each for name, each in buildings.items()} if is_block else buildings

    @property
    def most_mean_kw(self) -> float:
        """Return the highest mean power that is taken to be in the right unit."""
        return MOST_MEAN_KW

    @property
    def zone(self) -> ZoneInfo | None:
        return ZoneInfo(self.timezone) if self.timezone else None
