"""What the policy reads from the last two weeks. None of it depends on the actions.

The same function serves training, over many steps at once, and acting, over one.
"""

from __future__ import annotations

import math

import torch
from torch import Tensor, nn

from rlyard.agents.apg.district.compiled_history import BEHIND, DAYS, SPANS
from rlyard.agents.apg.district.compiled_history import HISTORY as HISTORY
from rlyard.agents.apg.district.compiled_history import OWN_SIZE as OWN_SIZE
from rlyard.agents.apg.district.compiled_history import SHARED_SIZE as SHARED_SIZE


class History(nn.Module):
    """Computes the network's features from the last two weeks of load, PV, price and carbon."""

    spans: Tensor
    recency: Tensor

    def __init__(self) -> None:
        super().__init__()
        spans = torch.zeros(26, len(SPANS))
        for column, (first, last) in enumerate(SPANS):
            spans[first + 1 : last + 2, column] = 1 / (last - first + 1)
        age = torch.arange(DAYS - 1, -1, -1.0)
        recency = torch.stack([0.6**age, 0.93**age], dim=1)  # (days, 2): quick and slow.
        self.register_buffer("spans", spans, persistent=False)
        self.register_buffer("recency", recency / recency.sum(0), persistent=False)

    def own(self, load: Tensor, solar: Tensor) -> Tensor:
        """Return each building's features, (buildings, steps, OWN_SIZE).

        `load` and `solar` are (buildings, HISTORY - 1 + steps).
        """
        steps = load.shape[1] - HISTORY + 1

        def at(values: Tensor, lead: int) -> Tensor:
            """Return the values `lead` rows after each step.

            `values` starts `BEHIND` rows early.
            """
            return values[:, BEHIND + lead : BEHIND + lead + steps]

        def lately(values: Tensor, hours: int) -> Tensor:
            """Return each step's mean over its last `hours`. `values` ends at the last step."""
            return values[:, 1 - hours - steps :].unfold(1, hours, 1).mean(-1)

        loads, solars = _earlier_days(load), _earlier_days(solar)
        load, solar = load[:, 24 * DAYS :], solar[:, 24 * DAYS :]
        known = load.shape[1]
        usual_load, usual_solar = loads @ self.recency, solars @ self.recency
        quick, slow = usual_load.unbind(-1)
        surprise = load - slow[:, :known]
        clear_sky = solars[..., -10:].amax(-1)
        clearness = (solar + 0.02) / (clear_sky[:, :known] + 0.02)
        next_loads = at(loads, 1)

        # The earlier days whose last two hours were most like today's say what comes next.
        distance = sum(
            weight * (at(loads, lead) - at(load, lead)[..., None]).abs()
            for lead, weight in ((0, 1.0), (-1, 0.5))
        )
        likeness = (self.recency[:, 1].log() - 4 * distance).softmax(-1)
        analogue = (likeness * next_loads).sum(-1)
        ordered = next_loads[..., -7:].sort(-1).values

        singles = [
            *(at(load, lead) for lead in (0, -1, -2, -3)),
            *(at(solar, lead) for lead in (0, -1)),
            *(at(loads, lead)[..., day] for lead in (0, 1) for day in (-1, -7)),
            *(next_loads[..., -2], next_loads[..., -14], at(loads, 2)[..., -1]),
            *(ordered[..., rank] for rank in (1, 3, 5)),
            analogue,
            (likeness * (next_loads - analogue[..., None]).abs()).sum(-1),
            (likeness * distance).sum(-1),
            ((next_loads - at(slow, 1)[..., None]).abs() * self.recency[:, 1]).sum(-1),
            # Which simple forecast has done well lately?
            lately(surprise.abs(), 24),
            lately((load - loads[:, :known, -1]).abs(), 24),
            lately((load - loads[:, :known, -7]).abs(), 24),
            lately((load[:, 1:] - load[:, :-1]).abs(), 24),
            *(lately(surprise, hours) for hours in (6, 24)),
            *(at(clear_sky, lead) for lead in (0, 1)),
            at(clearness, 0).clamp(max=1.5) * at(clear_sky, 1),
            at(clearness, 0).clamp(max=1.5),
            *(lately(solar - clear_sky[:, :known], hours) for hours in (4, 24)),
            lately((clearness[:, 1:] - clearness[:, :-1]).abs().clamp(max=1), 4),
        ]
        usual = (quick, slow, *usual_solar.unbind(-1))
        return torch.cat([torch.stack(singles, -1), *(self._ahead(u, steps) for u in usual)], -1)

    def shared(self, net: Tensor, price: Tensor, carbon: Tensor, hour: Tensor) -> Tensor:
        """Return each district's features, (districts, steps, SHARED_SIZE).

        `net` is the mean net load with idle batteries. It, `price` and `carbon` are (districts,
        HISTORY - 1 + steps), and `hour` is (districts, steps).
        """
        steps = hour.shape[1]
        prices, now = _earlier_days(price), slice(HISTORY - 1, None)
        following = slice(BEHIND + 1, BEHIND + 1 + steps)
        angles = hour[..., None] * (torch.arange(1, 4, device=hour.device) * (math.pi / 12))
        singles = [
            *(price[:, now], carbon[:, now], prices[:, following, -7]),
            carbon[:, now] - carbon[:, HISTORY - 2 : -1],
            *(net.unfold(1, HISTORY, 1).amax(-1), net.unfold(1, HISTORY, 1).mean(-1)),
            net[:, -steps - 71 :].unfold(1, 72, 1).amax(-1),
        ]
        # onnxruntime 1.32 gets a transposed matrix times a vector wrong, so take both columns.
        usual = (prices[..., -1], (_earlier_days(carbon) @ self.recency)[..., 0])
        parts = [self._ahead(values, steps) for values in usual]
        return torch.cat([torch.stack(singles, -1), *parts, angles.sin(), angles.cos()], -1)

    def _ahead(self, usual: Tensor, steps: int) -> Tensor:
        return usual[:, BEHIND - 1 : BEHIND + 24 + steps].unfold(1, 26, 1).contiguous() @ self.spans


def _earlier_days(values: Tensor) -> Tensor:
    """Return the values at the same hour of earlier days, (streams, rows, DAYS), oldest first.

    The rows run from `BEHIND` before the first step to 24 after the last, so each value is one
    that has been seen by any step which looks no more than 24 rows ahead.
    """
    return values.unfold(1, values.shape[1] - 24 * (DAYS - 1), 24).transpose(1, 2).contiguous()


def remember(rows: Tensor, newest: Tensor, seen: Tensor | int) -> Tensor:
    """Add `newest` (..., 1) to `rows` (..., HISTORY), which hold `seen` real ones.

    Until there is a real past, the first day stands in for the days before it.
    """
    rows = torch.cat([rows[..., 1:], newest], -1)
    same_hour = torch.arange(HISTORY - 1, -1, -1, device=rows.device) % 24 == 0
    return torch.where((same_hour & (seen < 24)) | (seen == 0), newest, rows)
