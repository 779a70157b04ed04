"""The details behind a district's score: money, carbon, peak power and two sample weeks."""

from __future__ import annotations

from typing import Any

import numpy as np

from rlyard.tasks.district.bills import cost_of_imports, district_bill, tariff_groups
from rlyard.tasks.district.env import DistrictEnv
from rlyard.tasks.district.self_consumption import self_consumption_net
from rlyard.tasks.interface import Context, Policy, ignores_rewards

FORMAT_VERSION = 2
_SUMMER, _WINTER = (6, 7, 8), (12, 1, 2)  # In the northern hemisphere.


class Watched:
    """Wraps a controller, and records the batteries' total charge after each of its actions."""

    def __init__(self, policy: Policy, env: DistrictEnv) -> None:
        self._policy, self._env = policy, env
        self.conditions = getattr(policy, "conditions", {})
        self.ignores_rewards = ignores_rewards(policy)

    def reset(self, context: Context) -> None:
        self._policy.reset(context)
        self._charges: list[float] = []

    def act(self, observations: np.ndarray, rewards: np.ndarray) -> np.ndarray:
        initial = (each.initial_charge for each in self._env.engine.equipment)
        self._charges.append(self._env.charge.sum() if self._charges else sum(initial))
        return self._policy.act(observations, rewards)

    def charge(self) -> np.ndarray:
        """Return the kWh in all batteries at the end of each row of the finished episode."""
        last, late = self._env.charge.sum(), 1 - self._env.rules.delay
        return np.array([*self._charges, last, *[last] * late])[late:]


def amounts(env: DistrictEnv, net: np.ndarray) -> dict[str, Any]:
    """Return the money, carbon and peak power of a net consumption (rows, buildings).

    Only imports count.
    """
    scorer, hours = env.scorer, env.district.hours_per_row
    carbon = cost_of_imports(scorer.carbon, net)
    return {
        "money": district_bill(scorer.price, net),
        "carbon": float(carbon.sum()),
        "peak": float(max(net.sum(axis=1).max(), 0) / hours),
        "buildings": {  # Each on a meter of its own.
            "money": cost_of_imports(scorer.price, net).tolist(),
            "carbon": carbon.tolist(),
            "peak": (np.maximum(net.max(axis=0), 0) / hours).tolist(),
        },
    }


def bills_of(env: DistrictEnv) -> dict[str, float]:
    """Return the finished episode's bill, and the bill with self-consumption.

    The result is empty unless the district comes from meter exports with a tariff.
    """
    price = env.scorer.price
    if not (env.district.is_metered and price.any()):
        return {}
    return {
        "bill": district_bill(price, env.net_consumption()[:, 0]),
        "self_consumption_bill": district_bill(price, self_consumption_net(env)),
    }


def _pv(env: DistrictEnv) -> np.ndarray:
    installed = np.array([each.pv_power for each in env.engine.equipment])
    return env.district.series("solar_generation") @ installed / 1000


def two_weeks(env: DistrictEnv) -> list[tuple[str, int, slice]]:
    """Return the season, month and rows of the weeks nearest to midsummer and midwinter.

    The weeks are chosen by the calendar alone. If the data lacks a season, its nearest week is
    used, with an empty season name.
    """
    district = env.district
    months, length = district.series("month")[:, 0], round(168 / district.hours_per_row)
    hours, weekdays = (district.series(name)[:, 0] for name in ("hour", "day_type"))
    midnights = np.flatnonzero((hours == 1) & (np.roll(hours, 1) != 1))
    whole = midnights[midnights + length <= district.rows]
    mondays = whole[weekdays[whole] == 1]
    starts = mondays if len(mondays) > 1 else whole[::7] if len(whole) else np.zeros(1, int)
    middles = months[np.minimum(starts + length // 2, district.rows - 1)]
    weeks: list[int] = []
    for month in (7, 1):
        distances = np.abs((middles - month + 6) % 12 - 6)
        nearest = np.flatnonzero(distances == distances.min())
        others = [index for index in nearest.tolist() if index not in weeks]
        weeks += others[len(others) // 2 :][:1]
    seasons = _seasons(months, _pv(env))
    return [
        (seasons.get(middles[i], ""), int(middles[i]), slice(starts[i], starts[i] + length))
        for i in weeks
    ]


def _seasons(months: np.ndarray, pv: np.ndarray) -> dict[int, str]:
    """Return the season of each summer and winter month, taking the hemisphere from the PV.

    The result is empty if the data has only one of the two seasons, or no PV.
    """
    north, south = (pv[np.isin(months, own)] for own in (_SUMMER, _WINTER))
    if not (len(north) and len(south)) or north.mean() == south.mean():
        return {}
    summer, winter = (_SUMMER, _WINTER) if north.mean() > south.mean() else (_WINTER, _SUMMER)
    return dict.fromkeys(summer, "Summer") | dict.fromkeys(winter, "Winter")


def _rounded(values: np.ndarray) -> list[float]:
    return np.round(values, 4).tolist()


def setting_of(env: DistrictEnv) -> dict[str, Any]:
    """Return the report's facts about the district that are the same for every controller."""
    idle, pv, hours = env.scorer.idle_net, _pv(env), env.district.hours_per_row
    price, is_metered = env.scorer.price, env.district.is_metered
    return {
        "format_version": FORMAT_VERSION,
        "days": env.district.rows * hours / 24,
        "hours_per_row": hours,
        "months": list(dict.fromkeys(env.district.series("month")[:, 0].astype(int).tolist())),
        "buildings": list(env.district.buildings),
        "capacities": [each.capacity for each in env.engine.equipment],
        "has_data": {"money": bool(price.any()), "carbon": bool(env.scorer.carbon.any())},
        "has_negative_prices": bool((price < 0).any()),
        **({"car_stays": len(env.cars.stays)} if env.cars else {}),
        **({"heated_or_cooled": len(env.rooms.controlled)} if env.rooms else {}),
        **({"cycles": len(env.appliances.cycles)} if env.appliances else {}),
        "tariffs": len(tariff_groups(price)),
        "idle": amounts(env, idle),
        "self_consumption": amounts(env, self_consumption_net(env)) if is_metered else None,
        "weeks": [
            {
                "season": season,
                "month": month,
                "weekday": int(env.district.series("day_type")[rows][0, 0]),
                "load": _rounded((idle[rows].sum(axis=1) + pv[rows]) / hours),
                "pv": _rounded(pv[rows] / hours),
                "price": _rounded(price[rows].mean(axis=1)),
            }
            for season, month, rows in two_weeks(env)
        ],
    }


def outcome_of(env: DistrictEnv, watched: Watched) -> dict[str, Any]:
    """Return the money, carbon, peak and sample weeks of the episode that has just finished."""
    net, charge, hours = env.net_consumption()[:, 0], watched.charge(), env.district.hours_per_row
    weeks = [
        {"net": _rounded(net[rows].sum(axis=1) / hours), "charge": _rounded(charge[rows])}
        for *_, rows in two_weeks(env)
    ]
    return amounts(env, net) | {"weeks": weeks}
