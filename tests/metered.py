"""Made-up meter exports, and the districts read from them."""

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np

from rlyard.tasks.district.meters.assembly import metered_district
from rlyard.tasks.district.meters.config import MetersConfig

BATTERY = {"capacity": 6, "power": 3}
COLUMNS = ("month", "day_type", "hour", "non_shiftable_load", "solar_generation")


def readings(days=14, minutes=60, start="2024-03-20", zone="UTC", seed=0):
    """Rows of an interval's start on the local clock, and its load and PV in kWh."""
    clock, rng = ZoneInfo(zone), np.random.default_rng(seed)
    first = datetime.fromisoformat(start).replace(tzinfo=clock).astimezone(UTC)
    rows = []
    for quarter in range(days * 96):
        time = (first + timedelta(minutes=15 * quarter)).astimezone(clock)
        sun = max(np.sin((time.hour - 6) / 12 * np.pi), 0)
        load = rng.integers(5, 20) + 30 * (17 <= time.hour < 22)
        rows.append((time, load, round(sun * rng.integers(30, 70))))
    size = minutes // 15
    parts = (rows[i : i + size] for i in range(0, len(rows), size))
    return [(p[0][0], *(sum(row[i] for row in p) / 100 for i in (1, 2))) for p in parts]


def export(path, rows, header="timestamp,load (kWh),pv (kWh)", form="%Y-%m-%d %H:%M", edit=str):
    lines = [",".join([time.strftime(form), *map(str, values)]) for time, *values in rows]
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(edit("\n".join([header, *lines, ""])), newline="")
    return path


def read(*files, **settings):
    config = MetersConfig.parse({"battery": BATTERY} | settings, "params")
    return metered_district(files, config)[0]


def assert_holds(district, hourly, building=0):
    expected = [(t.month, t.isoweekday(), t.hour + 1, load, pv * 1000) for t, load, pv in hourly]
    found = np.stack([district.series(name)[:, building] for name in COLUMNS], axis=1)
    np.testing.assert_allclose(found, expected, atol=1e-9)
