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

from rlyard.agents.marl.memories import sequences
from rlyard.agents.marl.progress import Moments
from rlyard.agents.marl.rllib.policy import Actor, memory_for, perceptron
from rlyard.agents.marl.sampling import Rows
from rlyard.learning.networks import Standardiser

STATE, MASK = "critic_state", "action_mask"
MEMORIES, STARTS, MOVES = "memories", "starts", "moves"


class RoleModule(TorchRLModule, ValueFunctionAPI):
    """This holds one role's actor and critic.

    RLlib's learner gets features and standardised values. Our own sampler calls `features`,
    `distribution` and `values`. A recurrent module learns from sequences, and returns a row for
    each of their steps.
    """

    def setup(self) -> None:
        role, config, state_size = (self.model_config[k] for k in ("role", "config", "state_size"))
        self.actor = Actor(role, config)
        self.critic = perceptron(state_size + config.remembered, 1, config, 0.01)
        self.critic_memory = memory_for(state_size, config)
        self.returns, self.sequence_length = Standardiser(1), config.sequence_length
        self.action_dist_cls = TorchCategorical if role.choices else TorchDiagGaussian

    def _forward(self, batch: dict[str, Any], **_: Any) -> dict[str, Tensor]:
        masks = batch[MASK].bool() if self.actor.role.choices else None
        if not (self.actor.memory and self.critic_memory):
            return {Columns.ACTION_DIST_INPUTS: self.actor(batch[Columns.OBS], masks)}
        stored, flags = batch[MEMORIES].chunk(2, -1), (batch[STARTS].bool(), batch[MOVES].bool())
        inputs = self.actor.memory.replay(batch[Columns.OBS], stored[0], *flags)
        masks = None if masks is None else masks.flatten(0, 1)
        return {
            Columns.ACTION_DIST_INPUTS: self.actor(inputs, masks),
            Columns.EMBEDDINGS: self.critic_memory.replay(batch[STATE], stored[1], *flags),
        }

    def compute_values(self, batch: dict[str, Any], embeddings: Any = None) -> Tensor:
        return self.critic(batch[STATE] if embeddings is None else embeddings)[..., 0]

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

    def sequence_columns(self, rows: Rows, length: int) -> dict[str, np.ndarray]:
        """Return the columns for a recurrent module, as (sequences, length, ...)."""
        indices, starts = sequences(rows.numbers, length)
        columns = self.columns(rows) | {MEMORIES: rows.memories, MOVES: rows.moves}
        return {name: column[indices] for name, column in columns.items()} | {STARTS: starts}

    def remember(self, features: np.ndarray, memory: np.ndarray) -> np.ndarray:
        assert self.actor.memory
        return self.actor.memory.remember(features, memory)

    def remember_state(self, states: np.ndarray, memory: np.ndarray) -> np.ndarray:
        assert self.critic_memory
        return self.critic_memory.remember(states, memory)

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
