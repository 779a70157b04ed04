"""The features' formulas for one step, which exported policies use with torch as `xp`.

Playing in Python uses the faster `compiled.py`.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

from rlyard.tasks.features.compiled import PEAK_HOURS, RECENT_HOURS, USUAL_DAYS, WEEK
from rlyard.tasks.features.definition import Features

Array = Any


class Memory(NamedTuple):
    """The memory holds what the features keep from earlier steps.

    Every array's first axes are (districts, buildings). An episode starts with all zeros.
    """

    days: Array  # (..., time of day): how often each has been seen.
    load: Array  # (..., time of day): the usual value.
    pv: Array
    week: Array  # (..., WEEK * time of day): the net load, from the latest day back.
    surprise: Array  # (..., 1): its recent mean.
    peak: Array  # (..., 1)
    # Only where there is an indoor temperature.
    set_point: Array = None  # (..., time of day): the usual value.
    temperature: Array = None  # (..., 1): the previous step's.

    @staticmethod
    def widths(features: Features) -> list[int]:
        day = features.steps_a_day
        return [day, day, day, WEEK * day, 1, 1, *([day, 1] if features.temperature else [])]


def advance(
    xp: Any, features: Features, memory: Memory, seen: Mapping[str, Array]
) -> tuple[Array, Memory]:
    """Return the features, of shape (districts, buildings, feature), and the next memory.

    `seen` has this step's observations by name, each (districts, buildings, 1).
    """
    day, load, pv = features.steps_a_day, seen[features.load], seen[features.pv]
    an_hour, net = day / 24, load - pv
    time = xp.floor(seen[features.hour] * an_hour + 1e-3)
    ahead = (xp.arange(day, dtype=load.dtype) - time) % day  # Steps until each time of day.
    is_now, is_next = ahead == 0, ahead == 1

    def at(when: Array, values: Array) -> Array:
        return (values * when).sum(-1)[..., None]

    def in_hours(first: int, last: int, values: Array) -> Array:
        within = (ahead > (first - 1) * an_hour) & (ahead <= last * an_hour)
        return at(within, values) / ((last - first + 1) * an_hour)

    # The present stands in for any time of day that has not been seen yet.
    usual_load = xp.where(memory.days > 0, memory.load, load)
    usual_pv = xp.where(memory.days > 0, memory.pv, pv)
    usual_net = usual_load - usual_pv
    surprise = net - at(is_now, usual_net)
    recent = memory.surprise + (surprise - memory.surprise) / (RECENT_HOURS * an_hour)
    peak = xp.maximum(memory.peak * (1 - 1 / (PEAK_HOURS * an_hour)), _district_mean(net))

    def days_ago(days: int) -> Array:
        recorded = memory.week[..., (days - 1) * day : days * day]
        return at(is_next, xp.where(memory.days >= days, recorded, usual_net))

    # The sky stays as clear as it is, and half of the load's surprise lasts.
    next_pv = at(is_next, usual_pv)
    dim = 0.3 * xp.amax(usual_pv, -1)[..., None] + 1e-6
    clearness = ((pv + dim) / (at(is_now, usual_pv) + dim)).clip(max=2.0)
    expected_load = at(is_next, usual_load) + (load - at(is_now, usual_load)) / 2

    values = {
        "usual_net_next": at(is_next, usual_net),
        "usual_net_2_to_6": in_hours(2, 6, usual_net),
        "usual_net_7_to_12": in_hours(7, 12, usual_net),
        "usual_pv_next": next_pv,
        "net_a_day_ago": days_ago(1),
        "net_a_week_ago": days_ago(WEEK),
        "surprise": surprise,
        "recent_surprise": recent,
        "expected_net_next": expected_load - clearness * next_pv,
        "idle_net": net,
        "net": seen.get(features.net or ""),
        "charge": seen.get(features.charge or ""),
        "district_peak": peak,
    }
    rate, comfort = is_now / (memory.days + 1).clip(max=USUAL_DAYS), []
    if features.temperature and features.set_point:
        temperature, set_point = seen[features.temperature], seen[features.set_point]
        usual = xp.where(memory.days > 0, memory.set_point, set_point)
        has_begun = memory.days.sum(-1)[..., None] > 0
        values["temperature_gap"] = temperature - set_point
        values["temperature_change"] = (temperature - memory.temperature) * has_begun
        values["usual_set_point_change"] = at(is_next, usual) - set_point
        comfort = [usual + rate * (set_point - usual), temperature]
    columns = [
        values[name] if name in values else _district_mean(values[name.removeprefix("district_")])
        for name in features.names
    ]

    shifted = xp.concatenate([net + 0 * usual_net, memory.week[..., :-day]], -1)
    following = Memory(
        (memory.days + is_now).clip(max=WEEK),
        usual_load + rate * (load - usual_load),
        usual_pv + rate * (pv - usual_pv),
        xp.where(xp.concatenate([is_now] * WEEK, -1), shifted, memory.week),
        recent,
        peak,
        *comfort,
    )
    return xp.concatenate(columns, -1), following


def _district_mean(values: Array) -> Array:
    return values.mean(1)[:, None] + 0 * values
