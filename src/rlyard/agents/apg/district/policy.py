"""Acting with a trained network, an hour at a time."""

from __future__ import annotations

from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from rlyard.agents.apg.config import APGConfig
from rlyard.agents.apg.district.cpu_acting import CPUNetwork
from rlyard.agents.apg.district.history import HISTORY, remember
from rlyard.agents.apg.district.network import Network, Stretch
from rlyard.learning.stored_policy import NetworkPolicy
from rlyard.tasks.district.hourly_pace import HourlyPace
from rlyard.tasks.district.observations import Homes, Reading
from rlyard.tasks.district.rules import CHALLENGE_2022, rules_named
from rlyard.tasks.interface import Context


def decide(
    network: Network, past: Tensor, charge: Tensor, net: Tensor, hour: Tensor, capacity: Tensor
) -> Tensor:
    """Return the kWh that each battery should draw.

    `past` is (4, districts, buildings, HISTORY), for load, solar, price and carbon.

    `past` may hold a single district, if all have seen the same. The other tensors are (districts,
    buildings).
    """
    load, solar, price, carbon = past.unbind()
    same = slice(load.shape[0])
    stretch = Stretch(load, solar, price.mean(1), carbon.mean(1), hour[same, :1], capacity[same])
    (codes,), _ = network.encode(stretch)
    return stretch.unit * network.act(codes, charge, net / stretch.unit)


class APGPolicy(NetworkPolicy):
    """Controls a district's batteries with a trained network and two weeks of history."""

    algorithm = "apg"
    ignores_rewards = True
    remembers = ("_pace", "_past", "_seen")

    def __init__(self, network: Network, conditions: dict[str, Any] | None = None) -> None:
        super().__init__(conditions)
        self.networks = self.network = network

    def reset(self, context: Context) -> None:
        self._homes, self._seen, weight = Homes(context, "apg"), 0, self.network.output.weight
        rules = rules_named(self.conditions.get("rules") or CHALLENGE_2022.name)
        self._pace = HourlyPace(context, rules.delay, self._act_on_hour)
        is_plain = weight.is_cpu and weight.dtype == torch.float32
        self._decide = CPUNetwork(self.network).decide if is_plain else self._decide_in_torch
        self._capacity = self._homes.capacity.astype(np.float32)
        self._past = np.zeros((4, 1, self._homes.shape[1], HISTORY), np.float32)

    def act(self, observations: np.ndarray, rewards: np.ndarray) -> np.ndarray:
        return self._pace.act(self._homes.read(observations))

    def _act_on_hour(self, now: Reading) -> np.ndarray:
        newest = np.array([now.load, now.solar, now.price, now.carbon], np.float32)[..., None]
        # Copies of a district differ only in their batteries, so their past is read once.
        if self._past.shape[1] == 1 and (newest == newest[:, :1]).all():
            newest = newest[:, :1]
        elif self._past.shape[1] == 1:
            self._past = self._past.repeat(newest.shape[1], 1)
        if self._seen < 24:
            self._past = remember(
                torch.from_numpy(self._past), torch.from_numpy(newest), self._seen
            ).numpy()
        else:
            self._past = np.concatenate([self._past[..., 1:], newest], -1)
        self._seen += 1
        charge, net, hour = np.array([now.charge, now.net, now.hour], np.float32)
        return self._homes.actions(self._decide(self._past, charge, net, hour, self._capacity))

    @torch.inference_mode()
    def _decide_in_torch(self, *arrays: np.ndarray) -> np.ndarray:
        tensors = (torch.from_numpy(each).to(self.network.output.weight) for each in arrays)
        return decide(self.network, *tensors).cpu().numpy()

    def to_stored(self) -> dict[str, Any]:
        return {"settings": self.network.config.model_dump()}

    @classmethod
    def from_stored(cls, stored: dict[str, Any], source: str) -> Self:
        return cls(Network(APGConfig.parse(stored["settings"], source)))
