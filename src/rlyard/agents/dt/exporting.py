"""One step of the Decision Transformer for ONNX, with its memory or its window as the state.

If `context` is shorter than `horizon`, each step works through the whole window, which is slower.
"""

from __future__ import annotations

import math
from typing import Any

import torch
from torch import Tensor

from rlyard.agents.dt.model import Memory, Window
from rlyard.agents.dt.policy import DecisionTransformerPolicy
from rlyard.learning.policy_step import PolicyStep, mask_input
from rlyard.learning.scaling import masked


def step_for(policy: DecisionTransformerPolicy) -> PolicyStep:
    can_remember = 1 < policy.model.horizon <= policy.model.config.context
    return RememberingStep(policy) if can_remember else DecisionTransformerStep(policy)


class DecisionTransformerStep(PolicyStep):
    """One step of the model.

    The state is the timestep, then the window's returns, observations and actions.
    """

    def __init__(self, policy: DecisionTransformerPolicy) -> None:
        super().__init__()
        self.model, self.target = policy.model, float(policy.target_return)
        self._conditions = policy.conditions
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
        } | mask_input(self._conditions, self.interface, rows)

    def facts(self) -> dict[str, Any]:
        return {"observation_names": self.interface.observation_names, "target_return": self.target}

    def forward(
        self, observations: Tensor, rewards: Tensor, state: Tensor, masks: Tensor | None = None
    ) -> tuple[Tensor, ...]:
        timestep, steps = state[:, :1], state[:, 1:].reshape(-1, self.length, sum(self.widths))
        to_go = torch.where(timestep == 0, self.target, steps[:, -1, :1] - rewards[:, None])
        known = torch.cat([to_go, observations.reshape(-1, self.widths[1])], 1)

        def window_with(action: Tensor) -> Tensor:
            return torch.cat([steps[:, 1:], torch.cat([known, action], 1)[:, None]], 1)

        # Actions are kept less the first choice, so that zeros are legal ones.
        returns, seen, taken = window_with(steps[:, -1, -self.widths[2] :]).split(self.widths, -1)
        timesteps = (timestep.long() + torch.arange(1 - self.length, 1)).clamp(min=-1)
        vectors = self.model(Window(returns[..., 0], seen, taken + self.first_choice, timesteps))
        actions = self.model.action_scale.to_action(masked(vectors[:, -1], masks))
        timestep = torch.where(timestep + 1 < self.model.horizon, timestep + 1, 0)
        state = torch.cat(
            [timestep, window_with(actions.float() - self.first_choice).flatten(1)], 1
        )
        return actions.reshape(-1, *self.interface.action_shape), state


class RememberingStep(DecisionTransformerStep):
    """One step of a model whose window never slides, so that only new tokens are computed.

    The state is the timestep, the return to go, the last action, and each layer's keys and values.
    """

    def __init__(self, policy: DecisionTransformerPolicy) -> None:
        super().__init__(policy)
        config = self.model.config
        # Of one layer's memory: keys and values, heads, tokens, and the width of a head.
        self.shape = 2, config.heads, 3 * self.length - 3, config.width // config.heads
        self.sizes = [1, 1, self.widths[2], *[math.prod(self.shape)] * config.layers]

    def inputs(self, rows: int) -> dict[str, Tensor]:
        return super().inputs(rows) | {"state": torch.zeros(rows, sum(self.sizes))}

    def forward(
        self, observations: Tensor, rewards: Tensor, state: Tensor, masks: Tensor | None = None
    ) -> tuple[Tensor, ...]:
        timestep, to_go, action, *layers = state.split(self.sizes, 1)
        to_go = torch.where(timestep == 0, self.target, to_go - rewards[:, None])
        memories = [Memory() for _ in layers]
        for memory, stored in zip(memories, layers, strict=True):
            memory.keys_and_values = stored.unflatten(1, self.shape).transpose(0, 1)
        # Of the step before, only the action is read, and of this one all but the action.
        parts = to_go, observations.reshape(-1, self.widths[1]), action + self.first_choice
        returns, seen, taken = (each[:, None].expand(-1, 2, -1) for each in parts)
        latest = Window(returns[..., 0], seen, taken, timestep.long() + torch.arange(-1, 1))
        real = torch.arange(3 * self.length, 0, -1) <= 3 * timestep + 2
        vectors = masked(self.model.step(latest, memories, real), masks)
        actions = self.model.action_scale.to_action(vectors)
        timestep = torch.where(timestep + 1 < self.model.horizon, timestep + 1, 0)
        kept = [timestep, to_go, actions.float() - self.first_choice]
        for memory in memories:
            assert memory.keys_and_values is not None
            kept.append(memory.keys_and_values[:, :, :, 3:].transpose(0, 1).flatten(1))
        return actions.reshape(-1, *self.interface.action_shape), torch.cat(kept, 1)
