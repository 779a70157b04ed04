"""The learned environment: each member of the ensembles is a task to roll a policy out in."""

from __future__ import annotations

import logging
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from rlyard.agents.mbmpo.ensemble import Ensemble, Split, resample
from rlyard.agents.mbmpo.experience import Transitions
from rlyard.agents.mbmpo.policy import Actor, Weights
from rlyard.system.devices import upload
from rlyard.system.errors import UserError, suggestion
from rlyard.tasks.formulas import NAMES, Formula, Formulas

logger = logging.getLogger(__name__)

_START_ROWS = 100_000
_SAMPLE_ROWS = 2048  # For the disagreement, and for checking the task's formulas.


class Rollouts(NamedTuple):
    """Imagined trajectories. All tensors are (members, time, batch, ...)."""

    features: Tensor  # With one more time step, for the state that the last action led to.
    actions: Tensor
    rewards: Tensor
    continues: Tensor  # The probability that the episode goes on after this step.

    @property
    def alive(self) -> Tensor:
        """Return the probability that the episode reaches each step."""
        first = torch.ones_like(self.continues[:, :1])
        return torch.cat([first, self.continues[:, :-1]], dim=1).cumprod(1)

    def mean_return(self) -> float:
        return (self.alive * self.rewards).sum(1).mean().item()


class Model(nn.Module):
    """Predicts the state's change, and the reward and the end where the task has no formula.

    With `predicted` in the config, the state's other columns follow the recorded data. The members
    are told those columns' next values; the policy is not.
    """

    lowest: Tensor
    highest: Tensor

    def __init__(self, actor: Actor, formulas: Formulas) -> None:
        super().__init__()
        self.config, self.formulas = actor.config, _usable(formulas, actor)
        self.predicted = _predicted_columns(actor)
        self.replayed = [i for i in range(len(actor.columns)) if i not in self.predicted]
        known, config = actor.features.size + actor.scale.size, actor.config.ensemble
        self.dynamics = Ensemble(known + len(self.replayed), len(self.predicted), config)
        self.reward = Ensemble(known + len(actor.columns), 1, config)
        self.termination = Ensemble(known + len(actor.columns), 1, config, classifies=True)
        self.optimizers = {
            name: torch.optim.Adam(ensemble.parameters(), config.learning_rate, fused=True)
            for name, ensemble in self.named_children()
        }
        for name in ("lowest", "highest"):
            self.register_buffer(name, torch.zeros(len(self.predicted)))

    def fit(self, actor: Actor, data: Transitions, offline: int) -> dict[str, float]:
        """Fit the ensembles. The first `offline` rows were made by other policies."""
        split = Split.draw(data.held_out, offline, self.config.ensemble)
        states, actions, after, rewards, ends = (each.to(actor.device) for each in data[:5])
        reached = torch.cat([states[:, self.predicted], after[:, self.predicted]])
        self.lowest, self.highest = reached.amin(0), reached.amax(0)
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
        sample = inputs[torch.randint(len(inputs), (_SAMPLE_ROWS,))]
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

    def check_formulas(self, actor: Actor, data: Transitions) -> None:
        """Try the task's formulas on real steps, before any training rests on them."""
        rows = data.remaining.nonzero()[:_SAMPLE_ROWS, 0]
        states, actions, after, *truths = (each[rows].to(actor.device) for each in data[:5])
        for name, truth in zip(NAMES, truths, strict=True):
            if formula := getattr(self.formulas, name):
                values = _apply(name, formula, actor, states, actions, after)
                wrong = int((~values.isclose(truth.float(), rtol=1e-2, atol=1e-3)).sum())
                if wrong and self.formulas.exact:
                    message = "The task's %s() differs from what step() gave in %d of %d steps."
                    logger.warning(message, name, wrong, len(truth))

    def draw_starts(self, data: Transitions, offline: int = 0) -> Callable[[], Tensor]:
        """Return a function that draws recorded paths for `imagine` to follow.

        They are (members, time + 1, batch, state).

        Only the first state counts, and the replayed columns of the others.
        """
        config, device = self.config, self.lowest.device
        span = min(config.horizon, int(data.remaining.max())) if self.replayed else 1
        rows = resample(data.remaining >= span, _START_ROWS, offline, config.ensemble.online_share)
        offsets = torch.arange(span) if self.replayed else torch.zeros(config.horizon).long()

        states, next_states, offsets = (
            e.to(device) for e in (data.states, data.next_states, offsets)
        )

        def draw() -> Tensor:
            first = rows[torch.randint(len(rows), (config.ensemble.members, 1, config.starts))]
            first = upload(first, device)
            paths = torch.cat([states[first], next_states[first + offsets[:, None]]], 1)
            return paths.repeat_interleave(config.repeats, dim=2)

        return draw

    @torch.no_grad()
    def imagine(self, actor: Actor, weights: Weights, paths: Tensor, ends: bool) -> Rollouts:
        """Roll each member's policy out in that member. `ends` says if real episodes terminate."""
        predicted, replayed = (
            upload(np.array(each, int), paths.device) for each in (self.predicted, self.replayed)
        )
        states, outside = paths.clone(), paths[..., replayed]
        seen, drawn = [actor.features(states[:, 0])], []
        for t in range(states.shape[1] - 1):
            drawn.append(actor.sample(weights, seen[-1]))
            inputs = torch.cat([seen[-1], actor.within_bounds(drawn[-1]), outside[:, t + 1]], -1)
            after = states[:, t, :, predicted] + self.dynamics(inputs)
            # Beyond the range of the data a member knows nothing, and a policy would exploit that.
            states[:, t + 1, :, predicted] = after.clamp(self.lowest, self.highest)
            seen.append(actor.features(states[:, t + 1]))
        features, actions = torch.stack(seen, 1), torch.stack(drawn, 1)
        taken = actor.within_bounds(actions)

        def outcome(name: str) -> Tensor:
            if formula := getattr(self.formulas, name):
                steps = (each.flatten(0, 2) for each in (states[:, :-1], taken, states[:, 1:]))
                return _apply(name, formula, actor, *steps).view(actions.shape[:3])
            inputs = torch.cat([features[:, :-1], taken, states[:, 1:]], dim=-1).flatten(1, 2)
            return getattr(self, name)(inputs).view(actions.shape[:3])

        rewards = outcome("reward")
        may_end = ends or self.formulas.termination
        continues = 1 - outcome("termination") if may_end else torch.ones_like(rewards)
        return Rollouts(features, actions, rewards, continues)


