"""The loop of the head and the batteries, with backpropagation through time written out.

Autograd would record some 250 small operations for each hour. Here the loop runs with no graph, and
the batteries' slopes and the weights' gradients are worked out for all hours at once.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from rlyard.agents.apg.district.network import HeadValues, Network
from rlyard.tasks.district.differentiable import BatteryState, TorchBatteries

_silu_backward = torch.ops.aten.silu_backward


class LoopInputs(NamedTuple):
    """The parts of a simulation that stay the same from hour to hour."""

    network: Network
    batteries: TorchBatteries
    idle: Tensor  # (steps, districts, buildings): the observed net load, less the battery's.
    unit: Tensor  # (districts, 1)
    to_action: Tensor  # (districts, buildings): the action that asks for a kWh.

    def actions(self, asked: Tensor) -> Tensor:
        return (asked * self.to_action).clamp(-1, 1)


def unroll(
    loop: LoopInputs, codes: Tensor, state: BatteryState, drawn: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """Return the kWh asked for and drawn, (steps, districts, buildings), and the last charge.

    No gradient passes through the batteries' wear, which in a few days is under a ten-thousandth.
    """
    return _Unroll.apply(loop, codes, *state, drawn, *loop.network.head_weights())


class _Unroll(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, loop: LoopInputs, codes: Tensor, *inputs: Tensor) -> tuple[Tensor, ...]:
        state, drawn, steps = BatteryState(*inputs[:3]), inputs[3], []
        with torch.inference_mode():
            for code, idle in zip(codes, loop.idle, strict=True):
                head = loop.network.head(code, state.seen, (idle + drawn) / loop.unit)
                before, asked = state, loop.unit * head.energy
                state, drawn = loop.batteries.step_without_gradient(before, loop.actions(asked))
                steps.append((head, before.charge, before.capacity, asked, drawn))
        ctx.heads, *series = zip(*steps, strict=True)
        charge, capacity, asked, drawn = map(torch.stack, series)
        ctx.loop, ctx.slopes = loop, _slopes(loop, charge, capacity, asked)
        return asked, drawn, state.seen.clone()

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        d_codes = gradients[0].new_empty(len(ctx.heads), *ctx.heads[0].first.shape)
        with torch.inference_mode():
            found = _backward(ctx.loop, ctx.heads, ctx.slopes, d_codes, *gradients)
        d_charge, d_seen, d_drawn, *d_weights = map(torch.clone, found)
        return None, d_codes, d_charge, None, d_seen, d_drawn, *d_weights


def _backward(
    loop: LoopInputs,
    heads: Sequence[HeadValues],
    slopes: Tensor,
    d_codes: Tensor,
    d_all_asked: Tensor,
    d_all_drawn: Tensor,
    d_seen: Tensor,
) -> list[Tensor]:
    """Backpropagate from the last hour to the first, and fill `d_codes`.

    Each `d_x` is the gradient of the loss with respect to x.
    """
    weights = loop.network.head_weights()
    read_state, own, _, district, output, _ = weights
    (districts, buildings), d_weights = d_seen.shape, [*map(torch.zeros_like, weights)]
    d_charge = d_drawn = torch.zeros_like(d_seen)
    for t, head in reversed(list(enumerate(heads))):
        d_after = torch.stack([d_charge, d_seen, d_drawn + d_all_drawn[t]])
        d_charge, d_asked = (slopes[t] * d_after).sum(1)
        d_energy = (d_asked + d_all_asked[t]) * loop.unit
        d_second = _silu_backward(d_energy[..., None] * output, head.second)
        d_from_district = d_second.sum(1)
        d_hidden = (d_second @ own).add_((d_from_district @ district)[:, None], alpha=1 / buildings)
        d_first = _silu_backward(d_hidden, head.first, grad_input=d_codes[t]).flatten(0, 1)
        d_own, d_means = (read_state.T @ d_first.T).view(2, 2, districts, buildings)
        d_seen, d_drawn = d_own.add_(d_means.sum(-1, keepdim=True), alpha=2 / buildings)
        d_seen, d_drawn = 4 * d_seen, d_drawn / loop.unit

        d_weights[0].addmm_(d_first.T, head.state.flatten(0, 1))
        d_weights[1].addmm_(d_second.flatten(0, 1).T, head.hidden.flatten(0, 1))
        d_weights[2] += d_from_district.sum(0)
        d_weights[3].addmm_(d_from_district.T, head.district)
        d_weights[4].addmm_(d_energy.view(1, -1), head.last_hidden.flatten(0, 1))
        d_weights[5] += d_energy.sum()
    return [d_charge, d_seen, d_drawn, *d_weights]


def _slopes(loop: LoopInputs, charge: Tensor, capacity: Tensor, asked: Tensor) -> Tensor:
    """Return the Jacobian of each battery's step, (steps, 2 inputs, 3 outputs, ...).

    The inputs are the charge and the energy asked for. The outputs are the next charge, the charge
    seen and the energy drawn. Batteries are independent, so the gradient of a sum has every slope.
    """
    with torch.enable_grad():
        inputs = charge.detach().requires_grad_(), asked.detach().requires_grad_()
        before = BatteryState(inputs[0], capacity, charge)
        after, drawn = loop.batteries.step(before, loop.actions(inputs[1]))
        outputs = after.charge.sum(), after.seen.sum(), drawn.sum()
    slopes = [torch.stack(torch.autograd.grad(y, inputs, retain_graph=True), 1) for y in outputs]
    return torch.stack(slopes, 2)
