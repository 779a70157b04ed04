"""`laws.buildings_2023` and the LSTMs in torch, for cooling, a hot water tank and a battery.

The battery's wear is left out: a month of it changes the capacity by about 0.03%.
"""

from __future__ import annotations

import copy
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor, nn

from rlyard.system.devices import upload
from rlyard.system.nested import Parts
from rlyard.tasks.district.differentiable import Curves
from rlyard.tasks.district.equipment import equipment_of, solar_of
from rlyard.tasks.district.rules import CHALLENGE_2023
from rlyard.tasks.district.schema import District
from rlyard.tasks.district.thermal import devices
from rlyard.tasks.district.thermal.devices import COOLING, HOT_WATER, ThermalDevices
from rlyard.tasks.district.thermal.lstm import COOLING_DEMAND, TEMPERATURE
from rlyard.tasks.district.thermal.outages import outages_of
from rlyard.tasks.district.thermal.temperature import TemperatureModel

# The attributes of `TorchBuildings` whose first axis is the row.
_SERIES = ("load", "solar", "outage", "idle_net", "_cools", "_measured", "_demand", "_cop")


class BuildingState(NamedTuple):
    charge: Tensor  # (buildings,), in kWh
    efficiency: Tensor  # The battery's, one way, in the last hour.
    tank: Tensor  # kWh
    cooling: Tensor  # (buildings, lookback), normalised as the LSTMs take it.
    temperature: Tensor  # (buildings, lookback), normalised too.
    hidden: Tensor  # (layers, buildings, size)
    cell: Tensor


class Hour(NamedTuple):
    """What happened in one hour. Each field is (buildings,)."""

    temperature: Tensor
    cooling: Tensor
    net: Tensor
    charge: Tensor  # As a share of the capacity.
    tank: Tensor  # As a share of the tank's capacity.
    outage: Tensor
    expected: Tensor
    served: Tensor


