"""Acting with a trained Decision Transformer: the evaluation loop of Algorithm 1."""

from __future__ import annotations

import math
from typing import Any, Self

import numpy as np
import torch

from rlyard.agents.dt.config import DecisionTransformerConfig
from rlyard.agents.dt.cpu_acting import CPUSteps
from rlyard.agents.dt.model import DecisionTransformer, Memory, Window
from rlyard.learning.scaling import Interface, masked
from rlyard.learning.stored_policy import NetworkPolicy
from rlyard.tasks.interface import Context


class DecisionTransformerPolicy(NetworkPolicy):
    """Acts to earn `target_return`, which is one number, or one for each stream.

    Each step is conditioned on that target less the rewards so far.

    After the model's horizon it starts again with an empty context and the full target, just as
    longer episodes were cut for training.
    """

    algorithm = "dt"
    needs_rewards = True
    # The keys and values are left out: they are far larger, and follow from the recent steps.
    remembers = ("_step", "_return_to_go", "_recent")
    _window: Window  # The last `context` steps.

    def __init__(
        self,
        model: DecisionTransformer,
        target_return: float | np.ndarray,
        conditions: dict[str, Any] | None = None,
    ) -> None:
        super().__init__(conditions)
        self.networks = self.model = model
        self.target_return = target_return

    def reset(self, context: Context) -> None:
        self.model.interface.check(context)
        self.model.eval()
        self._step, self._action_mask = 0, context.action_mask
        self._start_horizon(context.batch_size)
        self._has_keys = False  # Stays false if `_recent` is restored in the middle of a horizon.

    def _start_horizon(self, size: int) -> None:
        model, self._return_to_go = self.model, np.zeros(size)
        # The returns to go, observations and actions of the window, each (time, batch, ...).
        # A step's place is its timestep modulo their length.
        length, seen = min(model.config.context, model.horizon), model.interface.observation_shape
        shapes = (size,), (size, math.prod(seen)), blank_actions(model, size).shape
        self._recent = tuple(np.zeros((length, *shape), np.float32) for shape in shapes)

    @torch.inference_mode()
    def act(self, observations: np.ndarray, rewards: np.ndarray) -> np.ndarray:
        model, size = self.model, len(observations)
        timestep = self._step % model.horizon
        self._step += 1
        if timestep == 0:
            self._start_horizon(size)
            self._return_to_go, self._has_keys = np.broadcast_to(self.target_return, size), True
            self._actions = self._tensor(blank_actions(model, size))
            never_slides = model.horizon <= model.config.context
            self._cpu = CPUSteps(model, size) if never_slides and self._actions.is_cpu else None
        else:
            self._return_to_go = self._return_to_go - rewards
        seen = self._tensor(observations).reshape(size, -1)
        returns, states, actions = self._recent
        place = timestep % len(returns)
        returns[place], states[place] = self._return_to_go, np.reshape(observations, (size, -1))
        if not self._has_keys:
            vectors = self._predict_from_recent(timestep)
        elif self._cpu:
            features = model.observation_features(seen).numpy()
            taken = model.action_scale.to_vector(self._actions).numpy()
            to_go = self._return_to_go.astype(np.float32)
            vectors = torch.from_numpy(self._cpu.step(timestep, to_go, features, taken))
        else:
            vectors = self._predict_from_window(timestep, seen)
        self._actions = model.action_scale.to_action(masked(vectors, self._action_mask()))
        actions[place] = chosen = self._actions.cpu().numpy().reshape(size, -1)
        return chosen.reshape(size, *model.interface.action_shape).copy()

    def _predict_from_recent(self, timestep: int) -> torch.Tensor:
        length, size = self._recent[0].shape
        self._recent[-1][timestep % length] = blank_actions(self.model, size)
        timesteps = np.arange(max(timestep + 1 - length, 0), timestep + 1)
        parts = (self._tensor(each[timesteps % length].swapaxes(0, 1)) for each in self._recent)
        returns, states, actions = parts
        window = Window(returns, states, actions, self._tensor(timesteps).long().expand(size, -1))
        return self.model(window)[:, -1]

    def _predict_from_window(self, timestep: int, observations: torch.Tensor) -> torch.Tensor:
        model, size = self.model, len(observations)
        newest = Window(
            self._tensor(self._return_to_go)[:, None],
            observations[:, None],
            self._tensor(blank_actions(model, size))[:, None],
            self._tensor(np.full((size, 1), timestep)).long(),
        )
        if timestep:
            self._window.actions[:, -1] = self._actions
            pairs = zip(self._window, newest, strict=True)
            newest = Window(*(torch.cat(pair, dim=1)[:, -model.config.context :] for pair in pairs))
        else:
            self._memories = [Memory() for _ in model.blocks]
        self._window = newest
        if timestep < model.config.context:
            return model.step(Window(*(part[:, -2:] for part in newest)), self._memories)
        # Once the window slides, the remembered keys have seen steps that it has dropped.
        return model(newest)[:, -1]

    def _tensor(self, values: np.ndarray) -> torch.Tensor:
        device = self.model.predict_action.weight.device
        return torch.tensor(values, dtype=torch.float32, device=device)

    def to_stored(self) -> dict[str, Any]:
        return {
            "target_return": float(self.target_return),
            "model": self.model.config.model_dump(),
            "interface": self.model.interface.model_dump(),
        }

    @classmethod
    def from_stored(cls, stored: dict[str, Any], source: str) -> Self:
        config = DecisionTransformerConfig.parse(stored["model"], source)
        model = DecisionTransformer(config, Interface.parse(stored["interface"], source))
        return cls(model, stored["target_return"])


def blank_actions(model: DecisionTransformer, count: int) -> np.ndarray:
    """Return legal placeholders, (count, flat action), for actions that are not chosen yet."""
    choices = model.interface.action_choices
    return (
        np.full((count, 1), choices[0]) if choices else np.zeros((count, model.action_scale.size))
    )
