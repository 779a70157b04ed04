"""A chart of one week of each building's indoor temperature, against its set point."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from rlyard.system.charts import BLUE, GREEN, RED, STYLE, as_svg
from rlyard.tasks.district.thermal.score import COMFORT_BAND

_BAND: Any = {"color": GREEN, "alpha": 0.25, "linewidth": 0}
_OUTAGE: Any = {"color": RED, "alpha": 0.15, "linewidth": 0}


@rc_context(STYLE)
def week_chart(week: Mapping[str, Any], names: Sequence[str]) -> str:
    """Draw a week of indoor temperatures as SVG, with a panel for each building in `week`."""
    count = len(week["temperature"])
    figure = Figure(figsize=(9.6, 0.8 + 1.05 * count))
    grid = figure.subplots(count, sharex=True, squeeze=False)[:, 0]
    days = week["first_day"] + np.arange(len(week["temperature"][0])) / 24
    for b, axes in enumerate(grid):
        set_point, occupied = np.array(week["set_point"][b]), np.array(week["occupied"][b]) > 0
        edges = set_point - COMFORT_BAND, set_point + COMFORT_BAND
        axes.fill_between(days, *edges, where=occupied, step="mid", **_BAND)
        outage, whole = np.array(week["outage"][b]) > 0, axes.get_xaxis_transform()
        axes.fill_between(days, 0, 1, where=outage, transform=whole, **_OUTAGE)
        (line,) = axes.plot(days, week["temperature"][b], color=BLUE, linewidth=1.2)
        axes.set(ylabel=f"{names[b]}\n°C", xlim=(days[0], days[-1]))
    grid[-1].set_xlabel("Day")
    labels = ["Indoors", f"The set point ± {COMFORT_BAND:g} °C, when occupied", "Power outage"]
    handles = [line, Patch(**_BAND), Patch(**_OUTAGE)]
    figure.legend(handles, labels, loc="outside upper right", ncols=3)
    figure.align_ylabels()
    return as_svg(figure)
