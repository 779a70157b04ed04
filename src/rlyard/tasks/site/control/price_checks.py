"""Telling prices in a wrong unit from true spikes and from true cheap days."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

import numpy as np

from rlyard.tasks.site.description import Site

Fault = Literal["large", "small"]

# Europe's dearest days of 2022 were about 20 times the mean of 2020, and cents are 100 times.
_SPIKE_FACTOR = 25
_LEAST_SPIKE = 1.0  # A day of less than this for a kWh may be true in any currency.
_HIGHEST_SPIKE = 25  # As a multiple of `spike`. Australia's cap is about 20 for a kWh.
_MOST_SPIKE_HOURS, _MOST_NEGATIVE_SPIKE_HOURS = 8, 1
_SMALL_FACTOR, _LEAST_SMALL_HOURS = 200, 6
_MEAN_LOAD_SHARE = 1 / 200  # A usual home's mean load, as a share of `Home.most_power`.


@dataclass(frozen=True)
class PriceCheck:
    """Judges one tariff's prices, for a kWh and before markup and tax."""

    usual: float  # The mean size of a price.

    @classmethod
    def of(cls, site: Site, key: str) -> PriceCheck:
        """Return the check for `import_price` or `export_price`."""
        if usual := site.usual_prices.get(key):
            return cls(usual)
        # A policy from an earlier release holds only the cost of a typical step's load.
        load = _MEAN_LOAD_SHARE * site.homes[0].most_power
        charged, tariff = site.step_cost / site.hours / load, site.import_price
        usual = max(charged / tariff.tax_factor - tariff.markup, charged / 4)
        return cls(usual if key == "import_price" else usual / 2)

    @property
    def spike(self) -> float:
        """Return the size above which a price is either a spike or in a wrong unit."""
        return max(_SPIKE_FACTOR * self.usual, _LEAST_SPIKE)

    def are_suspect(self, prices: np.ndarray, fault: Fault) -> np.ndarray:
        """Return for each price whether it could have this fault."""
        if fault == "large":
            return np.asarray(np.abs(prices) > self.spike)
        return np.asarray(np.abs(prices) < self.usual / _SMALL_FACTOR)

    def fault_of(self, prices: np.ndarray, hours_each: float) -> Fault | None:
        """Return what is wrong with up to a day of prices, if anything.

        A true spike is short, and has ordinary prices around it. Prices near zero say nothing
        about the unit, unless there are no others.
        """
        sizes, is_spike = np.abs(prices), self.are_suspect(prices, "large")
        is_ordinary = ~is_spike & (sizes > self.usual / 10)
        if (
            sizes.max() > _HIGHEST_SPIKE * self.spike
            or is_spike.sum() > is_ordinary.sum()
            or is_spike.sum() * hours_each > _MOST_SPIKE_HOURS
            or (is_spike & (prices < 0)).sum() * hours_each > _MOST_NEGATIVE_SPIKE_HOURS
        ):
            return "large"
        is_long = len(prices) * hours_each >= _LEAST_SMALL_HOURS
        is_small = sizes.any() and self.are_suspect(prices, "small").all()
        return "small" if is_long and is_small else None
