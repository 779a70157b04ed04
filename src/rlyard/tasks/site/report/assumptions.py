"""The tariff and the batteries that the report's money rests on, in words."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from rlyard.tasks.site.config import Battery
from rlyard.tasks.site.description import Site
from rlyard.tasks.site.tariffs import Tariff

_MOST_RATES, _MOST_NAMES = 6, 3  # More of these are summed up, and not listed.
_TRADE = {  # By whether the battery may charge from the grid, and export to it.
    (True, True): "The battery may charge from the grid, and export to it",
    (True, False): "The battery may charge from the grid, but not export to it",
    (False, True): "The battery may export to the grid, but not charge from it",
    (False, False): "The battery may neither charge from the grid nor export to it",
}


@dataclass(frozen=True)
class Assumptions:
    site: Site
    currency: str

    def rows(self) -> dict[str, str]:
        """Return each assumption by its title."""
        site = self.site
        rows = {
            "Imports": self._tariff(site.import_price),
            "Exports": self._tariff(site.export_price),
        }
        if site.peak_price:
            rows["Peak charge"] = f"{self._price(site.peak_price)} a kW of each month's peak"
        if site.carbon_price:
            rows["Carbon"] = f"{self._price(site.carbon_price)} a kg"
        limits = {"import": site.import_limit, "export": site.export_limit}
        if given := [f"{kw:g} kW of {flow}" for flow, kw in limits.items() if kw is not None]:
            rows["Limits"] = ", and ".join(given)
        return rows | {
            "Battery": self._by_home(_size),
            "Efficiency": self._by_home(lambda b: f"{100 * b.efficiency:g}% for the round trip"),
            "Standby loss": self._by_home(lambda b: f"{b.standby:g} W" if b.standby else "None"),
            "Wear": self._by_home(
                lambda b: f"{self._price(b.wear)} for each kWh delivered" if b.wear else "None"
            ),
            "Trade": self._by_home(lambda b: _TRADE[b.charge_from_grid, b.export_to_grid]),
        }

    def _price(self, value: float) -> str:
        digits = np.format_float_positional(abs(value), precision=4, min_digits=2)
        whole, _, decimals = digits.partition(".")
        space = " " if self.currency[-1:].isalpha() else ""
        sign = "\N{MINUS SIGN}" if value < 0 else ""
        return f"{sign}{self.currency}{space}{whole}.{decimals.rstrip('0'):0<2}"

    def _tariff(self, tariff: Tariff) -> str:
        if tariff.file:
            text = f"The prices in {tariff.file}"
            text += f", plus {self._price(tariff.markup)}" if tariff.markup else ""
            text += f", times {tariff.tax_factor:g}" if tariff.tax_factor != 1 else ""
            if tariff.is_real_time:
                return f"{text}. They are not known ahead"
            return f"{text}. A day's are known from {tariff.published} on the day before"
        weekday, weekend = (
            self._day(tariff, day or {}) for day in (tariff.weekday, tariff.weekend)
        )
        return weekday if weekday == weekend else f"Weekdays: {weekday}. Weekends: {weekend}"

    def _day(self, tariff: Tariff, day: Mapping[str, float]) -> str:
        prices = tariff.charged(np.array(list(day.values())))
        if not np.ptp(prices):
            return f"{self._price(prices[0])} a kWh" if prices[0] else "Nothing is paid"
        changes = [
            f"{self._price(price)} from {time}"
            for time, price, before in zip(day, prices, np.roll(prices, 1), strict=True)
            if price != before
        ]
        if len(changes) > _MOST_RATES:
            return f"{self._price(prices.min())} to {self._price(prices.max())} a kWh, by the time"
        return ", ".join(changes).replace(" from ", " a kWh from ", 1)

    def _by_home(self, describe: Callable[[Battery], str]) -> str:
        """Describe the batteries, and name the homes only where those differ."""
        homes = defaultdict(list)
        for home in self.site.homes:
            if home.battery.is_present:
                homes[describe(home.battery)].append(home.name)
        if len(homes) == 1:
            return next(iter(homes))
        return ". ".join(
            f"{text} ({', '.join(names) if len(names) <= _MOST_NAMES else f'{len(names)} homes'})"
            for text, names in homes.items()
        )


def _size(battery: Battery) -> str:
    power = "no limit on its power" if battery.power is None else f"{battery.power:g} kW"
    reserve = f", with a reserve of {battery.reserve:.0%}" if battery.reserve else ""
    return f"{battery.capacity:g} kWh and {power}{reserve}"
