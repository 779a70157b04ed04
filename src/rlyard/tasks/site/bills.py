"""What a site's flows add up to, day by day: money, energy and carbon."""

from __future__ import annotations

import numpy as np

from rlyard.tasks.site.both_ways import metered
from rlyard.tasks.site.calendar import days_in
from rlyard.tasks.site.description import INITIAL, WEAR, Site
from rlyard.tasks.site.inverter import CHARGE, SELF_CONSUMPTION, follow_schedule
from rlyard.tasks.site.period import Period

Amounts = dict[str, np.ndarray]  # Each is (days, homes).


def daily_costs(site: Site, period: Period, flows: np.ndarray, equipment: np.ndarray) -> Amounts:
    """Return each day's costs and carbon, for `flows` of shape (time, homes, flows).

    The entry `cost` is the sum of the bill, the wear and the price of carbon.
    """
    imported, exported, discharged, _ = metered(period, flows, equipment, site.hours)
    costs = {
        "import_cost": _by_day(site, period, imported * period.import_price[:, None]),
        "export_income": _by_day(site, period, exported * period.export_price[:, None]),
        "peak_charge": site.peak_price * _peak_shares(period, imported),
        "wear": equipment[:, WEAR] * _by_day(site, period, discharged),
        "carbon_kg": _by_day(site, period, imported * period.carbon[:, None]),
    }
    costs["carbon_cost"] = site.carbon_price * costs["carbon_kg"]
    costs["bill"] = costs["import_cost"] - costs["export_income"] + costs["peak_charge"]
    return costs | {"cost": costs["bill"] + costs["wear"] + costs["carbon_cost"]}


def daily_amounts(site: Site, period: Period, flows: np.ndarray) -> Amounts:
    """Return the costs, and the energies in kWh."""
    own = metered(period, flows, site.equipment(), site.hours)
    powers = {
        "load_kwh": period.load,
        "imported_kwh": own.imported,
        "exported_kwh": own.exported,
        "curtailed_kwh": own.curtailed,
        "discharged_kwh": own.discharged,
        "over_limit_kwh": own.imported - (site.import_limit or np.inf),
    }
    energies = {key: _by_day(site, period, np.maximum(each, 0)) for key, each in powers.items()}
    return daily_costs(site, period, flows, site.equipment()) | energies


def unaided_amounts(site: Site, period: Period, repeating: bool = False) -> Amounts:
    """Return the amounts under plain self-consumption.

    `repeating` starts from the charge that the period ends with, so that the initial charge, which
    is free, is not scaled up with the rest.
    """
    return daily_amounts(site, period, _unaided_flows(site, period, repeating))


def saving_by_curtailing(site: Site, period: Period, known_prices: np.ndarray) -> np.ndarray:
    """Return what curtailing PV at negative prices saves with no battery, as (days, homes).

    Each step is decided by `known_prices`, (import or export, time), and billed at the true ones.
    """
    site = site.without_batteries()
    imported, exported, *_ = metered(
        period, _unaided_flows(site, period), site.equipment(), site.hours
    )
    more_imported = np.maximum(np.minimum(period.load, site.import_limit or np.inf) - imported, 0)

    def savings(buy: np.ndarray, sell: np.ndarray) -> np.ndarray:
        """Return the savings of doing nothing, of stopping exports, and of stopping the PV."""
        without_exports = -exported * sell[:, None]
        without_pv = without_exports - more_imported * buy[:, None]
        return np.stack([np.zeros_like(exported), without_exports, without_pv])

    best = savings(*known_prices).argmax(axis=0)
    return _by_day(site, period, np.choose(best, savings(period.import_price, period.export_price)))


def _unaided_flows(site: Site, period: Period, repeating: bool = False) -> np.ndarray:
    schedule, flows = (SELF_CONSUMPTION[None], np.zeros(len(period), np.int64), period.month), []
    for home, load, pv in zip(
        site.equipment(), period.load.T.copy(), period.pv.T.copy(), strict=True
    ):
        if repeating:
            home[INITIAL] = follow_schedule(home, *schedule, load, pv, site.hours)[-1, CHARGE]
        flows.append(follow_schedule(home, *schedule, load, pv, site.hours))
    return np.stack(flows, axis=1)


def _by_day(site: Site, period: Period, rates: np.ndarray) -> np.ndarray:
    return site.hours * np.add.reduceat(rates, period.day_starts)


def _peak_shares(period: Period, imported: np.ndarray) -> np.ndarray:
    """Return each day's share of its month's peak, so that a part of a month pays that part."""
    months, firsts, of_step = np.unique(period.month, return_index=True, return_inverse=True)
    shares = np.maximum.reduceat(imported, firsts) / days_in(months)[:, None]
    return shares[of_step[period.day_starts]]
