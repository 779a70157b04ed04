"""Acting with a trained network, an hour at a time."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rlyard.agents.apg.config import APGConfig
from rlyard.agents.apg.history import HISTORY, remember
from rlyard.agents.apg.network import Network, Stretch
from rlyard.learning.policy_folders import CONFIG, WEIGHTS, policy_folder
from rlyard.system.checkpoints import load_weights, save_weights
from rlyard.system.devices import choose_device
from rlyard.tasks.district.observations import Homes
from rlyard.tasks.interface import Context


def decide(
    network: Network, past: Tensor, charge: Tensor, net: Tensor, hour: Tensor, capacity: Tensor
) -> Tensor:
    """The kWh to draw. `past` is (load, solar, price and carbon, districts, buildings, HISTORY).

    It may have one district, for several that have all seen the same. The others are (districts,
    buildings).
    """
    load, solar, price, carbon = past.unbind()
    same = slice(load.shape[0])
    stretch = Stretch(load, solar, price.mean(1), carbon.mean(1), hour[same, :1], capacity[same])
    (codes,), _ = network.encode(stretch)
    return stretch.unit * network.act(codes, charge, net / stretch.unit)


class APGPolicy:
    def __init__(self, network: Network, conditions: dict[str, Any] | None = None) -> None:
        self.networks = self.network = network
        self.conditions = conditions or {}

    def reset(self, context: Context) -> None:
        self._homes, self._seen = Homes(context, "apg"), 0
        self._capacity = self._tensor(self._homes.capacity)
        self._past = self._tensor(np.zeros((4, 1, self._homes.shape[1], HISTORY)))

    @torch.inference_mode()
    def act(self, observations: np.ndarray, rewards: np.ndarray) -> np.ndarray:
        now = self._homes.read(observations)
        newest = np.stack([now.load, now.solar, now.price, now.carbon])
        # Copies of a district differ only in their batteries, so their past is read once.
        if self._past.shape[1] == 1 and (newest == newest[:, :1]).all():
            newest = newest[:, :1]
        past = self._past.expand(*newest.shape, -1)
        self._past = remember(past, self._tensor(newest[..., None]), self._seen)
        self._seen += 1
        charge, net, hour = self._tensor(np.stack([now.charge, now.net, now.hour]))
        drawn = decide(self.network, self._past, charge, net, hour, self._capacity)
        return self._homes.actions(drawn.cpu().numpy())

    def _tensor(self, values: np.ndarray) -> Tensor:
        return torch.from_numpy(values).to(self.network.output.weight)

    def save(self, path: str | os.PathLike[str]) -> None:
        config = {"settings": self.network.config.model_dump(), "conditions": self.conditions}
        with policy_folder(path, "apg", config) as folder:
            save_weights(self.network, folder / WEIGHTS)


def load(folder: Path, config: dict[str, Any], device: str) -> APGPolicy:
    network = Network(APGConfig.parse(config["settings"], str(folder / CONFIG)))
    load_weights(network, folder / WEIGHTS)
    return APGPolicy(network.to(choose_device(device)), config["conditions"])
