"""Members that predict a distribution, so that a task's noise survives in imagination.

A member gives the chance that a step ends the episode, the mean reward if it does and if it does
not, and the distribution of the next state if it does not. A return needs no more than these.

Columns are drawn independently, apart from a one-hot group. How depends on their kind:

- A continuous column has a Gaussian change.
- One with evenly spaced values, such as a stock, has the same, rounded at random to those values.
- One that moves by one such value at most, such as a queue, has chances to fall, stay and rise.
- One with two values, or a one-hot group, has a chance for each value.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, silu, softplus

from rlyard.agents.mbmpo.experience import Transitions
from rlyard.agents.mbmpo.model import SAMPLE_ROWS, Imagined, Model
from rlyard.agents.mbmpo.policy import Actor, draw_choices
from rlyard.agents.mbmpo.sampling import draw_rows, row_shares
from rlyard.agents.mbmpo.support import Support, bounds, fit_scale
from rlyard.learning.cuda_graphs import Graphed
from rlyard.learning.networks import Standardiser
from rlyard.system.devices import upload
from rlyard.system.ensembles import ensemble_layers, run_ensemble
from rlyard.tasks.formulas import Formulas

_LEAST_DEVIATION = 0.005  # In standardised units.
_ENDINGS_SHARE = 0.05  # Endings are drawn more often, until they are this share of a batch.
_MOST_BOOST = 100.0  # No step is drawn more than this many times as often as its neighbours.
# A continuous column may leave the data's range by this share of it. A policy that could imagine
# nothing new would never try it, and so no step would ever show it.
_MARGIN = 0.25
_FIRST_FIT = 2  # The first fit starts from nothing, so it makes this many times the updates.


class Prediction(NamedTuple):
    """The members' outputs. All tensors are (members, outputs, batch)."""

    means: Tensor  # Standardised: the numbers' changes, and then the two rewards.
    deviations: Tensor
    # The logits that each switch is high, that each counter moves, that it then rises, and that
    # the episode ends.
    events: Tensor
    choices: Sequence[Tensor]  # The logits of each one-hot group.


class Targets(NamedTuple):
    """What the real steps give each output to learn. All tensors are (rows, outputs)."""

    means: Tensor
    mean_weights: Tensor  # 0 where a step says nothing about an output.
    events: Tensor
    event_weights: Tensor
    choices: Tensor  # The index of each group's high column.
    choice_weights: Tensor


class _StepConstants(NamedTuple):
    """What an imagined step takes from the last fit. Scales and bounds are (columns, 1)."""

    layers: tuple[Tensor, ...]
    numbers: Tensor  # This and the next three are the places of each kind of column.
    counters: Tensor
    switches: Tensor
    groups: list[Tensor]
    lowest: Tensor
    highest: Tensor
    spacings: Tensor
    centre: Tensor  # Of the numbers' changes.
    unit: Tensor
    lattice: (
        tuple[Tensor, Tensor, Tensor] | None
    )  # Which numbers lie on one, its spacing and origin.


def gaussian_loss(means: Tensor, deviations: Tensor, targets: Tensor) -> Tensor:
    """Return the negative log likelihood, weighted by the deviation (β-NLL with β = 0.5).

    The plain likelihood would let a member give up on the steps that are hardest to predict.
    """
    errors = (means - targets) / deviations
    return deviations.detach() * (0.5 * errors.square() + deviations.log())


def on_lattice(means: Tensor, deviations: Tensor) -> Tensor:
    """Draw whole numbers with these means, and with about these deviations.

    Rounding at random keeps the mean of a rare change, such as an arrival in a queue. It adds
    variance, so the Gaussian has less. A near certainty is simply rounded.
    """
    variances = deviations.square()
    noise = variances * (variances + 0.25).rsqrt() * torch.randn_like(means)
    return (means + noise + (10 * deviations).clamp(max=1) * (torch.rand_like(means) - 0.5)).round()


