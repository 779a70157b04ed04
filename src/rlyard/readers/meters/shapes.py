"""What series' numbers say of them: that they are the same, take turns, or follow the sun."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from rlyard.readers.meters.series import TimeSeries, aligned
from rlyard.system.durations import DAY, HOUR

DARK_HOURS = 8.5  # This far from noon, PV covers no load in any season.
_CLEAR_FLOW_KW = 0.1
_COARSE_KW = 0.06  # A meter that rounds to more than this can miss a base load.


def side_by_side(series: Sequence[TimeSeries], step: int | None = None) -> np.ndarray:
    """Return the series' values on one grid, as (series, steps), with zeros in the gaps."""
    filled = (each.with_values(np.nan_to_num(each.values)) for each in aligned(series))
    return np.stack([each.at_step(step or each.step).values for each in filled])


def is_same(one: np.ndarray, other: np.ndarray) -> bool:
    """Return whether two series measure the same energy, as its kWh and its sampled kW do."""
    size = np.abs(one).sum()
    return bool(
        abs((one - other).sum()) <= 0.02 * size and np.abs(one - other).sum() <= 0.15 * size
    )


def take_turns(series: Sequence[TimeSeries]) -> bool:
    """Return whether each series runs, but hardly ever with another, as day and night rates do."""
    values = np.abs(side_by_side(series))
    least = values.sum(axis=1).min()
    return bool(least > 0 and (values.sum(axis=0) - values.max(axis=0)).sum() < 0.1 * least)


def night_and_noon(series: TimeSeries) -> tuple[float, float]:
    """Return the means from 22:00 to 04:00, and from 09:00 to 15:00."""
    hour, values = series.clock % DAY // HOUR, np.nan_to_num(series.values)
    periods = ((hour >= 22) | (hour < 4), (hour >= 9) & (hour < 15))
    night, noon = (float(values[own].sum() / max(own.sum(), 1)) for own in periods)
    return night, noon


def follows_the_sun(series: TimeSeries) -> bool:
    night, noon = np.abs(night_and_noon(series))
    return bool(night < 0.005 * noon and noon > 1.8 * np.abs(np.nan_to_num(series.values)).mean())


def stops_for(consumption: TimeSeries, export: TimeSeries) -> bool:
    """Return whether `consumption` drops to nothing during exports, as only an import does."""
    used, sent = side_by_side([consumption, export])
    is_exporting = np.abs(sent) > 0
    if is_exporting.all() or not is_exporting.any():
        return False
    return bool(np.quantile(used[is_exporting], 0.2) <= 0.05 * np.median(used[~is_exporting]))


def hours_after_noon(net: TimeSeries) -> np.ndarray:
    """Return each step's hours after noon, from -12 to 12.

    Exports that are centred far from the clock's noon, as on UTC in Sydney, give the true noon.
    """
    hour = (net.clock % DAY + net.step / 2) / HOUR
    sent = np.where(net.values < -_CLEAR_FLOW_KW, -net.values, 0)
    centre = (sent * np.exp(2j * np.pi * hour / 24)).sum()
    noon = np.angle(centre) * 12 / np.pi % 24
    is_elsewhere = abs(centre) > 0.5 * sent.sum() and not 10 < noon < 16
    return np.asarray((hour - (noon if is_elsewhere else 12.5) + 12) % 24 - 12)


def resolution(values: np.ndarray) -> float:
    """Return the least difference between two readings: 0.4 kW for 0.1 kWh in 15 minutes."""
    apart = np.diff(np.unique(np.round(np.r_[0, values[~np.isnan(values)]], 6)))
    return float(apart.min()) if len(apart) > 2 else 0.0


def stops_in_the_sun(consumption: TimeSeries, production: TimeSeries) -> float:
    """Return the share of the steps of high production in which nothing is consumed.

    A load goes on then, and an import stops. Days with no consumption at all may be an outage.
    """
    used, made = np.abs(side_by_side([consumption, production]))
    if not (used.any() and made.any()):
        return 0.0
    clock = aligned([consumption, production])[0].clock
    day = (clock - clock.min()) // DAY
    is_nothing = used <= min(0.02 * used.mean(), 0.01)
    is_high = made >= 0.5 * np.quantile(made[made > 0], 0.98)
    is_high &= np.bincount(day, ~is_nothing)[day] > 0
    share = float(is_nothing[is_high].sum() / max(is_high.sum(), 4))
    # A coarse meter also shows a small load as nothing, and does so at night too.
    is_coarse = resolution(used) > _COARSE_KW and is_nothing[made == 0].sum() > 0.05 * len(used)
    return 0.0 if is_coarse and share < 0.9 else share


def is_unlike_pv(production: TimeSeries) -> bool:
    """Return whether a production runs in the dark, or often stops at noon, as an export may."""
    made = np.abs(np.nan_to_num(production.values))
    day = (production.clock - production.clock.min()) // DAY
    hours = np.abs(hours_after_noon(production.with_values(-made)))
    at_noon = made[(hours < 2) & (np.bincount(day, made * (hours < 2))[day] > 0)]
    stops = resolution(made) <= _COARSE_KW and 4 * (at_noon == 0).sum() > max(len(at_noon), 12)
    return bool(stops or made[hours >= DARK_HOURS].sum() > 0.02 * made.sum())
