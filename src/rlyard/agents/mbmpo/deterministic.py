"""The paper's members, which predict one next state. Further networks give the reward and end."""

from __future__ import annotations

import torch
from torch import Tensor

from rlyard.agents.mbmpo.ensemble import Ensemble, Split
from rlyard.agents.mbmpo.experience import Transitions
from rlyard.agents.mbmpo.model import SAMPLE_ROWS, Imagined, Model
from rlyard.agents.mbmpo.policy import Actor
from rlyard.agents.mbmpo.support import bounds
from rlyard.tasks.formulas import Formulas


class DeterministicModel(Model):
    """Predicts the state's change, and from the whole step the reward and the end."""

    def __init__(self, actor: Actor, formulas: Formulas) -> None:
        super().__init__(actor, formulas)
        known, config = actor.features.size + actor.scale.size, actor.config.ensemble
        self.dynamics = Ensemble(known + len(self.replayed), len(self.predicted), config)
        self.reward = Ensemble(known + len(actor.columns), 1, config)
        self.termination = Ensemble(known + len(actor.columns), 1, config, classifies=True)
        self.optimizers = {
            name: torch.optim.Adam(ensemble.parameters(), config.learning_rate, fused=True)
            for name, ensemble in self.named_children()
        }

    def fit(self, actor: Actor, data: Transitions, offline: int) -> dict[str, float]:
        split = Split.draw(data.held_out, offline, self.config.ensemble)
        states, actions, after, rewards, ends = (each.to(actor.device) for each in data[:5])
        self.lowest, self.highest = (each.to(actor.device) for each in bounds(*self.moves(data)))
        known = torch.cat([actor.features(states), actions], dim=-1)
        inputs = torch.cat([known, after[:, self.replayed]], dim=-1)
        changes = (after - states)[:, self.predicted]
        is_whole, moves = data.remaining > 0, split
        if not is_whole.all():
            moves = Split.draw(data.held_out, offline, self.config.ensemble, among=is_whole)
        errors, updates = self.dynamics.fit(inputs, changes, moves, self.optimizers["dynamics"])
        if not is_whole.all():
            after = self._completed(after, inputs, (~is_whole).nonzero()[:, 0].to(actor.device))
        metrics = {f"model/error_{i}": error for i, error in enumerate(errors.tolist())}
        sample = inputs[torch.randint(len(inputs), (SAMPLE_ROWS,))]
        metrics |= {"model/disagreement": self.dynamics.disagreement(sample)}
        metrics |= {"model/updates": updates}
        for name, targets in (("reward", rewards), ("termination", ends.float())):
            if not getattr(self.formulas, name) and (name == "reward" or ends.any()):
                inputs = torch.cat([known, after], dim=-1)
                errors, _ = getattr(self, name).fit(
                    inputs, targets[:, None], split, self.optimizers[name]
                )
                metrics[f"model/{name}_error"] = errors.mean().item()
        return metrics

    @torch.no_grad()
    def _completed(self, after: Tensor, inputs: Tensor, rows: Tensor) -> Tensor:
        """Put the predicted next states into these rows, whose filler is the state before.

        The reward and the end are then learned from inputs like those that imagination gives them.
        """
        changes = self.dynamics(inputs[rows].expand(self.config.ensemble.members, -1, -1))
        completed = after.clone()
        completed[rows[:, None], torch.tensor(self.predicted, device=rows.device)] += changes.mean(
            0
        )
        return completed

    def step(self, constants: None, inputs: Tensor, state: Tensor) -> tuple[Tensor, None]:
        return state + self.dynamics(inputs), None

    def outcomes(self, actor: Actor, steps: Imagined, ends: bool) -> tuple[Tensor, Tensor]:
        def outcome(name: str) -> Tensor:
            if getattr(self.formulas, name):
                return self.by_formula(name, actor, steps)
            inputs = torch.cat([steps.features[:, :-1], steps.actions, steps.states[:, 1:]], -1)
            return getattr(self, name)(inputs.flatten(1, 2)).view(inputs.shape[:3])

        rewards, may_end = outcome("reward"), ends or self.formulas.termination
        return rewards, 1 - outcome("termination") if may_end else torch.ones_like(rewards)
