"""The 2022 score of a few days, as a differentiable loss."""

from __future__ import annotations

import torch
from torch import Tensor

from rlyard.agents.apg.district.network import Stretch
from rlyard.tasks.district.score import BLOCK_HOURS

PEAK_NORM = 12  # A block's peak is stood in for by this norm, so that near-peaks have a gradient.
PEAK_LEFT = 0.85  # The share of the idle peak that control is taken to leave on the other days.


def score_terms(stretch: Stretch, drawn: Tensor, before: Tensor, delay: int) -> dict[str, Tensor]:
    """Return what the batteries add to each term of the score, which is 0 if they are idle.

    That is about the term's ratio less 1.

    `drawn` is (districts, buildings, steps), and `before` what they drew in the row before.
    Each term is divided by its idle value over the whole batch, history included.
    """
    steps, rows = drawn.shape[-1], stretch.price.shape[-1]
    acted = slice(rows - steps - 1 + delay, rows - 1 + delay)
    idle = (stretch.load - stretch.solar) / stretch.unit[..., None]
    drawn, before = drawn / stretch.unit[..., None], before / stretch.unit
    net, idle_district = idle[..., acted] + drawn, idle.mean(1)
    district, earlier = net.mean(1), idle_district[:, acted.start - 1, None]

    def added(cost: Tensor, idle_cost: Tensor, among: slice = acted) -> Tensor:
        return (cost.mean() - idle_cost[..., among].mean()) / idle_cost.mean().clamp(min=1e-9)

    price, carbon = stretch.price, stretch.carbon[:, None]
    ramps = district.diff(prepend=earlier + before.mean(1, keepdim=True)).abs()
    idle_ramps = idle_district.diff(prepend=idle_district[:, :1]).abs()
    return {
        "price": added((price[:, acted] * district).relu(), (price * idle_district).relu()),
        "emission": added((carbon[..., acted] * net).relu(), (carbon * idle).relu()),
        "ramping": added(ramps, idle_ramps),
        "load_factor": _load_factor(district, idle_district, acted),
    }


def _load_factor(district: Tensor, idle: Tensor, acted: slice) -> Tensor:
    """Return the first-order change in the load factor's term, 1 - mean / peak.

    The history stands in for the rest of the scoring block.
    """
    steps = district.shape[1]
    scale = idle.amax(1).clamp(min=0.1 * idle.abs().mean() + 1e-6)
    level = (idle.mean(1) / (PEAK_LEFT * scale)).clamp(0, 1)

    def powers(values: Tensor) -> Tensor:
        return ((values / (PEAK_LEFT * scale[:, None])).relu() ** PEAK_NORM).sum(1)

    rest = powers(PEAK_LEFT * idle[:, : acted.start]) * (BLOCK_HOURS - steps) / acted.start + 1e-3
    peak, idle_peak = ((rest + powers(v)) ** (1 / PEAK_NORM) for v in (district, idle[:, acted]))
    raised = (district - idle[:, acted]).mean(1) / (PEAK_LEFT * scale)
    change = level * torch.log(peak / idle_peak) * BLOCK_HOURS / steps - raised
    return change.mean() / (1 - PEAK_LEFT * level).mean()
