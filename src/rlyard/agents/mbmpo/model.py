"""The learned environment: each member of the ensembles is a task to roll a policy out in.

Prefer a task's formula for the reward. In a random policy's data on the district, the neighbours'
noise hides a building's own, so a learned reward credits large actions.
"""

from __future__ import annotations

import logging
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from rlyard.agents.mbmpo.ensemble import resample
from rlyard.agents.mbmpo.experience import Transitions
from rlyard.agents.mbmpo.policy import Actor, Weights
from rlyard.agents.mbmpo.sampling import draw_rows, focused_starts, row_shares
from rlyard.learning.cuda_graphs import Graphed
from rlyard.system.devices import upload
from rlyard.system.errors import UserError, suggestion
from rlyard.tasks.formulas import NAMES, Formula, Formulas

logger = logging.getLogger(__name__)

_START_ROWS, _FOCUSED_START_ROWS = 100_000, 20_000
SAMPLE_ROWS = 2048  # For the disagreement, and for checking the task's formulas.


class Rollouts(NamedTuple):
    """Imagined trajectories. All tensors are (members, time, batch, ...)."""

    features: Tensor  # With one more time step, for the state that the last action led to.
    actions: Tensor
    rewards: Tensor
    continues: Tensor  # The probability that the episode goes on after this step.
    penalties: Tensor | None = None  # On the logits of forbidden actions.

    @property
    def alive(self) -> Tensor:
        """Return the probability that the episode reaches each step."""
        first = torch.ones_like(self.continues[:, :1])
        return torch.cat([first, self.continues[:, :-1]], dim=1).cumprod(1)

    def mean_return(self) -> float:
        return (self.alive * self.rewards).sum(1).mean().item()


class Imagined(NamedTuple):
    """Imagined steps that still lack their rewards. Tensors are (members, time, batch, ...)."""

    states: Tensor  # These and their features have one more time step.
    features: Tensor
    actions: Tensor  # Within their bounds.
    extras: Tensor | None  # What `Model.step` returned beside each state.


class _Columns(NamedTuple):
    """The places in a state of the predicted and the replayed columns, and the former's bounds."""

    predicted: Tensor
    replayed: Tensor
    lowest: Tensor
    highest: Tensor


class Model(nn.Module, ABC):
    """Predicts the next state, and the reward and the end where the task has no formula.

    With `predicted` in the config, the state's other columns follow the recorded data. The members
    are told those columns' next values; the policy is not.
    """

    lowest: Tensor
    highest: Tensor
    optimizers: dict[str, torch.optim.Optimizer]

    def __init__(self, actor: Actor, formulas: Formulas) -> None:
        super().__init__()
        self.config, self.formulas = actor.config, _usable(formulas, actor)
        self.predicted = _predicted_columns(actor)
        self.replayed = [i for i in range(len(actor.columns)) if i not in self.predicted]
        for name in ("lowest", "highest"):
            self.register_buffer(name, torch.zeros(len(self.predicted)))
        self._graphed = Graphed(self._roll_out)

    @abstractmethod
    def fit(self, actor: Actor, data: Transitions, offline: int) -> dict[str, float]:
        """Go on fitting the members. The first `offline` rows were made by other policies."""

    def step_constants(self) -> Any:
        """Return whatever `step` needs that a fit replaces, and doesn't change in place."""

    @abstractmethod
    def step(self, constants: Any, inputs: Tensor, state: Tensor) -> tuple[Tensor, Tensor | None]:
        """Return the next state's predicted columns, and any extra that `outcomes` needs.

        It is given the members' inputs, and the present state's predicted columns.
        """

    @abstractmethod
    def outcomes(self, actor: Actor, steps: Imagined, ends: bool) -> tuple[Tensor, Tensor]:
        """Return the rewards and the chances of going on, both (members, time, batch)."""

    def notice(self, data: Transitions) -> None:
        """Take from the data what needs no training. A resumed run calls this too."""

    def moves(self, data: Transitions) -> tuple[Tensor, Tensor]:
        """Return the predicted columns before and after every real step."""
        if self.replayed:
            return data.states[:, self.predicted], data.next_states[:, self.predicted]
        return data.states, data.next_states

    def by_formula(self, name: str, actor: Actor, steps: Imagined) -> Tensor:
        """Return the task's own `reward` or `termination` for imagined steps."""
        parts = steps.states[:, :-1], steps.actions, steps.states[:, 1:]
        rows = (each.flatten(0, 2) for each in parts)
        return _apply(name, getattr(self.formulas, name), actor, *rows).view(parts[1].shape[:3])

    def check_formulas(self, actor: Actor, data: Transitions) -> None:
        """Try the task's formulas on real steps, before any training rests on them."""
        rows = data.remaining.nonzero()[:SAMPLE_ROWS, 0]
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
        allowed, online_share = data.remaining >= span, config.ensemble.online_share
        if config.focused_starts:
            shares = focused_starts(data, row_shares(data.states, offline, online_share))
            rows = draw_rows(shares * allowed, _FOCUSED_START_ROWS)
        else:
            rows = resample(allowed, _START_ROWS, offline, online_share)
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
    def imagine(
        self,
        actor: Actor,
        weights: Weights,
        paths: Tensor,
        ends: bool,
        masks: Callable[[Tensor], Tensor] | None = None,  # Such as a `MaskModel`.
    ) -> Rollouts:
        """Roll each member's policy out in that member. `ends` says if real episodes terminate."""
        predicted, replayed = (
            upload(np.array(each, int), paths.device) for each in (self.predicted, self.replayed)
        )
        columns, constants = (
            _Columns(predicted, replayed, self.lowest, self.highest),
            self.step_constants(),
        )
        steps, actions, forbidden = self._graphed(paths, weights, columns, constants, actor, masks)
        return Rollouts(steps.features, actions, *self.outcomes(actor, steps, ends), forbidden)

    def _roll_out(
        self,
        paths: Tensor,
        weights: Weights,
        columns: _Columns,
        constants: Any,
        actor: Actor,
        masks: Callable[[Tensor], Tensor] | None,
    ) -> tuple[Imagined, Tensor, Tensor | None]:
        """Return the steps, the actions as they were drawn, and any penalties from the masks."""
        predicted, states, outside = columns.predicted, paths.clone(), paths[..., columns.replayed]
        state = states[:, 0, :, predicted]
        seen, drawn, extras, penalties = [actor.features(states[:, 0])], [], [], []
        for t in range(states.shape[1] - 1):
            penalties += [masks(seen[-1])] if masks else []
            drawn.append(actor.sample(weights, seen[-1], *penalties[-1:]))
            inputs = torch.cat([seen[-1], actor.within_bounds(drawn[-1]), outside[:, t + 1]], -1)
            state, extra = self.step(constants, inputs, state)
            # Far beyond the data a member knows nothing, and a policy would exploit that.
            state = state.clamp(columns.lowest, columns.highest)
            if self.replayed:
                states[:, t + 1, :, predicted] = state
            else:
                states[:, t + 1] = state
            seen.append(actor.features(states[:, t + 1]))
            extras += [] if extra is None else [extra]
        features, actions = torch.stack(seen, 1), torch.stack(drawn, 1)
        steps = Imagined(
            states,
            features,
            actor.within_bounds(actions),
            torch.stack(extras, 1) if extras else None,
        )
        return steps, actions, torch.stack(penalties, 1) if masks else None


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
