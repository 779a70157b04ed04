"""What the network is given: the time, the prices ahead, and the usual load and PV ahead."""

from __future__ import annotations

import math

import torch
from torch import Tensor, nn

from rlyard.system.durations import HOUR
from rlyard.tasks.site import observations as seen
from rlyard.tasks.site.description import Site

REMEMBERED_DAYS = 7
_ENERGY_HOURS = (1, 2, 3, 4, 6, 8, 10, 12, 15, 18, 21, 24)
_PRICE_HOURS = (1, 2, 3, 5, 8, 12, 24)
ENERGY_FEATURES = len(_ENERGY_HOURS) + 8
PRICE_FEATURES = 13 + 6 * len(_PRICE_HOURS)


class Memory(nn.Module):
    """Keeps the last week's load and PV at each time of day. A state of zeros is empty."""

    usual: Tensor
    ahead: Tensor

    def __init__(self, site: Site) -> None:
        super().__init__()
        self.steps, self.hours = site.steps_a_day, site.hours
        self.size = 3 * REMEMBERED_DAYS * self.steps
        self.register_buffer("usual", torch.zeros(2, self.steps))  # On train. For the first day.
        ends = torch.tensor(_ENERGY_HOURS) * HOUR // site.step
        self.register_buffer("ahead", ends - 1, persistent=False)

    def forward(self, observations: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        """Return the outlook, (rows, load and PV, features) in kWh and kW, and the next state.

        It has the usual energy up to some hours ahead, the last step's power, its usual value, and
        the last day's energy.
        """
        # (rows, load and PV and a mark of presence, days from the newest, time of day)
        past = state.reshape(-1, 3, REMEMBERED_DAYS, self.steps)
        times = torch.arange(self.steps, device=state.device)
        place = (observations[:, seen.HOUR_OF_DAY, None] / self.hours).round().long()
        powers = observations[:, seen.LOAD : seen.PV + 1]
        newest = torch.cat([powers, torch.ones_like(powers[:, :1])], 1)[..., None, None]
        pushed = torch.cat([newest.expand(-1, -1, 1, self.steps), past[:, :, :-1]], 2)
        past = torch.where(
            (times == (place + self.steps - 1) % self.steps)[:, None, None], pushed, past
        )

        sums = past.sum(2)
        usual = (sums[:, :2] + 0.1 * self.usual) / (sums[:, 2:] + 0.1)
        last_day = torch.where(past[:, 2:, 0] > 0, past[:, :2, 0], usual).sum(-1) * self.hours
        usual = usual.gather(2, ((place + times) % self.steps)[:, None].expand(-1, 2, -1))
        energy = usual.cumsum(-1)[..., self.ahead] * self.hours
        others = torch.stack([powers, usual[..., -1], last_day], -1)
        return torch.cat([energy, others], -1), past.flatten(1)


def energy_features(outlook: Tensor, capacity: Tensor, power: Tensor) -> Tensor:
    """Map a (..., 2, outlook) to (..., ENERGY_FEATURES), in units of the battery's capacity."""
    load, pv = (outlook / capacity[..., None, None]).unbind(-2)
    count = len(_ENERGY_HOURS)
    own = [
        torch.stack([each[..., count - 1], each[..., -3] - each[..., -2], each[..., -1]], -1)
        for each in (load, pv)
    ]
    speed = (power / capacity).clamp(max=2).expand(load.shape[:-1])
    now = torch.stack([load[..., -3] - pv[..., -3], speed], -1)
    return torch.cat([(load - pv)[..., :count], *own, now], -1).asinh()


def price_features(observations: Tensor, unit: Tensor) -> Tensor:
    """Map (rows, observations) to (rows, PRICE_FEATURES). `unit` is a typical price."""
    buy, sell = (observations[:, seen.FIRST_PRICE :] / unit).chunk(2, 1)
    angle = observations[:, seen.HOUR_OF_DAY] * (math.tau / 24)
    columns = [wave(n * angle) for n in (1, 2, 3) for wave in (torch.sin, torch.cos)]
    columns += [(observations[:, seen.WEEKDAY] > 4.5).float(), buy[:, 0], sell[:, 0]]
    columns += [(20 * each[:, 0]).tanh() for each in (buy, sell, buy - sell)]
    columns += [buy[:, 1] - buy[:, 0]]
    for hours in _PRICE_HOURS:
        end = hours * buy.shape[1] // 24 + 1
        dearer, gain = buy[:, :end] - buy[:, :1], sell[:, :end] - sell[:, :1]
        columns += [dearer[:, -1], dearer.amin(1), dearer.amax(1), (30 * dearer).tanh().mean(1)]
        columns += [gain.amin(1), gain.amax(1)]
    return torch.stack(columns, 1).asinh()
