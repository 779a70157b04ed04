"""One step of Dreamer for ONNX. The draws for its latent come in as an input, so runs repeat."""

from __future__ import annotations

import math
from typing import Any

import torch
from torch import Tensor

from rlyard.agents.dreamer.distributions import Categoricals, Gaussians
from rlyard.agents.dreamer.policy import DreamerPolicy
from rlyard.agents.dreamer.rssm import State
from rlyard.learning.policy_step import PolicyStep, mask_input


class DreamerStep(PolicyStep):
    """One step of Dreamer. The state holds an action's remaining repeats, the action, h and z."""

    def __init__(self, policy: DreamerPolicy) -> None:
        super().__init__()
        self.model, self.actor, self.config = policy.model, policy.actor, policy.model.config
        self.spaces, rssm = self.model.observations, self.model.rssm
        self._conditions = policy.conditions
        self.keys = [*self.spaces.vectors, *self.spaces.images]
        self.widths = [
            1,
            1,
            self.model.action_scale.size,
            rssm.deterministic_size,
            rssm.stochastic_size,
        ]

    def inputs(self, rows: int) -> dict[str, Tensor]:
        given = {
            key: torch.zeros(rows, dtype=torch.long)
            if key in self.spaces.choices
            else torch.zeros(rows, *columns.observation_shape)
            for key, columns in self.spaces.vectors.items()
        }
        given |= {
            k: torch.zeros(rows, *s, dtype=torch.uint8) for k, s in self.spaces.images.items()
        }
        inputs = {
            f"observations.{key}" if len(given) > 1 else "observations": values
            for key, values in given.items()
        }
        inputs["state"] = torch.zeros(rows, sum(self.widths))
        if not self.config.eval_state_mean:
            rssm = self.config.rssm
            inputs["noise"] = torch.zeros(rows, rssm.stoch * (1 if rssm.discrete else 2))
        return inputs | mask_input(self._conditions, self.model.actions, rows)

    def facts(self) -> dict[str, Any]:
        names = (columns.observation_names for columns in self.spaces.vectors.values())
        return {"observation_names": next(names, ())}

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        model, (state, *optional) = self.model, inputs[len(self.keys) :]
        noise = None if self.config.eval_state_mean else optional.pop(0)
        masks = optional.pop() if optional else None
        given = dict(zip(self.keys, inputs, strict=False))
        for key, columns in self.spaces.vectors.items():
            if key in self.spaces.choices:
                first, count = self.spaces.choices[key]
                given[key] = (given[key][:, None] == torch.arange(first, first + count)).float()
            given[key] = given[key].reshape(-1, math.prod(columns.observation_shape))
        started, held, action, *latent = state.split(self.widths, 1)
        action = model.standardise_action(action) * started
        deterministic = model.rssm.recur(State(*latent), action, model.replayed(given))
        posterior = model.rssm.posterior(deterministic, model.encode(model.scaled(given)))
        new = State(deterministic, posterior.mean() if noise is None else _draw(posterior, noise))
        decided = torch.cat([self.actor(new.features, masks).mode(), *new], 1)
        kept = torch.where(held > 0, state[:, 2:], decided)
        held = torch.where(held > 0, held - 1, self.config.action_repeat - 1)
        actions = model.action_scale.to_action(kept[:, : self.widths[2]])
        state = torch.cat([torch.ones_like(held), held, kept], 1)
        return actions.reshape(-1, *model.actions.action_shape), state


def _draw(posterior: Categoricals | Gaussians, uniform: Tensor) -> Tensor:
    if isinstance(posterior, Gaussians):  # By Box and Muller's transform.
        radius, turn = uniform.chunk(2, 1)
        normal = (-2 * (1 - radius).clamp(min=1e-12).log()).sqrt() * (math.tau * turn).cos()
        return posterior.centre + posterior.deviation * normal
    passed = posterior.logits.softmax(-2).cumsum(-2)[:, :-1]  # (rows, classes - 1, variables)
    drawn = (passed < uniform[:, None]).long().sum(-2, keepdim=True)
    return (drawn == torch.arange(passed.shape[1] + 1)[:, None]).float().flatten(1)
