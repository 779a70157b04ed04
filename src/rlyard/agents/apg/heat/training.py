"""Training: play made-up districts under the policy, and descend the gradient of their score.

Each update goes on from where the last one ended. It plays some hours and then a scored day. Then
the grid fails in a branch of every district, which gives the two terms of outages. The policy can't
tell when that will be, so the gradient also teaches it what to keep in store.

Each hour of that outage is weighted by the chance that an outage lasts so long.
"""

from __future__ import annotations

from typing import Any

import numpy as np
import torch
from torch import Tensor

from rlyard.agents.apg.descent import Descent
from rlyard.agents.apg.heat.config import HeatAPGConfig
from rlyard.agents.apg.heat.objective import chance_of_lasting, discomfort, grid_terms, score_of
from rlyard.agents.apg.heat.policy import SIMULATED, HeatAPGPolicy, Network, check_context
from rlyard.agents.apg.heat.season import Season
from rlyard.learning.cuda_graphs import Graphed, Number
from rlyard.learning.muon import Muon, split_for_muon
from rlyard.learning.starting import take_weights
from rlyard.learning.trainer import Intervals, Metrics, State, Trainer
from rlyard.system.devices import choose_device
from rlyard.system.errors import UnsupportedSpaceError
from rlyard.system.seeding import stream, stream_seed
from rlyard.tasks.district.thermal.coverage import beyond_any_fast_engine
from rlyard.tasks.district.thermal.differentiable import BuildingState, Hour, TorchBuildings
from rlyard.tasks.district.thermal.lstm import models_of
from rlyard.tasks.heat.task import MadeUpEnv

_LEAD_IN, _DAY, _OUTAGE = 7, 24, 16  # Hours in an update.
_SEASON_UPDATES = 12
_SOFTNESS = 0.25, 0.1  # °C, of the comfort band's edge, at first and at last.
_MARGIN = 0.3  # kWh that a store may be asked for beyond what it has, or has room for.
Carried = tuple[BuildingState, Hour, Tensor]  # The last is the network's state.


