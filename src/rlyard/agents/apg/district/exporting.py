"""One step of the policy for ONNX, with its last two weeks as the state."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from rlyard.agents.apg.district.history import HISTORY, remember
from rlyard.agents.apg.district.policy import APGPolicy, decide
from rlyard.learning.policy_step import PolicyStep
from rlyard.tasks.district.observations import NEEDED, OPTIONAL
from rlyard.tasks.interface import Quantity


class APGStep(PolicyStep):
    """One step of APG for one district. The state is a count of hours seen, then their values."""

    fills_gaps = True

    def __init__(self, policy: APGPolicy) -> None:
        super().__init__()
        self.network = policy.network

    def inputs(self, rows: int) -> dict[str, Tensor]:
        return {
            "observations": torch.zeros(rows, len(NEEDED + OPTIONAL)),
            "batteries": torch.zeros(rows, 2),  # The capacity, and what action 1 asks for, in kWh.
            "state": torch.zeros(rows, 1 + 4 * HISTORY),
        }

    def facts(self) -> dict[str, Any]:
        return {"observation_names": NEEDED + OPTIONAL}

    def quantities(self) -> dict[str, dict[str, Quantity]]:
        return {"batteries": {"capacity": Quantity("kWh", 0), "action_energy": Quantity("kWh", 0)}}

    def forward(self, observations: Tensor, batteries: Tensor, state: Tensor) -> tuple[Tensor, ...]:
        capacity, action_energy = batteries.T[:, None].unbind()
        seen, past = state[:, :1], state[:, 1:].reshape(1, -1, 4, HISTORY).permute(2, 0, 1, 3)
        # A value that is missing is taken from a day before, or else from what is known now.
        load, solar, price, carbon = past[:, 0, :, -24].unbind()
        hour = observations[:, NEEDED.index("hour")].nan_to_num(0, 0, 0).amax(0).expand_as(load)
        stand_ins = torch.stack([load, solar, 0 * load + 0.5, load - solar, hour, price, carbon], 1)
        observations = torch.where(observations.isfinite(), observations, stand_ins)
        load, solar, charge, net, hour, price, carbon = observations.T[:, None].unbind()
        past = remember(past, torch.stack([load, solar, price, carbon])[..., None], seen)
        drawn = decide(self.network, past, charge, net, hour, capacity)
        actions = torch.where(action_energy > 0, drawn / action_energy, 0).clamp(-1, 1)
        return actions.T, torch.cat([seen + 1, past[:, 0].transpose(0, 1).flatten(1)], 1)
