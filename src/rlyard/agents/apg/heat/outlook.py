"""The network's inputs that no action changes: the present, and the usual hours ahead."""

from __future__ import annotations

import math

import torch
from torch import Tensor

from rlyard.tasks.district.columns import SET_POINT

RECORDED = (
    *("hour", "outdoor_dry_bulb_temperature_predicted_1", "carbon_intensity"),
    *("direct_solar_irradiance", "diffuse_solar_irradiance"),
    # These six have a usual value for each hour of the day.
    *(SET_POINT, "occupant_count", "non_shiftable_load", "solar_generation", "dhw_demand"),
    "outdoor_dry_bulb_temperature",
)
SET_POINT_COLUMN, _USUAL, _USUAL_DAYS = RECORDED.index(SET_POINT), 6, 6
# The sizes of a building's equipment, in kW and kWh.
EQUIPMENT = ("battery_capacity", "battery_power", "cooling_power", "hot_water_capacity")
MEMORY_SIZE = (_USUAL + 2) * 24
OUTLOOK_SIZE = 43


def outlook(recorded: Tensor, equipment: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
    """Return the features and the next memory. All tensors are (..., size).

    For each hour of the day, the memory has the usual values, the latest set point, and a count of
    days. A memory of zeros starts an episode.
    """
    hour, others, now = recorded.split([1, SET_POINT_COLUMN - 1, _USUAL], -1)
    now = torch.cat([now[..., :1], (now[..., 1:2] > 0).to(now.dtype), now[..., 2:]], -1)
    usual, latest, days = memory.unflatten(-1, (_USUAL + 2, 24)).split([_USUAL, 1, 1], -2)
    # The present stands in for an hour that has not been seen yet.
    usual = torch.where(days > 0, usual, now[..., None])
    latest = torch.where(days > 0, latest, now[..., :1, None])
    hours = torch.arange(24, device=recorded.device)
    ahead = ((hour.long() + hours) % 24)[..., None, :]
    table = torch.cat([usual, latest], -2)
    set_point, occupied, load, pv, hot_water, outdoor, last = table.gather(
        -1, ahead.expand_as(table)
    ).unbind(-2)

    def mean(values: Tensor, first: int, end: int) -> Tensor:
        return values[..., first:end].mean(-1, keepdim=True)

    angles = hour * (math.tau / 24) * (1 + hours[:2])
    features = [
        *(angles.sin(), angles.cos(), others, now, equipment),
        # `last` holds the set points from a day ago up to an hour ago.
        *(
            set_point[..., :4] - now[..., :1],
            last[..., :3] - now[..., :1],
            last[..., -1:] - now[..., :1],
        ),
        set_point.diff(dim=-1).abs().mean(-1, keepdim=True),
        *(occupied[..., 1:3], load[..., :2], mean(load, 2, 5), mean(load, 5, 11)),
        *(pv[..., :2], mean(pv, 2, 5), mean(pv, 5, 11), hot_water[..., 1:2], mean(hot_water, 2, 7)),
        *(outdoor[..., 1:2] - outdoor[..., :1], mean(load - pv, 0, 24), mean(outdoor, 0, 24)),
        mean(last, 0, 24) - now[..., :1],
    ]
    is_now = (hours == hour.long() % 24)[..., None, :]
    usual = usual + is_now * (now[..., None] - usual) / (days + 1)
    latest = torch.where(is_now, now[..., :1, None], latest)
    days = (days + is_now).clamp(max=_USUAL_DAYS - 1)
    return torch.cat(features, -1), torch.cat([usual, latest, days], -2).flatten(-2)
