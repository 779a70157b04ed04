"""The network that all buildings share, and acting with it."""

from __future__ import annotations

from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from rlyard.agents.apg.heat.config import HeatAPGConfig
from rlyard.agents.apg.heat.outlook import (
    EQUIPMENT,
    MEMORY_SIZE,
    OUTLOOK_SIZE,
    RECORDED,
    SET_POINT_COLUMN,
    outlook,
)
from rlyard.learning.networks import Standardiser
from rlyard.learning.policy_step import PolicyStep
from rlyard.learning.stored_policy import NetworkPolicy
from rlyard.system.errors import UnsupportedSpaceError
from rlyard.tasks.interface import Context, Quantity

# The observations that follow from the actions, or that an outage changes.
SIMULATED = (
    *("indoor_dry_bulb_temperature", "cooling_demand", "net_electricity_consumption"),
    *("electrical_storage_soc", "dhw_storage_soc", "power_outage"),
)
ACTIONS = ("dhw_storage", "electrical_storage", "cooling_device")
_REMEMBERED, _FEATURES = 7, 17


class Network(nn.Module):
    """The policy network of every building, which also gets the mean over its district.

    Tensors are (districts, buildings, size).
    """

    def __init__(self, config: HeatAPGConfig) -> None:
        super().__init__()
        self.config, self.state_size, width = config, _REMEMBERED + config.memory, config.width
        self.standardise = Standardiser(OUTLOOK_SIZE)
        self.from_outlook = nn.Linear(OUTLOOK_SIZE, width)
        self.from_building = nn.Linear(_FEATURES, width, bias=False)
        self.memory = nn.GRUCell(width, config.memory)
        self.hidden = nn.Linear(width + config.memory, width)
        self.from_district = nn.Linear(width, width, bias=False)
        self.output = nn.Linear(width + _FEATURES, len(ACTIONS))
        for weights in self.output.parameters():
            nn.init.zeros_(weights)

    def embed(self, outlooks: Tensor) -> Tensor:
        return self.from_outlook(self.standardise(outlooks).clamp(-5, 5))

    def forward(
        self, embedded: Tensor, set_point: Tensor, simulated: Tensor, state: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Return the kWh for the tank, the battery and the cooling device, and the next state."""
        temperature, cooling, net, charge, tank, outage = simulated.split(1, -1)
        *remembered, memory = state.split([1] * _REMEMBERED + [self.config.memory], -1)
        has_begun, earlier, earlier_cooling, asked, level, peak, outage_hours = remembered
        gap, shared = temperature - set_point, net.mean(1, keepdim=True).expand_as(net)
        level = level + (shared - level) / 12
        peak, outage_hours = torch.maximum(0.97 * peak, shared), (outage_hours + 0.1) * outage
        change = (temperature - earlier) * has_begun
        features = torch.cat(
            [
                *(gap.tanh(), gap / 4, change.clamp(-3, 3), (cooling - earlier_cooling) / 2),
                *(
                    cooling / 2 - 1.5,
                    asked - 1,
                    net.clamp(max=4) - 1,
                    shared - 1,
                    level - 1,
                    peak - 2,
                ),
                *(4 * charge - 3, 2 * tank - 1, 2 * outage, outage_hours),
                *(outage * charge * 2, outage * gap.tanh(), (shared - peak).clamp(min=-2)),
            ],
            -1,
        )
        own = functional.silu(embedded + self.from_building(features))
        memory = self.memory(own.flatten(0, 1), memory.flatten(0, 1)).view_as(memory)
        hidden = self.hidden(torch.cat([own, memory], -1))
        hidden = functional.silu(hidden + self.from_district(own.mean(1, keepdim=True)))
        stores, asked = self.output(torch.cat([hidden, features], -1)).split([2, 1], -1)
        asked = functional.softplus(asked + 0.3)
        remembered = [torch.ones_like(gap), temperature, cooling, asked, level, peak, outage_hours]
        return torch.cat([stores, asked], -1), torch.cat([*remembered, memory], -1)


class HeatStep(PolicyStep):
    """One step of the policy, for acting and for ONNX. Its rows are one district's buildings."""

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network

    def inputs(self, rows: int) -> dict[str, Tensor]:
        return {
            "observations": torch.zeros(rows, len(RECORDED) + len(SIMULATED)),
            "equipment": torch.zeros(rows, len(EQUIPMENT)),
            "state": torch.zeros(rows, MEMORY_SIZE + self.network.state_size),
        }

    def facts(self) -> dict[str, Any]:
        return {"observation_names": (*RECORDED, *SIMULATED), "action_names": ACTIONS}

    def quantities(self) -> dict[str, dict[str, Quantity]]:
        units = {name: "kW" if name.endswith("power") else "kWh" for name in EQUIPMENT}
        return {"equipment": {name: Quantity(unit, 0) for name, unit in units.items()}}

    def forward(self, observations: Tensor, equipment: Tensor, state: Tensor) -> tuple[Tensor, ...]:
        actions, state = self.in_districts(observations[None], equipment[None], state[None])
        return actions[0], state[0]

    def in_districts(
        self, observations: Tensor, equipment: Tensor, state: Tensor
    ) -> tuple[Tensor, ...]:
        recorded, simulated = observations.split([len(RECORDED), len(SIMULATED)], -1)
        memory, own = state.split([MEMORY_SIZE, self.network.state_size], -1)
        features, memory = outlook(recorded, equipment, memory)
        set_point = recorded[..., SET_POINT_COLUMN, None]
        energies, own = self.network(self.network.embed(features), set_point, simulated, own)
        battery, _, cooling, tank = equipment.split(1, -1)
        sizes = torch.cat([tank, battery, cooling], -1)
        actions = (energies / sizes.clamp(min=1e-6)).clamp(-1, 1) * (sizes > 0)
        return actions, torch.cat([memory, own], -1)


def check_context(context: Context) -> None:
    if not context.buildings or not {ACTIONS[-1]} <= {*context.action_names} <= {*ACTIONS}:
        raise UnsupportedSpaceError(
            f"apg is for {ACTIONS[-1]}, with any of {' and '.join(ACTIONS[:-1])}."
        )
    if missing := [n for n in (*RECORDED, *SIMULATED) if n not in context.observation_names]:
        raise UnsupportedSpaceError(f"apg needs the observation {missing[0]}.")


class HeatAPGPolicy(NetworkPolicy):
    """Controls each building's cooling, battery and hot water tank with a trained network."""

    algorithm = "heat_apg"
    networks: Network
    ignores_rewards = True
    remembers = ("_state",)

    def __init__(self, network: Network, conditions: dict[str, Any] | None = None) -> None:
        super().__init__(conditions)
        self.networks, self._step = network, HeatStep(network)

    def reset(self, context: Context) -> None:
        check_context(context)
        size = len({each.name for each in context.buildings})
        self._shape = context.batch_size // size, size
        self._columns = [*map(context.observation_names.index, (*RECORDED, *SIMULATED))]
        self._actions = [*map(ACTIONS.index, context.action_names)]
        facts = [[getattr(each, name) for name in EQUIPMENT] for each in context.buildings]
        self._equipment = self._tensor(np.array(facts))
        self._state = self._tensor(self._step.inputs(context.batch_size)["state"].numpy())

    @torch.inference_mode()
    def act(self, observations: np.ndarray, rewards: np.ndarray) -> np.ndarray:
        given = self._tensor(observations[:, self._columns])
        actions, self._state = self._step.in_districts(given, self._equipment, self._state)
        return actions.flatten(0, 1).cpu().numpy()[:, self._actions]

    def _tensor(self, values: np.ndarray) -> Tensor:
        return torch.from_numpy(values.reshape(*self._shape, -1)).to(self.networks.output.weight)

    def to_stored(self) -> dict[str, Any]:
        return {"settings": self.networks.config.model_dump()}

    @classmethod
    def from_stored(cls, stored: dict[str, Any], source: str) -> Self:
        return cls(Network(HeatAPGConfig.parse(stored["settings"], source)))