class ProbabilisticModel(Model):
    """An ensemble in which one network of each member predicts all of a step's outcome."""

    reward_range: Tensor  # (lowest and highest, if the episode goes on and if it ends).

    def __init__(self, actor: Actor, formulas: Formulas) -> None:
        super().__init__(actor, formulas)
        config, columns = self.config.ensemble, len(self.predicted)
        inputs = actor.features.size + actor.scale.size + len(self.replayed)
        # The outputs are a mean or a logit for each column and reward, as many deviations, and the
        # logit of an ending.
        sizes = [inputs, *[config.width] * config.layers, 2 * (columns + 2) + 1]
        self.layers = ensemble_layers(config.members, sizes, last_gain=0.1)
        # From wide and scattered first units, walls and contacts are learned several times as fast.
        nn.init.normal_(self.layers[0], std=1.5 / math.sqrt(inputs))
        nn.init.uniform_(self.layers[1], -1, 1)
        self.input_scale, self.change_scale = Standardiser(inputs), Standardiser(columns)
        self.usual_scale, self.ending_scale = Standardiser(1), Standardiser(1)  # Of the rewards.
        self.register_buffer("reward_range", torch.zeros(2, 2))
        self.optimizers = {
            "members": torch.optim.AdamW(
                self.layers, config.learning_rate, betas=(0.9, 0.99), fused=True
            )
        }

    @property
    def reward_scales(self) -> tuple[Standardiser, Standardiser]:
        return self.usual_scale, self.ending_scale

    def notice(self, data: Transitions) -> None:
        moves, device = self.moves(data), self.lowest.device
        self.support = support = Support.of(*moves)
        lowest, highest = bounds(*moves)
        margins = torch.zeros_like(lowest)
        continuous = [each for each in support.numbers if not support.spacings[each]]
        margins[continuous] = _MARGIN * (highest - lowest)[continuous]
        self.lowest, self.highest = (lowest - margins).to(device), (highest + margins).to(device)
        columns = len(self.predicted)
        means = [*support.numbers, columns, columns + 1]
        rising = [columns + 2 + each for each in support.counters]
        events = [*support.switches, *support.counters, *rising, 2 * (columns + 2)]
        parts = [means, [columns + 2 + each for each in means], events, *support.choices]
        self._sizes = [len(part) for part in parts]
        self._outputs = upload(np.concatenate(parts), device)

    def _last_layer(self) -> tuple[Tensor, Tensor]:
        """Return the last layer's bias and weights for the outputs in use, transposed."""
        bias, weights = self.layers[-1], self.layers[-2]
        return bias.mT.index_select(1, self._outputs), weights.mT.index_select(1, self._outputs)

    def _predict(self, inputs: Tensor, layers: Sequence[Tensor]) -> Prediction:
        """Run the members on standardised (members, batch, inputs)."""
        hidden = silu(run_ensemble(layers[:-2], inputs, silu))
        # With the batch as the last axis, each kind of output is contiguous, which is much faster.
        outputs = torch.baddbmm(layers[-2], layers[-1], hidden.mT)
        means, spreads, events, *choices = outputs.split(self._sizes, dim=1)
        return Prediction(means, softplus(spreads) + _LEAST_DEVIATION, events, choices)

    def _in_use(self) -> tuple[Tensor, ...]:
        return (*tuple(self.layers)[:-2], *self._last_layer())

    def fit(self, actor: Actor, data: Transitions, offline: int) -> dict[str, float]:
        config, device = self.config.ensemble, actor.device
        self.notice(data)
        states, actions, after = (each.to(device) for each in data[:3])
        inputs = torch.cat([actor.features(states), actions, after[:, self.replayed]], dim=-1)
        fit_scale(self.input_scale, inputs)
        inputs, targets = self.input_scale(inputs), self._targets(data)
        shares = row_shares(data.states, offline, config.online_share)

        # Rare rewards are drawn more often and weigh less, which leaves their mean as it is.
        boosts = targets.means[:, -2].abs().cpu().clamp(1, _MOST_BOOST).where(~data.terminals, 1)
        weights = (1 / boosts).to(device)[:, None]
        weighed = {n: weights * each for n, each in targets._asdict().items() if "weights" in n}
        # Endings are too, but keep their weight. That multiplies their odds, so the loss adds the
        # same factor to the members' odds.
        odds = 1.0
        if data.terminals.any() and not self.formulas.termination:
            odds = min(max(_ENDINGS_SHARE / float(shares[data.terminals].sum()), 1), _MOST_BOOST)
        chances = shares * boosts.where(~data.terminals, odds)

        optimizer = self.optimizers["members"]
        updates = config.max_updates * (1 if optimizer.state else _FIRST_FIT)
        drawn = [draw_rows(chances * ~own, updates * config.batch_size) for own in data.held_out.T]
        batches = torch.stack(drawn).to(device).split(config.batch_size, dim=1)
        table = torch.cat(targets._replace(**weighed), dim=1)  # One look-up then fetches them all.
        sizes = [each.shape[1] for each in targets]

        def learn_from(rows: Tensor) -> None:
            wanted = Targets(*_look_up(table, rows).mT.contiguous().split(sizes, dim=1))
            loss = _loss(self._predict(_look_up(inputs, rows), self._in_use()), wanted, odds)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()

        update = Graphed(learn_from, [optimizer])
        for number, rows in enumerate(batches):
            optimizer.param_groups[0]["lr"] = config.learning_rate * (1 - number / updates)
            update(rows)
        return self._errors(inputs, targets, data, shares) | {"model/updates": updates}

    def _targets(self, data: Transitions) -> Targets:
        """Fit the scales of the changes and rewards, and return every step's targets."""
        device, support = self.lowest.device, self.support
        states, after = (each.to(device) for each in self.moves(data))
        rewards, ends = data.rewards.to(device)[:, None], data.terminals.to(device)[:, None]
        # A formula tells an ending from the next state, so the last states must be learned too.
        moves = (data.remaining > 0).to(device)[:, None] & (~ends | bool(self.formulas.termination))
        changes = after - states
        if moves.any():
            self.change_scale.fit(changes[moves[:, 0]])
        means = [self.change_scale(changes)[:, support.numbers]]
        for index, (scale, own) in enumerate(zip(self.reward_scales, (~ends, ends), strict=True)):
            if own.any():
                scale.fit(rewards[own][:, None])
                self.reward_range[:, index] = torch.stack(rewards[own].aminmax())
            means.append(scale(rewards))
        is_high = after == self.highest
        picked = [is_high[:, group].float().argmax(1, keepdim=True) for group in support.choices]
        shifts = (
            changes[:, support.counters] / support.spacings[support.counters].to(device)
        ).round()
        certain = len(support.switches) + len(support.counters)
        columns = (
            means,
            [moves.expand(-1, len(support.numbers)), ~ends, ends],
            [is_high[:, support.switches], shifts != 0, shifts > 0, ends],
            [moves.expand(-1, certain), moves & (shifts != 0), torch.ones_like(ends)],
            [ends[:, :0], *picked],
            [moves],
        )
        return Targets(*(torch.cat(each, dim=1).float() for each in columns))

    @torch.no_grad()
    def _errors(
        self, inputs: Tensor, targets: Targets, data: Transitions, shares: Tensor
    ) -> dict[str, float]:
        """Return the members' errors on the rows that they hold out, and their disagreement."""
        drawn = [draw_rows(shares * own, SAMPLE_ROWS) for own in data.held_out.T]
        rows = torch.stack(drawn).to(inputs.device)
        wanted = Targets(*(each[rows].mT for each in targets))
        given = self._predict(inputs[rows], self._in_use())
        squares = wanted.mean_weights * (given.means - wanted.means).square()
        events = _event_losses(given, wanted, odds=1)
        of_state = torch.cat([squares[:, :-2], events[:, :-1], *_choice_losses(given, wanted)], 1)
        errors = of_state.mean(2).sum(1) / max(of_state.shape[1], 1)
        metrics = {f"model/error_{k}": error for k, error in enumerate(errors.tolist())}
        same = self._predict(inputs[rows[0]].expand(len(rows), -1, -1), self._in_use())
        chances = [same.events.sigmoid(), *(each.softmax(1).amax(1, True) for each in same.choices)]
        spread = torch.cat([same.means[:, :-2], *chances], dim=1).std(0, correction=0)
        metrics["model/disagreement"] = spread.mean().item()
        if not self.formulas.reward:
            metrics["model/reward_error"] = squares[:, -2:].sum(1).mean().item()
        if data.terminals.any() and not self.formulas.termination:
            metrics["model/termination_error"] = events[:, -1].mean().item()
        return metrics

    def step_constants(self) -> _StepConstants:
        support, device = self.support, self.lowest.device
        numbers, counters, switches, *groups = (
            upload(np.array(each, int), device)
            for each in (support.numbers, support.counters, support.switches, *support.choices)
        )
        lowest, highest = self.lowest[:, None], self.highest[:, None]
        centre, unit = (each[numbers, None] for each in self.change_scale.buffers())
        spacings, lattice = upload(support.spacings.numpy(), device)[:, None], None
        if support.spacings[support.numbers].any():
            own = spacings[numbers]
            lattice = own > 0, own.where(own > 0, 1), lowest[numbers]
        places = numbers, counters, switches, groups
        return _StepConstants(
            self._in_use(), *places, lowest, highest, spacings, centre, unit, lattice
        )

    def step(
        self, constants: _StepConstants, inputs: Tensor, state: Tensor
    ) -> tuple[Tensor, Tensor]:
        layers, numbers, counters, switches, groups, lowest, highest, *_ = constants
        given, after = self._predict(self.input_scale(inputs), layers), state.mT.contiguous()
        changes = constants.centre.addcmul(given.means[:, :-2], constants.unit)
        means = after.index_select(1, numbers) + changes
        deviations = given.deviations[:, :-2] * constants.unit
        drawn = means.addcmul(deviations, torch.randn_like(means))
        if constants.lattice:
            is_even, spacings, origin = constants.lattice
            levels = on_lattice((means - origin) / spacings, deviations / spacings)
            drawn = origin.addcmul(levels, spacings).where(is_even, drawn)
        after = after.index_copy(1, numbers, drawn)
        if len(switches) or len(counters):
            chances, sizes = given.events[:, :-1].sigmoid(), [len(switches), *[len(counters)] * 2]
            is_high, moves, rises = (torch.rand_like(chances) < chances).split(sizes, 1)
            after.index_copy_(1, switches, highest[switches].where(is_high, lowest[switches]))
            after.index_add_(1, counters, moves * (2 * rises - 1) * constants.spacings[counters])
        for group, logits in zip(groups, given.choices, strict=True):
            chosen = draw_choices(logits, dim=1)
            after.index_copy_(1, group, lowest[group].lerp(highest[group], chosen))
        return after.mT, torch.cat([given.means[:, -2:], given.events[:, -1:]], dim=1)

    def outcomes(self, actor: Actor, steps: Imagined, ends: bool) -> tuple[Tensor, Tensor]:
        assert steps.extras is not None
        *standardised, logits = steps.extras.unbind(2)
        going_on, ending = (
            (values * scale.deviation + scale.mean).clamp(*self.reward_range[:, index])
            for index, (values, scale) in enumerate(
                zip(standardised, self.reward_scales, strict=True)
            )
        )
        if self.formulas.termination:
            chances = self.by_formula("termination", actor, steps)
        else:
            chances = logits.sigmoid() if ends else torch.zeros_like(logits)
        if self.formulas.reward:
            going_on = self.by_formula("reward", actor, steps)
            # Without a formula for the ending, no last state is imagined to give this one.
            ending = going_on if self.formulas.termination else ending
        return going_on.lerp(ending, chances), 1 - chances


def _look_up(table: Tensor, rows: Tensor) -> Tensor:
    """Return `table[rows]`, several times as fast."""
    return table.index_select(0, rows.flatten()).unflatten(0, rows.shape)


def _loss(given: Prediction, wanted: Targets, odds: float) -> Tensor:
    numbers = wanted.mean_weights * gaussian_loss(given.means, given.deviations, wanted.means)
    parts = [numbers, _event_losses(given, wanted, odds), *_choice_losses(given, wanted)]
    return torch.cat(parts, dim=1).sum() / numbers.shape[2]


def _event_losses(given: Prediction, wanted: Targets, odds: float) -> Tensor:
    """Return cross-entropies, for a batch in which an ending has `odds` times its real odds."""
    logits = given.events.clone()
    logits[:, -1] += math.log(odds)
    losses = binary_cross_entropy_with_logits(logits, wanted.events, reduction="none")
    return wanted.event_weights * losses


def _choice_losses(given: Prediction, wanted: Targets) -> list[Tensor]:
    return [
        -wanted.choice_weights * logits.log_softmax(1).gather(1, wanted.choices[:, i, None].long())
        for i, logits in enumerate(given.choices)
    ]
