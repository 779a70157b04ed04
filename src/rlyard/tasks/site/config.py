"""The site's settings. Imports nothing heavy, so that params are quick to check."""

from __future__ import annotations

import re
from collections.abc import Iterator
from datetime import date
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import BeforeValidator, ConfigDict, Field, model_validator

from rlyard.readers.meters.config import ReadingConfig
from rlyard.system.settings import Names, Settings
from rlyard.tasks.site.tariffs import Tariff

STEPS = (5, 6, 10, 12, 15, 20, 30, 60)  # In minutes.
Size = Annotated[float, Field(ge=0, le=1e6)]


class Battery(Settings):
    capacity: Size  # kWh
    power: Size | None  # kW on the AC side, both ways. None: no limit.
    efficiency: float = Field(default=0.9, gt=0, le=1)  # Of the round trip.
    initial: float = Field(default=0.5, ge=0, le=1)  # This and `reserve` are shares of capacity.
    reserve: float = Field(default=0.0, ge=0, lt=1)
    wear: float = Field(default=0.0, ge=0)  # The cost of each kWh that it delivers.
    standby: float = Field(default=0.0, ge=0, le=1e6)  # Watts that it draws at all times.
    charge_from_grid: bool = True
    export_to_grid: bool = True

    @model_validator(mode="after")
    def _starts_above_its_reserve(self) -> Self:
        if self.initial < self.reserve:
            raise ValueError(f"initial is {self.initial}, but should be at least the reserve")
        if 0 < self.standby < 1:
            raise ValueError(f"standby is {self.standby}, but should be in watts, such as 40")
        return self

    @property
    def is_present(self) -> bool:
        return bool(self.capacity and self.power != 0)

    def resized(self, capacity: float, power: float | None) -> Battery:
        return self.model_copy(update={"capacity": capacity, "power": power})


class Meters(ReadingConfig):
    key: ClassVar[str] = "site.meters"
    shortest_step: ClassVar[int] = 60 * STEPS[0]

    @model_validator(mode="before")
    @classmethod
    def _has_only_reading_keys(cls, values: Any) -> Any:
        homes = {"tariff": "import_price"} | {k: k for k in ("battery", "batteries", "carbon")}
        if moved := [key for key in homes if isinstance(values, dict) and key in values]:
            raise ValueError(f"give its {moved[0]} as site.{homes[moved[0]]}")
        return values


def _not_a_number(value: Any) -> Any:
    if isinstance(value, int | float):  # pydantic would take it for Unix time.
        raise ValueError("should be a date such as 2024-03-01")
    return value


Date = Annotated[date, BeforeValidator(_not_a_number)]


class Split(Settings):
    """The first days of validation and of test, and the day after the test's last."""

    validation: Date
    test: Date
    end: Date | None = None

    @model_validator(mode="after")
    def _is_in_order(self) -> Self:
        if not self.validation < self.test < (self.end or date.max):
            raise ValueError("validation should be before test, and test before end")
        return self


class Sizing(Settings):
    """Battery sizes to compare in the report. Sizes and costs are for each meter."""

    capacities: tuple[Annotated[float, Field(gt=0, le=1e6)], ...] = Field(
        min_length=1, max_length=20
    )
    cost_per_kwh: float = Field(ge=0)
    fixed_cost: float = Field(default=0.0, ge=0)
    power_per_kwh: float | None = Field(default=None, gt=0)  # None: `battery.power` at any size.


def _minutes(value: Any) -> Any:
    match = re.fullmatch(r"(\d+) ?min(utes)?", value) if isinstance(value, str) else None
    minutes = int(match[1]) if match else value
    if minutes is not None and minutes not in STEPS:
        raise ValueError(f"should be one of these numbers of minutes: {STEPS}")
    return minutes


class SiteConfig(Settings):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    data: Names | None = None  # None: one of CityLearn's homes.
    meters: Meters = Meters()
    billing: Literal["alone", "together"] = "alone"
    netted: bool = False  # The supplier bills only each step's import less its export.
    # Whether the supplier's meter sums the phases. `prepare` asks where that changes the bill.
    phases: Literal["summed", "separate"] | None = None
    step: Annotated[int | None, BeforeValidator(_minutes)] = None  # None: the data's own.
    days: int | None = Field(default=None, ge=4)  # Use only the first days.
    split: Split | None = None
    pv_scale: float = Field(default=1.0, ge=0, le=1e3)

    battery: Battery | None = None
    batteries: dict[str, Battery] = Field(default_factory=dict)  # For homes that have another.
    import_limit: float | None = Field(default=None, gt=0)  # kW
    export_limit: float | None = Field(default=None, ge=0)

    import_price: Tariff | None = None
    export_price: Tariff | None = None
    peak_price: float = Field(default=0.0, ge=0)  # For each kW of a month's highest import.
    carbon: Tariff | None = None  # kg for each imported kWh.
    carbon_price: float = Field(default=0.0, ge=0)  # For each kg.

    currency: str | None = Field(default=None, max_length=8)
    sizing: Sizing | None = None

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if self.data and self.import_price is None:
            raise ValueError("import_price is missing. Give the price of a kWh, such as 0.3")
        if self.data and self.battery is None:
            raise ValueError("battery is missing. Give one such as {capacity: 10, power: 5}")
        if self.data and self.carbon_price and self.carbon is None:
            raise ValueError("carbon_price needs carbon, the kg for each kWh")
        if not self.data and self.meters != Meters():
            raise ValueError("meters says how to read data, which is not set")
        if self.batteries and self.billing == "together":
            raise ValueError("billing: together needs one battery for all, so remove batteries")
        return self

    def tariffs(self) -> Iterator[tuple[str, Tariff]]:
        for key in ("import_price", "export_price", "carbon"):
            if tariff := getattr(self, key):
                yield key, tariff
