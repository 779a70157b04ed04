"""One role's actor and critic, as an RLModule."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch
from ray.rllib.core.columns import Columns
from ray.rllib.core.distribution.torch.torch_distribution import TorchCategorical, TorchDiagGaussian
from ray.rllib.core.rl_module.apis import ValueFunctionAPI
from ray.rllib.core.rl_module.torch import TorchRLModule
from torch import Tensor

from rlyard.agents.marl.progress import Moments
from rlyard.agents.marl.rllib.policy import Actor, perceptron
from rlyard.agents.marl.sampling import Rows
from rlyard.learning.networks import Standardiser

STATE, MASK = "critic_state", "action_mask"


class RoleModule(TorchRLModule, ValueFunctionAPI):
    """This holds one role's actor and critic.

    RLlib's learner gets features and standardised values. Our own sampler calls `features`,
    `distribution` and `values`.
    """

    def setup(self) -> None:
        role, config, state_size = (self.model_config[k] for k in ("role", "config", "state_size"))
        self.actor, self.critic = Actor(role, config), perceptron(state_size, 1, config, 0.01)
        self.returns = Standardiser(1)
        self.action_dist_cls = TorchCategorical if role.choices else TorchDiagGaussian

    def _forward(self, batch: dict[str, Any], **_: Any) -> dict[str, Tensor]:
        masks = batch[MASK].bool() if self.actor.role.choices else None
        return {Columns.ACTION_DIST_INPUTS: self.actor(batch[Columns.OBS], masks)}

    def compute_values(self, batch: dict[str, Any], embeddings: Any = None) -> Tensor:
        return self.critic(batch[STATE])[..., 0]

    def rescale(self, observations: Moments, returns: Moments) -> None:
        encode = self.actor.encode
        for scale, moments, columns in [
            (encode.standardise, observations, encode.plain.tolist()),
            (self.returns, returns, [0]),
        ]:
            scale.mean.copy_(torch.from_numpy(moments.mean[columns]))
            scale.deviation.copy_(torch.from_numpy(moments.deviation[columns]))

    def columns(self, rows: Rows) -> dict[str, np.ndarray]:
        """Return the rows under the column names of RLlib's PPO."""
        played = self.action_dist_cls.from_logits(torch.from_numpy(rows.distributions))
        return {
            Columns.OBS: rows.features,
            STATE: rows.states,
            Columns.ACTIONS: rows.actions,
            Columns.ACTION_DIST_INPUTS: rows.distributions,
            Columns.ACTION_LOGP: played.logp(torch.from_numpy(rows.actions)).numpy(),
            Columns.ADVANTAGES: rows.advantages,
            Columns.VALUE_TARGETS: rows.returns,
        } | ({MASK: rows.masks} if self.actor.role.choices else {})

    @torch.inference_mode()
    def features(self, observations: np.ndarray) -> np.ndarray:
        return self.actor.features(torch.from_numpy(observations)).numpy()

    @torch.inference_mode()
    def distribution(self, features: np.ndarray, masks: np.ndarray) -> np.ndarray:
        return self.actor(torch.from_numpy(features), torch.from_numpy(masks)).numpy()

    @torch.inference_mode()
    def values(self, states: np.ndarray) -> np.ndarray:
        standardised = self.compute_values({STATE: torch.from_numpy(states)})
        return (self.returns.mean + self.returns.deviation * standardised).numpy()
