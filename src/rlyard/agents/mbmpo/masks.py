"""A learned action mask, so that an imagined policy tries only what the real one may."""

from __future__ import annotations

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

from rlyard.agents.mbmpo.experience import Transitions
from rlyard.agents.mbmpo.policy import Actor
from rlyard.agents.mbmpo.sampling import draw_rows, rarity
from rlyard.learning.cuda_graphs import Graphed
from rlyard.system.devices import upload
from rlyard.system.ensembles import ensemble_layers, run_ensemble

_PENALTY = -30.0  # On a forbidden action's logit. If all are forbidden, then none is.


class MaskModel(nn.Module):
    """One network for all members, which tells from a state which actions it allows.

    No real step shows what a forbidden action does, so a policy would exploit a member's guess.
    """

    def __init__(self, actor: Actor) -> None:
        super().__init__()
        self.config = config = actor.config.ensemble
        self.layers = ensemble_layers(1, [actor.features.size, config.width, actor.scale.size], 0.1)
        nn.init.ones_(self.layers[-1])  # Before any real step, everything is allowed.
        self.optimizer = torch.optim.Adam(self.layers, config.learning_rate, fused=True)

    def _logits(self, features: Tensor) -> Tensor:
        flat = run_ensemble(tuple(self.layers), features.flatten(0, -2)[None], torch.relu)
        return flat.view(*features.shape[:-1], -1)

    def forward(self, features: Tensor) -> Tensor:
        """Return what to add to the policy's logits in these states."""
        return _PENALTY * (self._logits(features) < 0)

    def fit(self, actor: Actor, data: Transitions) -> None:
        """Learn from the rows that have a mask. Recorded data has none."""
        if not (has_mask := data.allowed.any(1)).any():
            return

        def learn_from(states: Tensor, allowed: Tensor) -> None:
            logits = self._logits(actor.features(states))
            self.optimizer.zero_grad()
            binary_cross_entropy_with_logits(logits, allowed.float()).backward()
            self.optimizer.step()

        update = Graphed(learn_from, [self.optimizer])
        count = self.config.max_updates * self.config.batch_size
        for rows in draw_rows(rarity(data.states) * has_mask, count).split(self.config.batch_size):
            update(*(upload(each[rows], actor.device) for each in (data.states, data.allowed)))
