"""One step of the Decision Transformer for ONNX, with its context window as the state."""

from __future__ import annotations

import math
from typing import Any

import torch
from torch import Tensor

from rlyard.agents.dt.model import Window
from rlyard.agents.dt.policy import DecisionTransformerPolicy
from rlyard.learning.policy_step import PolicyStep


class DecisionTransformerStep(PolicyStep):
    """One step. The state is the timestep, then the window's returns, observations and actions."""

    def __init__(self, policy: DecisionTransformerPolicy) -> None:
        super().__init__()
        self.model, self.target = policy.model, float(policy.target_return)
        self.interface, self.length = (
            self.model.interface,
            min(self.model.config.context, self.model.horizon),
        )
        self.first_choice = (self.interface.action_choices or (0,))[0]
        self.widths = [
            1,
            *map(math.prod, (self.interface.observation_shape, self.interface.action_shape)),
        ]

    def inputs(self, rows: int) -> dict[str, Tensor]:
        return {
            "observations": torch.zeros(rows, *self.interface.observation_shape),
            "rewards": torch.zeros(rows),
            "state": torch.zeros(rows, 1 + self.length * sum(self.widths)),
        }

    def facts(self) -> dict[str, Any]:
        return {"observation_names": self.interface.observation_names, "target_return": self.target}

    def forward(self, observations: Tensor, rewards: Tensor, state: Tensor) -> tuple[Tensor, ...]:
        timestep, steps = state[:, :1], state[:, 1:].reshape(-1, self.length, sum(self.widths))
        to_go = torch.where(timestep == 0, self.target, steps[:, -1, :1] - rewards[:, None])
        known = torch.cat([to_go, observations.reshape(-1, self.widths[1])], 1)

        def window_with(action: Tensor) -> Tensor:
            return torch.cat([steps[:, 1:], torch.cat([known, action], 1)[:, None]], 1)

        # Actions are kept less the first choice, so that zeros are legal ones.
        returns, seen, taken = window_with(steps[:, -1, -self.widths[2] :]).split(self.widths, -1)
        timesteps = (timestep.long() + torch.arange(1 - self.length, 1)).clamp(min=-1)
        vectors = self.model(Window(returns[..., 0], seen, taken + self.first_choice, timesteps))
        actions = self.model.action_scale.to_action(vectors[:, -1])
        timestep = torch.where(timestep + 1 < self.model.horizon, timestep + 1, 0)
        state = torch.cat(
            [timestep, window_with(actions.float() - self.first_choice).flatten(1)], 1
        )
        return actions.reshape(-1, *self.interface.action_shape), state
