"""Which real steps a fit learns from, and which ones roll-outs start from."""

from __future__ import annotations

import math

import numpy as np
import torch
from torch import Tensor

from rlyard.agents.mbmpo.experience import Transitions
from rlyard.learning.discovery import findings

_RECENT_ROWS = 0.1  # The share of the learner's own steps that count as recent.
_RECENT_SHARE, _RARE_SHARE = 0.3, 0.25  # Of the draws. See `row_shares`.
_FIRST_SHARE, _LEADING_SHARE = 0.1, 0.25  # Of the starts. See `focused_starts`.
_PLANES, _FEW_ROWS = 20, 10  # See `rarity`.
_LEADING_STEPS = 20  # Each stretch of this many steps before a finding divides a weight by e.


def draw_rows(weights: Tensor, count: int) -> Tensor:
    """Draw `count` rows with replacement, in proportion to their (rows,) weights."""
    totals = weights.double().cumsum(0)
    points = totals[-1] * torch.rand(count, dtype=totals.dtype)
    return torch.searchsorted(totals, points, right=True).clamp(max=len(totals) - 1)


def rarity(states: Tensor) -> Tensor:
    """Return a weight for each of (rows, columns) states, which is high where few others are near.

    Random planes cut the space into cells, and all but the emptiest get about the same weight.
    """
    ranges = states.amax(0) - states.amin(0)
    normals = torch.randn(_PLANES, len(ranges)) / ranges.where(ranges > 0, math.inf)
    heights = normals @ states.T
    cuts = heights.amin(1).lerp(heights.amax(1), torch.rand(_PLANES))
    cells = (2.0 ** torch.arange(_PLANES) @ (heights > cuts[:, None]).float()).long()
    return 1 / (cells.bincount()[cells] + _FEW_ROWS)


def row_shares(states: Tensor, offline: int, online_share: float) -> Tensor:
    """Return each row's share of the draws, with more for recent steps and for rare states.

    Rows after the first `offline` get at least `online_share`, however few they are.
    """
    rows, online = len(states), len(states) - offline
    even = torch.ones(rows) / rows
    recent = torch.arange(rows) >= rows - math.ceil(_RECENT_ROWS * online)
    shares = _mixed(even, (recent, _RECENT_SHARE), (rarity(states), _RARE_SHARE))
    if online and (lacking := online_share - shares[offline:].sum()) > 0:
        is_online = torch.arange(rows) >= offline
        return _mixed(shares, (shares * is_online, float(lacking / shares[:offline].sum())))
    return shares


def focused_starts(data: Transitions, shares: Tensor) -> Tensor:
    """Add to `shares` for the episodes' first states, and for the steps that led to a finding.

    Without that, a sparse task's few findings would lie beyond the horizon of nearly every start.
    """
    is_first = torch.ones(len(shares), dtype=torch.bool)
    is_first[1:] = data.terminals[:-1] | (data.next_states[:-1] != data.states[1:]).any(1)
    rows = np.arange(len(shares))
    found = np.where(findings(data.rewards.numpy(), data.terminals.numpy()), rows, np.inf)
    waits = torch.from_numpy(np.minimum.accumulate(found[::-1])[::-1] - rows)
    leads = (-waits / _LEADING_STEPS).exp().float()
    return _mixed(shares, (shares * is_first, _FIRST_SHARE), (shares * leads, _LEADING_SHARE))


def _mixed(shares: Tensor, *others: tuple[Tensor, float]) -> Tensor:
    """Give each of the other weightings its part of the draws, unless it has no weight at all."""
    used = [(weights / weights.sum(), part) for weights, part in others if weights.any()]
    rest = (1 - sum(part for _, part in used)) * shares
    return sum((part * weights for weights, part in used), start=rest)
