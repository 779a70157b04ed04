"""An ensemble of deterministic networks, and its fitting (the paper's section 4.1)."""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

from rlyard.agents.mbmpo.config import EnsembleConfig
from rlyard.learning.cuda_graphs import Graphed
from rlyard.learning.networks import Standardiser
from rlyard.system.ensembles import ensemble_layers, run_ensemble

_MOST_VALIDATION_ROWS = 2048  # For each member. More would cost as much as the updates.


def resample(allowed: Tensor, count: int, offline: int, online_share: float) -> Tensor:
    """Draw among the rows where `allowed` is true, with replacement, in no particular order.

    Rows after the first `offline` get at least `online_share` of the draws, however few they are.
    """
    rows = allowed.nonzero()[:, 0]
    drawn, online = rows[torch.randint(len(rows), (count,))], rows[rows >= offline]
    if 0 < len(online) < online_share * len(rows):
        swapped = (online_share * len(rows) - len(online)) / (len(rows) - len(online))
        others = online[torch.randint(len(online), (count,))]
        return others.where(torch.rand(count) < swapped, drawn)
    return drawn


class Split(NamedTuple):
    """Each member's training and validation rows of the data, as (members, count)."""

    training: Tensor
    validation: Tensor

    @classmethod
    def draw(
        cls, held_out: Tensor, offline: int, config: EnsembleConfig, among: Tensor | None = None
    ) -> Split:
        """Draw each member's rows, with replacement.

        `held_out` is (rows, members). The first `offline` rows are offline data, and `among` masks
        the rows that may be drawn.
        """
        share, checks = config.online_share, min(len(held_out), _MOST_VALIDATION_ROWS)

        def rows(own: Tensor, count: int) -> Tensor:
            if among is not None:
                own = own & among if (own & among).any() else among
            return resample(own, count, offline, share)

        return cls(
            torch.stack([rows(~own, len(own)) for own in held_out.T]),
            torch.stack([rows(own, checks) for own in held_out.T]),
        )


class Ensemble(nn.Module):
    """Networks that predict numbers, or with `classifies` the probability of an event."""

    def __init__(
        self, inputs: int, outputs: int, config: EnsembleConfig, classifies: bool = False
    ) -> None:
        super().__init__()
        self.config, self.classifies = config, classifies
        self.input_scale, self.output_scale = Standardiser(inputs), Standardiser(outputs)
        sizes = [inputs, *[config.width] * config.layers, outputs]
        self.layers = ensemble_layers(config.members, sizes, last_gain=0.1)
        # Much of any physics is linear, and a direct path learns that part exactly.
        self.shortcut = nn.Parameter(torch.zeros(config.members, inputs, outputs))

    def _standardised(self, inputs: Tensor) -> Tensor:
        inputs = self.input_scale(inputs)
        return run_ensemble(tuple(self.layers), inputs, torch.relu).baddbmm(inputs, self.shortcut)

    def forward(self, inputs: Tensor) -> Tensor:
        """Map (members, batch, inputs) to (members, batch, outputs), in the targets' own units."""
        outputs, scale = self._standardised(inputs), self.output_scale
        return outputs.sigmoid() if self.classifies else outputs * scale.deviation + scale.mean

    def errors(self, inputs: Tensor, targets: Tensor) -> Tensor:
        """Return each member's mean squared error in standardised units, or its cross-entropy."""
        outputs = self._standardised(inputs)
        if self.classifies:
            return binary_cross_entropy_with_logits(outputs, targets, reduction="none").mean((1, 2))
        return (outputs - self.output_scale(targets)).square().mean((1, 2))

    @torch.no_grad()
    def disagreement(self, inputs: Tensor) -> float:
        """Return the members' standard deviation on the same (batch, inputs), standardised."""
        outputs = self._standardised(inputs.expand(self.config.members, -1, -1))
        return outputs.std(0, correction=0).mean().item()

    def fit(
        self, inputs: Tensor, targets: Tensor, split: Split, optimizer: torch.optim.Optimizer
    ) -> tuple[Tensor, int]:
        """Go on from the present weights. Each member ends with those that validated best.

        Returns the members' validation errors, and the number of updates.
        """
        config, device = self.config, self.shortcut.device
        self.input_scale.fit(inputs)
        if not self.classifies:
            self.output_scale.fit(targets)
        training, validation = (rows.to(device) for rows in split)
        validate = torch.no_grad()(lambda: self.errors(inputs[validation], targets[validation]))

        def learn_from(draw: Tensor) -> None:
            rows = training[:, draw]
            optimizer.zero_grad()
            self.errors(inputs[rows], targets[rows]).sum().backward()
            optimizer.step()

        update = Graphed(learn_from, [optimizer])
        best, least = [each.detach().clone() for each in self.parameters()], validate()
        waited, updates = torch.zeros_like(least), 0
        while updates < config.max_updates and (learning := waited < config.patience).any():
            count = min(config.check_every, config.max_updates - updates)
            for draw in torch.randint(training.shape[1], (count, config.batch_size), device=device):
                update(draw)
            errors, updates = validate(), updates + count
            better = learning & (errors < least)  # A member that has stopped keeps its best.
            least, waited = errors.where(better, least), (waited + 1) * ~better
            for kept, now in zip(best, self.parameters(), strict=True):
                kept.copy_(now.detach().where(better[:, None, None], kept))
        for kept, now in zip(best, self.parameters(), strict=True):
            now.detach().copy_(kept)
        return least, updates