def _usable(formulas: Formulas, actor: Actor) -> Formulas:
    needed, chosen = formulas.reads or actor.interface.observation_names, actor.config.observations
    if chosen and (formulas.reward or formulas.termination) and set(needed) - set(chosen):
        left_out = ", ".join(name for name in needed if name not in chosen)
        logger.warning("The task's formulas need %s, so the reward is learned instead.", left_out)
        return Formulas()
    return formulas


def _predicted_columns(actor: Actor) -> list[int]:
    """Return the predicted observations' indices in the state."""
    names = actor.interface.observation_names
    in_state = [names[column] for column in actor.columns] if names else []
    for name in actor.config.predicted or ():
        if name not in in_state:
            hint = suggestion(name, in_state) if names else "Set predicted to null."
            raise UserError(f"predicted: the data has no observation {name}. {hint}")
    chosen = actor.config.predicted
    return sorted(set(map(in_state.index, chosen)) if chosen else range(len(actor.columns)))


def _apply(
    name: str, formula: Formula, actor: Actor, states: Tensor, actions: Tensor, after: Tensor
) -> Tensor:
    """Call one of the task's formulas on a batch, in the task's own shapes and units."""
    parts = states, actor.in_task_units(actions), after
    on_cpu = torch.cat(parts, dim=-1).cpu().split([part.shape[-1] for part in parts], dim=-1)
    before, then = actor.observations(on_cpu[0]), actor.observations(on_cpu[2])
    taken = on_cpu[1].to(parts[1].dtype).numpy().reshape(len(states), *actor.interface.action_shape)
    advice = f"The task's {name}(obs, action, next_obs) must take batches, and give one finite"
    try:
        values = np.array(formula(before, taken, then), dtype=np.float32)
    except (TypeError, ValueError, IndexError) as error:
        raise UserError(f"{advice} number a row. It raised {error!r}.") from error
    if values.size != len(states) or not np.isfinite(values).all():
        raise UserError(f"{advice} number a row. For {len(states)} rows it gave {values!r:.80}.")
    return upload(values.ravel(), states.device)
