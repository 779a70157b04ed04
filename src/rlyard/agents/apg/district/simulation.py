"""Simulating some days of the policy on the differentiable batteries."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from rlyard.agents.apg.district.history import HISTORY
from rlyard.agents.apg.district.network import Network, Stretch
from rlyard.agents.apg.district.unrolling import LoopInputs, unroll
from rlyard.system.devices import upload
from rlyard.tasks.district.differentiable import TorchBatteries

_KEPT = 64  # End states, for each hour of the day.


class BatteryStart(NamedTuple):
    """The batteries' state at the start of a stretch. Both fields are (districts, buildings)."""

    charge: Tensor  # From 0 to 1.
    drawn: Tensor  # kWh, in the hour before.


class SimulatedDays(NamedTuple):
    """The result of a simulation. Energies are in kWh, (districts, buildings, steps)."""

    asked: Tensor
    drawn: Tensor
    charge: Tensor  # At the end, from 0 to 1: (districts, buildings).


def simulate(
    network: Network,
    codes: Tensor,
    stretch: Stretch,
    start: BatteryStart,
    batteries: TorchBatteries,
    action_energy: Tensor,
    delay: int,
) -> SimulatedDays:
    """Simulate `APGPolicy` as the real engine would, with gradients. `encode` gives `codes`."""
    # The observed net consumption is that of the row on which the last action fell.
    rows = slice(HISTORY - 2 + delay, HISTORY - 2 + delay + len(codes))
    idle = (stretch.load[..., rows] - stretch.solar[..., rows]).permute(2, 0, 1).contiguous()
    to_action = torch.where(action_energy > 0, 1 / action_energy, 0)
    loop = LoopInputs(network, batteries, idle, stretch.unit, to_action)
    state = batteries.new_state(start.charge * stretch.capacity)
    asked, drawn, charge = unroll(loop, codes, state, start.drawn)
    return SimulatedDays(asked.permute(1, 2, 0), drawn.permute(1, 2, 0), charge)


class BoundaryStates(nn.Module):
    """The batteries' states where stretches end, which join short stretches into one long run.

    A stretch starts as recent ones ended at that hour. And the charge that it ends with is worth
    what charge was worth to recent ones at their start, or the policy would learn to spend it.
    """

    ends: Tensor
    worth: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("ends", torch.zeros(24, 2, _KEPT))  # Charge, and energy in units.
        self.register_buffer("worth", torch.zeros(24))  # The loss's slope in the mean charge.

    def start(self, phase: int, stretch: Stretch, rng: np.random.Generator) -> BatteryStart:
        picks = upload(rng.integers(_KEPT, size=(len(stretch.capacity), 1)), self.ends.device)
        charge, drawn = self.ends[phase][:, picks] * (stretch.capacity > 0)
        return BatteryStart(charge, drawn * stretch.unit)

    @torch.no_grad()
    def learn(
        self,
        phase: int,
        stretch: Stretch,
        slope: Tensor,
        days: SimulatedDays,
        rng: np.random.Generator,
    ) -> None:
        """Record the end states, and the loss's `slope` in the charge at the start."""
        self.worth[phase].lerp_(slope, 0.3)
        ends = torch.stack([days.charge, days.drawn[..., -1] / stretch.unit]).flatten(1)
        self.ends[phase] = ends[:, upload(rng.integers(ends.shape[1], size=_KEPT), ends.device)]
