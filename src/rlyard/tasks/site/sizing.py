"""What batteries of other sizes would save, and what is left after typical losses."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from rlyard.tasks.interface import Policy
from rlyard.tasks.rollout import play
from rlyard.tasks.site.bills import Amounts, daily_amounts, saving_by_curtailing, unaided_amounts
from rlyard.tasks.site.config import Sizing
from rlyard.tasks.site.description import EXPORT_LIMIT, Site
from rlyard.tasks.site.env import SiteEnv
from rlyard.tasks.site.inverter import CURTAILED, GRID
from rlyard.tasks.site.prices import PriceOutlook
from rlyard.tasks.site.spans import Span, Spans
from rlyard.tasks.site.task import SiteTask

TYPICAL_STANDBY = 40.0  # Watts.
TYPICAL_WEAR = 0.05  # For each kWh, in euros or the like: 300 for a kWh that lasts 6,000 cycles.
_WEAR_OF_THE_PRICE = 1 / 6  # The typical wear's share of the price, where a kWh costs over 1.

Means = dict[str, float]  # By amount: the mean for a day, of all homes together.


@dataclass(frozen=True)
class Gain:
    """The chosen controller's saving over self-consumption, on the test days."""

    means: Means
    # What curtailing PV would take off a day's bill with no battery, if the controller curtails.
    without_battery: float


@dataclass(frozen=True)
class BatteryComparison:
    """Plays the chosen controller with other batteries. Nothing is trained again."""

    task: SiteTask
    spans: Spans
    make_chosen: Callable[[], Policy]
    _gains: list[tuple[Site, Gain]] = field(default_factory=list, init=False)  # Those played.

    @cached_property
    def typical_wear(self) -> float:
        price = float(np.abs(self.task.period.import_price).mean())
        return TYPICAL_WEAR if price <= 1 else float(f"{_WEAR_OF_THE_PRICE * price:.2g}")

    @cached_property
    def _known_prices(self) -> np.ndarray:
        """Return each test step's prices as known at its start: (import or export, time)."""
        test = self.task.period[self.task.rows("test")]
        outlook = PriceOutlook.of_period(self.task.site, self.task.period)
        return np.array(
            [
                [known.ahead(clock)[0] for clock in test.clock.tolist()]
                if known.tariff.is_real_time
                else getattr(test, key)
                for key, known in outlook.known.items()
            ]
        )

    def typical(self) -> dict[str, Any] | None:
        """Return a day's savings with typical losses, or None if the user gave all their own."""
        site = self.task.site
        batteries = [home.battery for home in site.homes if home.battery.is_present]
        if (lossy := self._with_typical_losses(site)) == site:
            return None
        return {
            "standby": None if all(each.standby for each in batteries) else TYPICAL_STANDBY,
            "wear": None if all(each.wear for each in batteries) else self.typical_wear,
            "unaided": self._saving_unaided(lossy, self.spans.tested)["cost"],
            "gain": self._gain(lossy).means["cost"],
        }

    def sizes(self, sizing: Sizing) -> list[dict[str, Any]]:
        """Return each size's price, and what it saves a day against no battery."""
        site, rows = self.task.site, []
        batteries = [home.battery for home in site.homes]
        meters = sum(home.meters for home in site.homes if home.battery.is_present)
        for capacity in sorted(set(sizing.capacities)):
            power = sizing.power_per_kwh and sizing.power_per_kwh * capacity
            sized = site.with_batteries(
                [b.resized(capacity, power or b.power) if b.is_present else b for b in batteries]
            )
            price = meters * (sizing.fixed_cost + sizing.cost_per_kwh * capacity)
            typical = self._savings(self._with_typical_losses(sized), "bill", "wear")
            row = {"capacity": capacity, "price": price, "typical": typical}
            rows.append(row | self._savings(sized, "bill"))
        return rows

    def _savings(self, site: Site, *amounts: str) -> dict[str, float]:
        """Return a day's saving in the sum of these amounts that is owed to the battery.

        The controller is played only if its test stands for the days that sizes are compared on.
        """
        saved = self._saving_unaided(site, self.spans.for_sizing)
        unaided = sum(saved[key] for key in amounts)
        if not self.spans.is_sizing_tested:
            return {"unaided": unaided}
        gain = self._gain(site)
        chosen = unaided + sum(gain.means[key] for key in amounts) - gain.without_battery
        return {"unaided": unaided, "chosen": chosen, "curtailing": gain.without_battery}

    def _with_typical_losses(self, site: Site) -> Site:
        batteries = []
        for battery in (home.battery for home in site.homes):
            losses = {
                "standby": battery.standby or TYPICAL_STANDBY,
                "wear": battery.wear or self.typical_wear,
            }
            batteries.append(battery.model_copy(update=losses) if battery.is_present else battery)
        return site.with_batteries(batteries)

    def _saving_unaided(self, site: Site, span: Span) -> Means:
        """Return what self-consumption saves against no battery."""
        recent = self.task.period[self.task.period.rows_of(self.spans.recent_days)]
        without, unaided = (
            unaided_amounts(each, recent, repeating=True)
            for each in (site.without_batteries(), site)
        )
        return _mean_differences(without, unaided, np.isin(recent.days, span.days))

    def _gain(self, site: Site) -> Gain:
        """Return the controller's gain on a site. An equal site is not played again."""
        gain = next((gain for played, gain in self._gains if played == site), None)
        if gain is None:
            self._gains.append((site, gain := self._play(site)))
        return gain

    def _play(self, site: Site) -> Gain:
        play(env := SiteEnv(site, self.task.period, self.task.rows("test")), self.make_chosen())
        unaided, own = unaided_amounts(site, env.period), daily_amounts(site, env.period, env.flows)
        # At the site's own export limit, PV is curtailed under any controller.
        is_chosen = env.flows[..., GRID] > 1e-9 - site.equipment()[:, EXPORT_LIMIT]
        curtails = ((env.flows[..., CURTAILED] > 1e-9) & is_chosen).any(axis=0)
        free = (saving_by_curtailing(site, env.period, self._known_prices) * curtails).sum(axis=1)
        counted = self.spans.is_counted
        return Gain(_mean_differences(unaided, own, counted), float(free[counted].mean()))


def _mean_differences(before: Amounts, after: Amounts, days: np.ndarray) -> Means:
    return {key: float((before[key] - after[key])[days].sum(axis=1).mean()) for key in before}
