"""The site's network, which outputs target levels of charge, and the policy that follows them."""

from __future__ import annotations

from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from rlyard.agents.apg.site.config import SiteAPGConfig
from rlyard.agents.apg.site.features import (
    ENERGY_FEATURES,
    PRICE_FEATURES,
    Memory,
    energy_features,
    price_features,
)
from rlyard.learning.networks import Standardiser, mlp
from rlyard.learning.policy_step import PolicyStep
from rlyard.learning.stored_policy import NetworkPolicy
from rlyard.tasks.interface import Context, Quantity
from rlyard.tasks.site import observations as seen
from rlyard.tasks.site.actions import LIMIT_HOURS
from rlyard.tasks.site.description import CAPACITY, POWER, Site, site_context

# The outputs. Four levels, as shares of the capacity: to buy up to, to hold at, to store PV up to,
# and to sell down to. Then the import limit, and two logits: to stop exports, and to stop the PV.
LEVELS, PEAK, STOP_EXPORT, STOP_PV = slice(4), 4, 5, 6
_SELF_CONSUMPTION = (-0.1, -0.1, 1.1, 1.1, 0.0, -0.5, -0.5)


class Network(nn.Module):
    """The site's policy network. Before training, its outputs give plain self-consumption."""

    price_unit: Tensor
    offsets: Tensor

    def __init__(self, config: SiteAPGConfig, site: Site) -> None:
        super().__init__()
        self.config, self.site, self.memory = config, site, Memory(site)
        size = ENERGY_FEATURES + PRICE_FEATURES
        self.standardise = Standardiser(size)
        self.body = mlp(size, [config.width] * 2, activation=nn.SiLU)
        self.output = nn.Linear(config.width, len(_SELF_CONSUMPTION))
        for weights in self.output.parameters():
            nn.init.zeros_(weights)
        self.register_buffer("price_unit", torch.ones(()))
        self.register_buffer("offsets", torch.tensor(_SELF_CONSUMPTION), persistent=False)

    def forward(self, features: Tensor) -> Tensor:
        return self.offsets + self.output(self.body(self.standardise(features).clamp(-5, 5)))


def bounds_of(levels: Tensor, charge: Tensor) -> tuple[Tensor, Tensor]:
    """Return the floor and the ceiling on the charge, from the network's (4, ...) levels."""
    buy_to, hold_at, store_to, sell_to = levels.unbind()
    return charge.minimum(hold_at).maximum(buy_to), charge.maximum(store_to).minimum(sell_to)


def import_limit_of(outputs: Tensor, outlook: Tensor) -> Tensor:
    """Return the import limit in kW. Before training it is three times the usual load."""
    return 3 * outlook[..., 0, -4] / 24 * outputs[..., PEAK].clamp(-3, 3).exp()


class SiteStep(PolicyStep):
    """One step of the site's policy, for acting and for ONNX."""

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network, self._names = network, seen.observation_names(network.site)

    def inputs(self, rows: int) -> dict[str, Tensor]:
        return {
            "observations": torch.zeros(rows, len(self._names)),
            "batteries": torch.zeros(rows, 2),
            "state": torch.zeros(rows, self.network.memory.size),
        }

    def facts(self) -> dict[str, Any]:
        return {"observation_names": self._names}

    def quantities(self) -> dict[str, dict[str, Quantity]]:
        return {"batteries": {"capacity": Quantity("kWh", 0), "power": Quantity("kW", 0)}}

    def forward(self, observations: Tensor, batteries: Tensor, state: Tensor) -> tuple[Tensor, ...]:
        network, (capacity, power) = self.network, batteries.clamp(min=1e-6).unbind(1)
        outlook, state = network.memory(observations, state)
        prices = price_features(observations, network.price_unit)
        outputs = network(torch.cat([energy_features(outlook, capacity, power), prices], -1))
        floor, ceiling = bounds_of(outputs[:, LEVELS].T, observations[:, seen.CHARGE])
        limit = torch.zeros_like(floor)
        if network.site.peak_price:
            most = import_limit_of(outputs, outlook).maximum(observations[:, seen.MONTH_PEAK])
            half_way = capacity.clamp(min=1) / LIMIT_HOURS
            limit = half_way / (half_way + most)
        stops = (outputs[:, STOP_EXPORT:] > 0).float().unbind(1)
        return torch.stack([floor, 1 - ceiling, limit, *stops], 1).clamp(0, 1), state


class SiteAPGPolicy(NetworkPolicy):
    """Sets each home's inverter with a trained network."""

    algorithm = "site_apg"
    networks: Network
    remembers = ("_state",)

    def __init__(self, network: Network, conditions: dict[str, Any] | None = None) -> None:
        super().__init__(conditions)
        self.networks, self._step = network, SiteStep(network)

    def reset(self, context: Context) -> None:
        context = site_context(context, "apg")
        self.networks.site.check_steps(context.site)
        self._batteries = self._tensor(context.equipment[:, [CAPACITY, POWER]])
        self._state = self._tensor(np.zeros((context.batch_size, self.networks.memory.size)))

    @torch.inference_mode()
    def act(self, observations: np.ndarray, rewards: np.ndarray) -> np.ndarray:
        actions, self._state = self._step(self._tensor(observations), self._batteries, self._state)
        return actions.cpu().numpy()

    def _tensor(self, values: np.ndarray) -> Tensor:
        return torch.from_numpy(values).to(self.networks.price_unit)

    def to_stored(self) -> dict[str, Any]:
        return {
            "settings": self.networks.config.model_dump(),
            "conditions": self.conditions,  # Named here to keep its place in the file.
            "site": self.networks.site.model_dump(mode="json"),
        }

    @classmethod
    def from_stored(cls, stored: dict[str, Any], source: str) -> Self:
        config = SiteAPGConfig.parse(stored["settings"], source)
        return cls(Network(config, Site.of_conditions(stored)))
