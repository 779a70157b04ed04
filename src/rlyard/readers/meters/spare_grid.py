"""The import and export that are metered beside a load and a PV. They add the flows both ways."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from rlyard.readers.meters.flows import Flow
from rlyard.readers.meters.series import TimeSeries
from rlyard.system.durations import HOUR
from rlyard.system.errors import UserError


def agreeing_grid(spare: Sequence[Flow], net: TimeSeries) -> tuple[TimeSeries, TimeSeries] | None:
    """Return an import and an export on the net's steps, if they can be read and agree with it.

    The building is known without them, so no fault of theirs is an error, and a gap takes the net.
    """
    try:
        metered = [flow.signed([], has_pv=True) for flow in spare]
    except UserError:
        return None
    if any(each.anchored != net.anchored for each in metered):
        return None
    first = int(net.starts[0])
    read = np.stack([each.at_step(net.step).between(first, net.end).values for each in metered])
    own = np.maximum([net.values, -net.values], 0)  # (import or export, steps)
    if read.shape != own.shape or not (is_known := ~np.isnan(read).any(axis=0)).any():
        return None
    read = np.where(is_known, np.maximum(read, 0) - np.minimum(read[::-1], 0), own)

    def means(values: np.ndarray, step: int) -> np.ndarray:
        """Return each step's mean over the longer step that it lies in."""
        longer = np.cumsum(np.diff(net.clock // step, prepend=0) != 0)
        return np.asarray(np.bincount(longer, values)[longer] / np.bincount(longer)[longer])

    ours, theirs = (means(each, HOUR)[is_known] for each in (net.values, read[0] - read[1]))
    size = np.abs(ours).sum()
    totals_apart = sum(
        abs(np.maximum(sign * ours, 0).sum() - np.maximum(sign * theirs, 0).sum())
        for sign in (1, -1)
    )
    if totals_apart > 0.04 * size or np.abs(ours - theirs).sum() > 0.2 * size:
        return None
    if (step := math.lcm(*(flow.usual_step for flow in spare))) > net.step:
        # Of a longer row, only what the shorter steps don't explain flows both ways in them.
        beyond = np.min([means(each, step) for each in read - own], axis=0)
        read = own + np.maximum(beyond, 0)
    return net.with_values(read[0]), net.with_values(read[1])
