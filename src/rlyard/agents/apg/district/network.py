"""The policy's network: one set of weights for every building, in a district of any size.

An encoder reads the past, which no action changes, so training runs it on all steps at once. A
small head adds the charge and the last net consumption, and is all that runs step by step.
"""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import linear, silu

from rlyard.agents.apg.config import APGConfig
from rlyard.agents.apg.district import compiled_history
from rlyard.agents.apg.district.history import OWN_SIZE, SHARED_SIZE, History
from rlyard.learning.networks import Standardiser


class Stretch(NamedTuple):
    """A span of hours in some districts: `HISTORY - 1` past rows, and then one for each step."""

    load: Tensor  # (districts, buildings, rows), in kWh
    solar: Tensor  # (districts, buildings, rows), in kWh
    price: Tensor  # (districts, rows)
    carbon: Tensor  # (districts, rows)
    hour: Tensor  # (districts, steps)
    capacity: Tensor  # (districts, buildings): of the batteries, in kWh

    @property
    def unit(self) -> Tensor:
        """Return the kWh in the network's unit of energy, (districts, 1).

        The unit grows with the batteries, so a district's scale makes no difference.
        """
        return self.capacity.mean(-1, keepdim=True).clamp(min=1e-6) / 6


class HeadValues(NamedTuple):
    """The head's values at one step, each (districts, buildings, ...)."""

    state: Tensor
    first: Tensor  # The first layer, before its activation.
    hidden: Tensor  # The first layer, after its activation.
    district: Tensor  # The mean of `hidden` over the buildings.
    second: Tensor
    last_hidden: Tensor
    energy: Tensor


class Network(nn.Module):
    """The district's policy network: an encoder of the past, and a small head that acts."""

    def __init__(self, config: APGConfig) -> None:
        super().__init__()
        width, head = config.width, config.head_width
        self.config, self.history = config, History()
        self.standardise_own = Standardiser(OWN_SIZE + 1)
        self.standardise_shared = Standardiser(SHARED_SIZE)
        self.read_own = nn.Linear(OWN_SIZE + 1, width)
        self.read_shared = nn.Linear(SHARED_SIZE + 1, width, bias=False)
        self.mix_own, self.mix_district = nn.Linear(width, width), nn.Linear(width, width, False)
        # For the head's first layer, then a forecast of the next row's net load.
        self.to_head, self.district_to_head = nn.Linear(width, head + 1), nn.Linear(width, head)
        self.read_state = nn.Linear(4, head, bias=False)
        self.head_own, self.head_district = nn.Linear(head, head), nn.Linear(head, head, False)
        self.output = nn.Linear(head, 1)
        nn.init.normal_(self.output.weight, std=0.01)
        nn.init.constant_(self.output.bias, 0.1)

    def features(self, stretch: Stretch) -> tuple[Tensor, Tensor]:
        """Return the buildings' features and the districts' shared ones.

        Their shapes are (steps, districts, buildings, own) and (steps, districts, shared).
        """
        load = stretch.load
        if not load.is_cpu or load.dtype != torch.float32 or torch.compiler.is_compiling():
            return self.features_in_torch(stretch)
        parts = (*stretch, stretch.unit, self.history.recency)
        own, shared = compiled_history.features(*(each.contiguous().numpy() for each in parts))
        return torch.from_numpy(own), torch.from_numpy(shared)

    def features_in_torch(self, stretch: Stretch) -> tuple[Tensor, Tensor]:
        unit = stretch.unit[..., None]
        load, solar = stretch.load / unit, stretch.solar / unit
        own = self.history.own(load.flatten(0, 1), solar.flatten(0, 1)).unflatten(0, load.shape[:2])
        capacity = (stretch.capacity[..., None] / unit / 6).expand(own.shape[:-1])
        net = (load - solar).mean(1)
        shared = self.history.shared(net, stretch.price, stretch.carbon, stretch.hour)
        return torch.cat([own, capacity[..., None]], -1).permute(2, 0, 1, 3), shared.transpose(0, 1)

    def fit_scales(self, stretch: Stretch) -> None:
        own, shared = self.features(stretch)
        self.standardise_own.fit(own.flatten(0, 2))
        self.standardise_shared.fit(shared.flatten(0, 1))

    def encode(self, stretch: Stretch) -> tuple[Tensor, Tensor]:
        """Return codes for `act`, (steps, districts, buildings, head), and net load forecasts."""
        own, shared = self.features(stretch)
        own = self.standardise_own(own).clamp_(-8, 8)
        shared = self.standardise_shared(shared).clamp_(-8, 8)
        smallness = torch.ones_like(own[..., 0]).sum(-1, keepdim=True).rsqrt()
        shared = torch.cat([shared, 6 * smallness - 2.5], -1)[:, :, None]
        # Each bias is added on the district's side, which is smaller.
        from_district = linear(shared, self.read_shared.weight, self.read_own.bias)
        hidden = linear(own, self.read_own.weight).add_(from_district).relu_()
        from_district = linear(_mean(hidden), self.mix_district.weight, self.mix_own.bias)
        hidden = hidden + linear(hidden, self.mix_own.weight).add_(from_district).relu_()
        sizes = [self.output.in_features, 1]
        codes, forecasts = linear(hidden, self.to_head.weight).split(sizes, -1)
        code_bias, forecast_bias = self.to_head.bias.split(sizes)
        from_district = self.district_to_head(_mean(hidden)) + code_bias
        return codes + from_district, forecasts[..., 0] + forecast_bias

    def act(self, codes: Tensor, charge: Tensor, net: Tensor) -> Tensor:
        """Return the energy to draw, from the state of charge and the last net consumption.

        All are (districts, buildings), and energies are in units.
        """
        return self.head(codes, charge, net).energy

    def head(self, codes: Tensor, charge: Tensor, net: Tensor) -> HeadValues:
        own = torch.stack([4 * charge, net])
        state = torch.cat([own, (2 * _mean(own)).expand_as(own)]).permute(1, 2, 0).contiguous()
        first = linear(state, self.read_state.weight).add_(codes)
        hidden = silu(first)
        district = hidden.mean(1)
        second = linear(hidden, self.head_own.weight)
        second += linear(district, self.head_district.weight, self.head_own.bias)[:, None]
        last_hidden = silu(second)
        energy = linear(last_hidden, self.output.weight, self.output.bias)[..., 0]
        return HeadValues(state, first, hidden, district, second, last_hidden, energy)

    def head_weights(self) -> tuple[Tensor, ...]:
        own, output = self.head_own, self.output
        weights = self.read_state.weight, own.weight, own.bias, self.head_district.weight
        return *weights, output.weight, output.bias


def _mean(values: Tensor) -> Tensor:
    """Return the mean over the buildings.

    Unlike that of `mean`, its backward pass makes no array of their full size.
    """
    return values.sum(2, keepdim=True) / values.shape[2]
