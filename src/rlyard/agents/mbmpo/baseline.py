"""The value function, which lowers the gradient's noise and values what follows a roll-out."""

from __future__ import annotations

import torch
from torch import Tensor, nn

from rlyard.agents.mbmpo.policy import Actor
from rlyard.system.ensembles import ensemble_layers, run_ensemble

LEARNING_RATE = 0.003
_BATCH = 1024
_UPDATES_A_MINIBATCH, _LEAST_UPDATES = 4, 8  # For each batch of roll-outs.
_UNIT_RATE = 0.2  # How far the unit moves towards the spread of a batch's returns.
_LARGEST_NORM = 3.0  # Of the last layer's weights, when the unit shrinks.


class Baseline(nn.Module):
    """A value function that all members share."""

    unit: Tensor  # The size of a typical return, so that the network's outputs stay near 1.

    def __init__(self, actor: Actor) -> None:
        super().__init__()
        self.config = config = actor.config
        self.layers = ensemble_layers(
            1, [actor.features.size, *[config.width] * config.layers, 1], 0.1
        )
        self.register_buffer("unit", torch.ones(()))

    def forward(self, features: Tensor) -> Tensor:
        flat = run_ensemble(
            tuple(self.layers), features.reshape(1, -1, features.shape[-1]), torch.relu
        )
        return self.unit * flat.view(features.shape[:-1])

    def fit(
        self, features: Tensor, targets: Tensor, alive: Tensor, optimizer: torch.optim.Optimizer
    ) -> Tensor:
        """Learn (members, samples) targets, weighted by `alive`, and return the last error."""
        features, targets, alive = features.flatten(0, 1), targets.ravel(), alive.ravel()
        updates = max(_UPDATES_A_MINIBATCH * self.config.minibatches, _LEAST_UPDATES)
        batches = torch.randint(len(targets), (updates, _BATCH), device=targets.device)
        if self.config.rescale:
            self._follow(features[batches[0]], targets[batches[0]], alive[batches[0]])
        for rows in batches:
            errors = (self(features.index_select(0, rows)) - targets[rows]) / self.unit
            loss = (alive[rows] * errors.square()).mean()
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        return loss.detach()

    @torch.no_grad()
    def _follow(self, features: Tensor, targets: Tensor, alive: Tensor) -> None:
        """Move the unit towards the targets' spread, keeping the values, and then match the mean.

        Gradient steps are left to learn how states differ, however large the returns become.
        """
        shares = alive / alive.sum().clamp(min=1e-8)
        mean, (weights, bias) = shares @ targets, tuple(self.layers)[-2:]
        spread = (shares @ (targets - mean).square()).sqrt() + 1e-3 * mean.abs() + 1e-6
        unit = self.unit.lerp(spread, _UNIT_RATE)
        # Large weights would turn each step of the hidden layers into noise, so there is a limit.
        weights.mul_((self.unit / unit).minimum((_LARGEST_NORM / weights.norm()).clamp(min=1)))
        self.unit.copy_(unit)
        bias.add_(shares @ (targets - self(features)) / unit)

    @torch.no_grad()
    def forget(self) -> None:
        """Make every value 0, for a new reward."""
        for each in tuple(self.layers)[-2:]:
            each.zero_()