class TorchBuildings(Parts):
    """A differentiable simulator of several districts' buildings, as one batch.

    The first `models` buildings have different LSTMs, and the later ones repeat those in turn.
    """

    def __init__(self, districts: Sequence[District], models: int, device: torch.device) -> None:
        like = torch.zeros((), device=device)

        def tensor(values: Any) -> Tensor:
            return upload(np.asarray(values, np.float32), device)

        def joined(parts: Sequence[np.ndarray], axis: int = 1) -> Tensor:
            return tensor(np.concatenate(parts, axis))

        by_district = [[equipment_of(d, n, CHALLENGE_2023) for n in d.buildings] for d in districts]
        equipment = [each for own in by_district for each in own]
        thermal = [ThermalDevices.of(each, CHALLENGE_2023) for each in districts]
        self.load = joined([each.series("non_shiftable_load") for each in districts])
        self.solar = joined([*map(solar_of, districts, by_district)])
        self.outage = joined([outages_of(each) for each in districts])
        self._cools = joined([each.series("hvac_mode") == 1 for each in districts])
        self._measured = joined([each.series(TEMPERATURE) for each in districts])
        self._demand, self._cop = (
            joined([getattr(t, n) for t in thermal]) for n in ("demand", "cop")
        )
        self.idle_net = self.load - self.solar + (self._demand / self._cop).sum(-1)

        values = joined([each.values for each in thermal], 0)
        self.cooling_power, self._tank = values[:, COOLING, devices.POWER], values[:, HOT_WATER].T
        self.tank_capacity = self._tank[devices.CAPACITY]
        most = (
            joined([each.action_limits()[:, HOT_WATER] for each in thermal], 0) * self.tank_capacity
        )
        self._tank_in, self._tank_out = (
            most.minimum(self._tank[n]) for n in (devices.MOST_IN, devices.MOST_OUT)
        )
        names = ("capacity", "power", "standby_loss", "minimum_charge", "initial_charge")
        sizes = tensor([[getattr(each, name) for each in equipment] for name in names])
        self.capacity, self.power, self._loss, self.minimum, self._initial = sizes
        self._efficiency = Curves([each.efficiency_curve for each in equipment], like)
        self._available = Curves([each.power_curve for each in equipment], like)

        lstms = [TemperatureModel.of(each, name) for each in districts for name in each.buildings]
        self._inputs = joined([each.recorded[:, None] for each in lstms]).transpose(0, 1)
        fed = (COOLING_DEMAND, TEMPERATURE)
        ranges = tensor([[each.attributes.range_of(n) for n in fed] for each in lstms])
        self._cooling_range, self._temperature_range = ranges.permute(1, 2, 0)
        places = [np.equal.outer(fed, each.attributes.input_observation_names) for each in lstms]
        self._places = tensor(places)  # (buildings, 2, inputs)
        self.networks = [_network(each, device) for each in lstms[:models]]
        _, self._size, self._layers, self.lookback = lstms[0].attributes.shape

    def during(self, rows: slice) -> Self:
        """Return the same buildings with only these rows of their series, counted from 0 again."""
        part = copy.copy(self)
        for name in _SERIES:
            setattr(part, name, getattr(self, name)[rows])
        part._inputs = self._inputs[:, rows]
        return part

    def start(self) -> tuple[BuildingState, Hour]:
        """Return the state and the hour after `lookback` idle rows, with the stores as at first."""
        rows, zeros = slice(1, self.lookback + 1), torch.zeros_like(self.capacity)
        cooling = (self._demand[rows, :, COOLING] - self._cooling_range[0]) / self._cooling_range[1]
        low, width = self._temperature_range
        temperature = (self._measured[rows] - low) / width
        hidden = zeros.new_zeros(self._layers, len(zeros), self._size)
        tank = self._tank[devices.INITIAL]
        state = BuildingState(
            self._initial, zeros + 0.95, tank, cooling.T, temperature.T, hidden, hidden
        )
        last = self._measured[self.lookback], self._demand[self.lookback, :, COOLING]
        hour = Hour(*last, self.idle_net[self.lookback], *self._shares(state), zeros, zeros, zeros)
        return state, hour

    def _shares(self, state: BuildingState) -> tuple[Tensor, Tensor]:
        charge = state.charge / self.capacity.clamp(min=1e-6)
        return charge, state.tank / self.tank_capacity.clamp(min=1e-6)

    def step(
        self, state: BuildingState, row: int, energies: Tensor, outage: Tensor
    ) -> tuple[BuildingState, Hour]:
        """Simulate one row, and return the new state and what happened in that hour.

        `energies` (buildings, 3) are the kWh asked of the tank, the battery and the cooling.
        """
        to_tank, to_battery, to_cooling = energies.unbind(-1)
        kept = state.charge * (1 - self._loss)
        available = self._available(kept / self.capacity.clamp(min=1e-6), True)
        limit = self.power * available.clamp(max=1)
        usable = (state.charge - self.minimum).relu() * state.efficiency
        given = (-to_battery).relu().minimum(limit).minimum(usable)
        supply = self.solar[row] + given + 1e3 * (1 - outage)

        asked = to_cooling.minimum(self.cooling_power) * self._cools[row]
        for_cooling = asked.minimum(supply)
        supply, cop = supply - for_cooling, self._cop[row, :, COOLING]
        tank, for_water, hot_water = self._hot_water(state.tank, row, to_tank, supply)
        met = self.load[row].minimum(supply - for_water)
        taken = to_battery.relu().minimum(limit).minimum(self.capacity - kept)
        taken = taken.minimum(supply - for_water - met)

        drawn = taken - given
        efficiency = self._efficiency(drawn.abs() / self.power.clamp(min=1e-6), False).sqrt()
        charge = (kept + taken * efficiency - given / efficiency).relu()
        net = (for_cooling + for_water + met + drawn - self.solar[row]) * (1 - outage)
        state, temperature = self._warm(
            state._replace(charge=charge, efficiency=efficiency, tank=tank), row, for_cooling * cop
        )
        expected = asked * cop + self._demand[row, :, HOT_WATER] + self.load[row]
        served = for_cooling * cop + hot_water + met
        return state, Hour(
            temperature, for_cooling * cop, net, *self._shares(state), outage, expected, served
        )

    def _hot_water(
        self, level: Tensor, row: int, asked: Tensor, supply: Tensor
    ) -> tuple[Tensor, ...]:
        """Return the tank's new level, the electricity used, and the heat delivered."""
        demand, cop = self._demand[row, :, HOT_WATER], self._cop[row, :, HOT_WATER]
        efficiency = self._tank[devices.EFFICIENCY]
        kept = level * (1 - self._tank[devices.STANDBY_LOSS])
        most = supply.minimum(self._tank[devices.POWER]) * cop
        given = (-asked).relu().minimum(demand.minimum(self._tank_out)).minimum(kept * efficiency)
        output = (demand - given).minimum(most)
        room = (self.tank_capacity - kept) / efficiency
        taken = asked.relu().minimum(self._tank_in).minimum(room).minimum(most - output)
        return (
            kept + taken * efficiency - given / efficiency,
            (output + taken) / cop,
            output + given,
        )

    def _warm(
        self, state: BuildingState, row: int, cooling: Tensor
    ) -> tuple[BuildingState, Tensor]:
        cooling = (cooling - self._cooling_range[0]) / self._cooling_range[1]
        coolings = torch.cat([state.cooling[:, 1:], cooling[:, None]], 1)
        recorded = self._inputs[:, row + 1 - self.lookback : row + 1]
        inputs = torch.baddbmm(
            recorded, torch.stack([coolings, state.temperature], -1), self._places
        )
        count, results = len(self.networks), []
        own = (
            each.unflatten(axis, (-1, count)).unbind(axis + 1)
            for each, axis in ((inputs, 0), (state.hidden, 1), (state.cell, 1))
        )
        for (lstm, linear), window, hidden, cell in zip(self.networks, *own, strict=True):
            hidden, cell = lstm(window, (hidden.contiguous(), cell.contiguous()))[1]
            results.append((linear(hidden[-1]).T, hidden, cell))
        latest, hidden, cell = (
            torch.stack(each, 2).flatten(1, 2) for each in zip(*results, strict=True)
        )
        temperatures = torch.cat([state.temperature[:, 1:], latest.T], 1)
        state = state._replace(cooling=coolings, temperature=temperatures, hidden=hidden, cell=cell)
        return state, self._temperature_range[0] + latest[0] * self._temperature_range[1]


def _network(model: TemperatureModel, device: torch.device) -> tuple[nn.Module, nn.Module]:
    inputs, size, layers, _ = model.attributes.shape
    with torch.random.fork_rng(devices=[]):  # Their first weights must not use up random numbers.
        lstm, linear = nn.LSTM(inputs, size, layers, batch_first=True), nn.Linear(size, 1)
    both = nn.ModuleDict({"l_lstm": lstm, "l_linear": linear})
    both.load_state_dict({name: torch.from_numpy(each) for name, each in model.weights.items()})
    both.requires_grad_(False).to(device, non_blocking=device.type == "cuda")
    return lstm, linear
