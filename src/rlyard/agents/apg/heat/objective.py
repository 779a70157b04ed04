"""The 2023 score, smoothed so that it has a gradient. Series are (hours, districts, buildings)."""

from __future__ import annotations

import torch
from torch import Tensor

from rlyard.tasks.district.thermal.score import COMFORT_BAND, WEIGHTS
from rlyard.tasks.heat.made_up import OUTAGE_HOURS

_PEAK_SOFTNESS = 0.05  # kW for each building.
_PEAK_POWER = 8  # The highest peak of a season is about this norm of single days' peaks.


def discomfort(gap: Tensor, weights: Tensor, softness: float | Tensor, slope: float) -> Tensor:
    """Return the weighted share of hours outside the comfort band.

    The band's edge is smoothed over `softness` °C.
    """
    beyond = gap.abs() - COMFORT_BAND
    cost = (beyond / softness).sigmoid() + slope * beyond.relu()
    return (cost * weights).sum() / weights.sum().clamp(min=1e-6)


def grid_terms(
    net: Tensor, before: Tensor, carbon: Tensor, idle: Tensor, idle_carbon: Tensor
) -> dict[str, Tensor]:
    """Return a day's grid costs, as ratios to those of a usual day with no control.

    `idle` is the season's net load with no control, and `before` is the net load of the hour before
    the day.
    """
    usual_emission = (idle_carbon * idle).relu().mean(0).clamp(min=1e-3)
    district, idle = net.mean(-1), idle.mean(-1)
    days = idle[: len(idle) // 24 * 24].unflatten(0, (-1, 24))
    usual_peaks = days.amax(1).clamp(min=0.1)
    peak = (_PEAK_SOFTNESS * (district / _PEAK_SOFTNESS).logsumexp(0)).clamp(min=0.1)
    ramps = district.diff(dim=0, prepend=before.mean(-1)[None]).abs()
    return {
        "emission": ((carbon * net).relu() / usual_emission).mean(),
        "ramping": (ramps / idle.diff(dim=0).abs().mean(0).clamp(min=1e-3)).mean(),
        "load_factor": (1 - district.mean(0) / peak).mean()
        / (1 - days.mean(1) / usual_peaks).mean(),
        "daily_peak": (peak / usual_peaks.mean(0)).mean(),
        "peak": _norm(peak / usual_peaks.mean(0)) / _norm(usual_peaks / usual_peaks.mean(0)),
    }


def _norm(values: Tensor) -> Tensor:
    return values.pow(_PEAK_POWER).mean().pow(1 / _PEAK_POWER)


def chance_of_lasting(hours: int, like: Tensor) -> Tensor:
    """Return the probability that a made-up outage lasts into each hour, as (hours, 1, 1)."""
    shortest, longest = OUTAGE_HOURS
    hour = torch.arange(hours, device=like.device)
    return ((longest - hour) / (longest - shortest + 1)).clamp(0, 1)[:, None, None]


def score_of(terms: dict[str, Tensor]) -> Tensor:
    return torch.stack([WEIGHTS[name] * terms[name] for name in WEIGHTS]).sum()
