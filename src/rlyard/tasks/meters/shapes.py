"""What series' numbers say of them: that they are the same, take turns, or follow the sun."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from rlyard.system.durations import DAY, HOUR
from rlyard.tasks.meters.series import TimeSeries, aligned


def side_by_side(series: Sequence[TimeSeries], step: int | None = None) -> np.ndarray:
    """(series, steps), with zeros in the gaps."""
    filled = (each.with_values(np.nan_to_num(each.values)) for each in aligned(series))
    return np.stack([each.at_step(step or each.step).values for each in filled])


def is_same(one: np.ndarray, other: np.ndarray) -> bool:
    """True for two accounts of one energy, such as its kWh and its sampled kW."""
    size = np.abs(one).sum()
    return bool(
        abs((one - other).sum()) <= 0.02 * size and np.abs(one - other).sum() <= 0.15 * size
    )


def take_turns(series: Sequence[TimeSeries]) -> bool:
    """True if each runs, but hardly ever while another does, as day and night rates do."""
    values = np.abs(side_by_side(series))
    least = values.sum(axis=1).min()
    return bool(least > 0 and (values.sum(axis=0) - values.max(axis=0)).sum() < 0.1 * least)


def night_and_noon(series: TimeSeries) -> tuple[float, float]:
    """The means from 22:00 to 04:00, and from 09:00 to 15:00."""
    hour, values = series.clock % DAY // HOUR, np.nan_to_num(series.values)
    periods = ((hour >= 22) | (hour < 4), (hour >= 9) & (hour < 15))
    night, noon = (float(values[own].sum() / max(own.sum(), 1)) for own in periods)
    return night, noon


def follows_the_sun(series: TimeSeries) -> bool:
    night, noon = np.abs(night_and_noon(series))
    return bool(night < 0.005 * noon and noon > 1.8 * np.abs(np.nan_to_num(series.values)).mean())


def stops_for(consumption: TimeSeries, export: TimeSeries) -> bool:
    """True if `consumption` drops to nothing during exports, as an import does and no load."""
    used, sent = side_by_side([consumption, export])
    is_exporting = np.abs(sent) > 0
    if is_exporting.all() or not is_exporting.any():
        return False
    return bool(np.quantile(used[is_exporting], 0.2) <= 0.05 * np.median(used[~is_exporting]))
