"""Behaviour cloning's update."""

from __future__ import annotations

import torch
from torch import Tensor
from torch.nn import functional

from rlyard.agents.baselines.bc.config import BCConfig
from rlyard.agents.baselines.feedforward import Architecture
from rlyard.agents.baselines.offline import Batch, OfflineTrainer
from rlyard.data.episodes import Dataset


class BCTrainer(OfflineTrainer):
    """Fits the policy to the recorded actions, by cross-entropy or squared error."""

    needs_next_observations = False

    def __init__(
        self,
        data: Dataset,
        config: BCConfig,
        seed: int = 0,
        device: str = "auto",
        architecture: Architecture | None = None,
    ) -> None:
        super().__init__("bc", data, config, seed, device, architecture)
        self._optimizer = torch.optim.Adam(
            self.actor.parameters(), config.learning_rate, fused=True
        )
        self.networks, self.optimizers = self.actor, {"optimizer": self._optimizer}

    def update(self, batch: Batch) -> dict[str, Tensor]:
        error = functional.cross_entropy if self.actor.discrete else functional.mse_loss
        loss = error(self.predict(batch.inputs), batch.actions)
        self._optimizer.zero_grad()
        loss.backward()
        self._optimizer.step()
        return {"loss": loss}