class HeatAPGTrainer(Trainer):
    """Trains the policy for whole buildings on made-up districts."""

    def __init__(self, env: MadeUpEnv, config: HeatAPGConfig, seed: int, device: str) -> None:
        super().__init__()
        _check(env)
        self.config, self._sets, self._seed = config, env.sets, seed
        self.device, self.total = choose_device(device), config.updates
        self._steps_per_update = config.batch_size * (_LEAD_IN + _DAY + _OUTAGE)
        self.intervals = Intervals(config.log_every, config.evaluate_every, config.log_every)
        torch.manual_seed(stream_seed(seed, "model"))
        self.networks = self.network = Network(config)
        self._temperature_networks: dict[int, Any] = {}
        self._begin_season()
        self.network.standardise.fit(self._season.outlooks.flatten(0, 2))
        self.network.to(self.device)
        wide, thin = split_for_muon(self.network.parameters())
        adam = torch.optim.Adam(thin, betas=(0.9, 0.98), fused=self.device.type == "cuda")
        self.optimizers = {"muon": Muon(wide, config.weight_decay), "adam": adam}
        self._descent = Descent(
            network=self.network,
            optimizers=self.optimizers,
            learning_rate=config.learning_rate,
            updates=config.updates,
            warm_up_updates=10,
            decay_share=0.7,
            max_gradient_norm=0.5,
        )
        self._graphed = Graphed(self._learn_from, self.optimizers.values())

    def start_from(self, policy: HeatAPGPolicy) -> None:
        take_weights(self.network, policy.networks)

    def _begin_season(self) -> None:
        rng = stream(self._seed, "sampler", self.position // _SEASON_UPDATES)
        first = next(iter(self._sets[0].buildings.values()))
        self._first_row = models_of(first)["cooling"]["attributes"]["lookback"]
        rows = self._first_row + 1 + _SEASON_UPDATES * (_LEAD_IN + _DAY) + _OUTAGE
        self._season = season = Season(
            self._sets, rng, self.config.batch_size, rows, self.device, self._temperature_networks
        )
        state = season.carbon.new_zeros(*season.shape, self.network.state_size)
        self._carried: Carried = (*season.buildings.start(), state)

    def _play(
        self, season: Season, carried: Carried, row: int, hours: int, outage: bool = False
    ) -> tuple[Carried, Hour, Tensor]:
        """Play `hours` from the observation of `row`.

        Return the state at the end, the hours' series, and the kWh asked beyond the stores' limits.
        """
        (buildings, hour, state), played, asked = carried, [], []
        for now, embedded in enumerate(self.network.embed(season.outlooks[row : row + hours]), row):
            simulated = torch.stack(hour[: len(SIMULATED)], -1).view(*season.shape, -1)
            energies, state = self.network(
                embedded, season.set_point[now, ..., None], simulated, state
            )
            is_out = season.buildings.outage[now + 1].clamp(min=float(outage))
            asked.append(_excess_requests(season.buildings, buildings, energies.flatten(0, 1)))
            buildings, hour = season.buildings.step(
                buildings, now + 1, energies.flatten(0, 1), is_out
            )
            played.append(hour)
        series = Hour(
            *(season.by_district(torch.stack(each)) for each in zip(*played, strict=True))
        )
        return (buildings, hour, state), series, torch.stack(asked)

    def step(self) -> Metrics:
        softness = float(np.interp(self.position / self.config.updates, (0, 0.8), _SOFTNESS))
        first = self.position % _SEASON_UPDATES * (_LEAD_IN + _DAY)
        rows = slice(first, first + self._first_row + 1 + _LEAD_IN + _DAY + _OUTAGE)
        self._descent.set_rate(self.position)
        metrics, carried = self._graphed(self._season.during(rows), self._carried, softness)
        self.position += 1
        self.env_steps += self._steps_per_update

        self._carried = _from_tensors([each.detach() for each in _tensors(carried)])
        if self.position % _SEASON_UPDATES == 0:
            self._begin_season()
        return metrics

    def _learn_from(
        self, season: Season, carried: Carried, softness: Number
    ) -> tuple[Metrics, Carried]:
        """Make an update on these rows of a season, and return the state after their scored day."""
        start = self._first_row
        end = start + _LEAD_IN + _DAY
        carried, usual, beyond = self._play(season, carried, start, _LEAD_IN + _DAY)
        _, failed, beyond_in_outage = self._play(season, carried, end, _OUTAGE, outage=True)

        day, outage = slice(end + 1 - _DAY, end + 1), slice(end + 1, end + 1 + _OUTAGE)
        nets = usual.net[-_DAY:], usual.net[-_DAY - 1]
        terms = grid_terms(*nets, season.carbon[day], season.whole_idle_net, season.whole_carbon)
        gap = usual.temperature[-_DAY:] - season.set_point[day]
        terms["discomfort"] = discomfort(gap, season.occupied[day], softness, slope=0.1)
        lasts, gap = chance_of_lasting(_OUTAGE, gap), failed.temperature - season.set_point[outage]
        occupied = lasts * season.occupied[outage]
        terms["outage_discomfort"] = discomfort(gap, occupied, 1.5 * softness, slope=0.02)
        terms["unserved_energy"] = (
            1 - (lasts * failed.served).sum() / (lasts * failed.expected).sum()
        )
        loss = score_of(terms)
        penalty = 0.02 * torch.cat([beyond, beyond_in_outage]).square().mean()
        norm = self._descent.step(loss + penalty)
        return {"loss": loss, **terms, "gradient_norm": norm}, carried

    def current_policy(self) -> HeatAPGPolicy:
        return HeatAPGPolicy(self.network)

    def state(self) -> State:
        tensors = {f"carried_{n}": each.clone() for n, each in enumerate(_tensors(self._carried))}
        return State({"updates": self.position}, tensors)

    def restore(self, state: State) -> None:
        self.position = state.notes["updates"]
        self.env_steps = self.position * self._steps_per_update
        self._begin_season()
        count = len(_tensors(self._carried))
        self._carried = _from_tensors(
            [state.tensors[f"carried_{n}"].to(self.device) for n in range(count)]
        )


def _excess_requests(own: TorchBuildings, state: BuildingState, energies: Tensor) -> Tensor:
    """Return the kWh by which the actions ask for more than the stores can take or give.

    A full or empty store ignores its action, so only a penalty on this gives it a gradient.
    """
    levels = torch.stack([state.tank, state.charge - own.minimum], -1).detach()
    sizes = torch.stack([own.tank_capacity, own.capacity - own.minimum], -1)
    return ((levels + energies[:, :2] - sizes / 2).abs() - sizes / 2 - _MARGIN).relu()


def _tensors(carried: Carried) -> list[Tensor]:
    return [each.contiguous() for each in (*carried[0], *carried[1], carried[2])]


def _from_tensors(tensors: list[Tensor]) -> Carried:
    size = len(BuildingState._fields)
    return BuildingState(*tensors[:size]), Hour(*tensors[size:-1]), tensors[-1]


def _check(env: MadeUpEnv) -> None:
    check_context(env.context)
    if any(beyond_any_fast_engine(each, env.rules) for each in env.sets):
        raise UnsupportedSpaceError("apg is for buildings that the fast engine covers.")
    if any(each.series("heating_demand").any() for each in env.sets):
        raise UnsupportedSpaceError("apg is for buildings with no heating load.")
