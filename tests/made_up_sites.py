"""Made-up homes and prices for the task site."""

import numpy as np

from rlyard.tasks.site.config import Battery, SiteConfig
from rlyard.tasks.site.description import Home, Site
from rlyard.tasks.site.period import Period
from rlyard.tasks.site.preparing import site_task
from rlyard.tasks.site.task import SiteTask

NIGHT_TARIFF = {"00:00": 0.10, "06:00": 0.30}


def times(days, minutes, start="2024-01-01"):
    return np.datetime64(start, "m") + np.arange(0, days * 1440, minutes)


def write_table(path, stamps, **columns):
    rows = zip(stamps, *columns.values(), strict=True)
    lines = [",".join(["time", *columns]), *(",".join(map(str, row)) for row in rows)]
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("\n".join(lines) + "\n")
    return str(path)


def home_series(stamps, seed=0):
    """Load and PV in kW: an evening peak, and sun that differs from day to day."""
    rng, minutes = np.random.default_rng(seed), (stamps - stamps[0]).astype(int)
    hour, day = minutes % 1440 / 60, minutes // 1440
    load = (0.4 + 1.2 * np.exp(-((hour - 19) ** 2) / 6)) * rng.uniform(0.5, 1.5, len(hour))
    sun = (
        rng.uniform(0.2, 2.5, day[-1] + 1)[day]
        * np.cos((hour - 12.5) / 24 * 2 * np.pi).clip(0) ** 3
    )
    return load.round(3), sun.round(3)


def write_home(path, days=16, minutes=60, seed=0, start="2024-01-01"):
    load, pv = home_series(stamps := times(days, minutes, start), seed)
    return write_table(path, stamps, **{"load (kW)": load, "pv (kW)": pv})


def day_ahead_prices(days, seed=0):
    """For each hour, in currency for a kWh. Some noons are negative."""
    rng, hour = np.random.default_rng(seed), np.arange(24)
    noon = rng.uniform(0, 0.2, (days, 1)) * np.exp(-((hour - 13) ** 2) / 8)
    shape = 0.08 + 0.12 * np.exp(-((hour - 19) ** 2) / 6) - noon
    return (shape + rng.normal(0, 0.02, (days, 24))).ravel().round(4)


def real_time_prices(days, minutes=60, seed=0):
    """A daily shape, with departures that last some hours, and a few spikes."""
    rng, hour = np.random.default_rng(seed), np.arange(0, days * 1440, minutes) / 60
    shape = 0.08 + 0.08 * np.exp(-((hour % 24 - 19) ** 2) / 6)
    fading = np.exp(-np.arange(0, 12 * 60, minutes) / 120)
    noise = np.convolve(rng.normal(0, 0.04, len(hour)), fading / np.linalg.norm(fading))
    spikes = np.convolve(rng.random(len(hour)) < minutes / 6000, np.ones(60 // minutes))
    return (shape + noise[: len(hour)] + 0.8 * spikes[: len(hour)]).round(4)


def write_prices(path, days=16, seed=0, start="2024-01-01"):
    return write_table(
        path, times(days, 60, start), **{"day-ahead price": day_ahead_prices(days, seed)}
    )


def task_of(data, **values):
    defaults = {"battery": {"capacity": 6, "power": 3}, "import_price": NIGHT_TARIFF}
    return site_task(SiteConfig.parse(defaults | {"data": data} | values, "params.yaml", "site"))


def random_task(seed, steps=12, ordinary=False, **changes):
    """A day with any battery, limits and prices. `ordinary` ones have 0 <= export <= import."""
    rng = np.random.default_rng(seed)

    def maybe(value, other):
        return value if rng.random() < 0.5 else other

    reserve = maybe(rng.uniform(0, 0.4), 0.0)
    battery = Battery(
        capacity=rng.uniform(1, 8),
        power=maybe(rng.uniform(0.5, 4), None),
        efficiency=maybe(rng.uniform(0.6, 1), 1.0),
        initial=rng.uniform(reserve, 1),
        reserve=reserve,
        wear=maybe(rng.uniform(0, 0.05), 0.0),
        standby=maybe(rng.uniform(1, 300), 0.0),
        charge_from_grid=rng.random() < 0.7,
        export_to_grid=rng.random() < 0.7,
    )
    step = int(rng.choice([900, 1800, 3600]))
    site = Site(
        homes=[Home(name="home", battery=battery, most_power=100)],
        step=step,
        price_step=step,
        import_limit=maybe(rng.uniform(4.3 if ordinary else 1, 5), None),
        export_limit=maybe(rng.uniform(0, 3), None),
        import_price={"file": "prices.csv", "published": "13:00"},
        export_price={"file": "prices.csv", "published": "13:00"},
        carbon_price=maybe(0.1, 0.0),
        **changes,
    )
    load, pv = rng.uniform(0, 4, (steps, 1)), rng.uniform(-3, 6, (steps, 1)).clip(0)
    buy = rng.uniform(0.0 if ordinary else -0.2, 0.4, steps)
    sell = buy * rng.random(steps) if ordinary else rng.uniform(-0.2, 0.3, steps)
    period = Period(np.arange(steps) * step, load, pv, buy, sell, rng.random(steps))
    return SiteTask(site, period, dict.fromkeys(("train", "validation", "test"), period.days))
