"""A chart of one week of the district's load, PV, grid power, charge and price."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure

from rlyard.system.charts import AMBER, BLUE, GREEN, GREY, RED, STYLE, as_svg


@rc_context(STYLE)
def week_chart(week: Mapping[str, Any], hours_per_row: float, capacity: float) -> str:
    """Draw a week of the district's load, PV, net consumption, charge and price as SVG."""
    figure = Figure(figsize=(9.6, 4.4))
    has_price = any(week["price"])
    power, *others = figure.subplots(
        2 + has_price, sharex=True, height_ratios=[3, 1.3, 1][: 2 + has_price]
    )
    days = np.arange(len(week["load"]) + 1) * hours_per_row / 24
    power.stairs(week["load"], days, fill=True, color="#d5dbe1", label="Load")
    if any(week["pv"]):
        power.stairs(week["pv"], days, baseline=None, color=AMBER, label="PV")
    label = "From the grid, with the controller"
    power.stairs(week["net"], days, baseline=None, color=BLUE, linewidth=1.4, label=label)
    power.axhline(0, color=GREY, linewidth=0.8)
    power.set_ylabel("kW")
    others[0].stairs(week["charge"], days, fill=True, color=GREEN, alpha=0.6)
    others[0].set(ylabel="Charge, kWh", ylim=(0, capacity * 1.05 or 1))
    if has_price:
        others[1].stairs(week["price"], days, baseline=None, color=RED)
        limits = 1.15 * min(0, *week["price"]), 1.15 * max(0, *week["price"])
        others[1].set(ylabel="Price", ylim=limits)
    starts = np.arange(np.ceil(days[-1]))
    names = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")
    others[-1].set(xlim=(0, days[-1]))
    others[-1].set_xticks(starts, [""] * len(starts))
    labels = [names[(week["weekday"] - 1 + int(day)) % 7] for day in starts]
    others[-1].set_xticks(starts + 0.5, labels, minor=True)
    for axes in (power, *others):
        axes.tick_params(axis="x", which="minor", length=0)
    figure.legend(loc="outside upper right", ncols=3)
    figure.align_ylabels()
    return as_svg(figure)
