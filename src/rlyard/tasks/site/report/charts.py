"""The site's charts: monthly costs, battery sizes, and a week of control."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure

from rlyard.system.charts import AMBER, BLUE, GREEN, GREY, RED, STYLE, as_svg
from rlyard.system.durations import DAY
from rlyard.tasks.site.calendar import date_of
from rlyard.tasks.site.report.figures import Month, Size
from rlyard.tasks.site.spans import Span

_LABELS, _COLOURS = ("No battery", "Self-consumption", "The chosen controller"), (GREY, AMBER, BLUE)
_LONGEST_PAYBACK = 40  # Years that the chart shows.


@rc_context(STYLE)
def months_chart(months: Sequence[Month], currency: str) -> str:
    figure = Figure(figsize=(9.6, 3))
    axes, agents = figure.subplots(), list(months[0].costs)
    width = 0.8 / len(agents)
    for number, agent in enumerate(agents):
        costs = np.array([month.costs[agent] for month in months], dtype=float)
        places = np.arange(len(months)) - 0.4 + (number + 0.5) * width
        axes.bar(places, costs, width, color=_COLOURS[number], label=_LABELS[number])
    names = [month.name + (f"\n({month.days} days)" if month.days < 28 else "") for month in months]
    axes.set_xticks(range(len(months)), names)
    axes.set_ylabel(currency or "Cost")
    axes.grid(axis="x", visible=False)
    figure.legend(loc="outside upper right", ncols=3)
    return as_svg(figure)


@rc_context(STYLE)
def sizes_chart(sizes: Sequence[Size], currency: str, span: Span) -> str:
    """Draw each size's saving and, if the data has a year, its payback."""
    figure = Figure(figsize=(9.6, 3.2))
    panels = figure.subplots(1, 1 + span.is_a_year, squeeze=False)[0]
    capacities, paybacks = [size.capacity for size in sizes], []
    for number, key in enumerate(sizes[0].own, start=1):
        lines = [([size.own[key] for size in sizes], _LABELS[number], "o-")]
        if key in sizes[0].typical:
            lines.append(([size.typical[key] for size in sizes], "After standby and wear", ".--"))
        for returns, label, look in lines:
            savings, colour = [each.saving for each in returns], _COLOURS[number]
            panels[0].plot(capacities, savings, look, label=label, color=colour)
            if span.is_a_year:
                years = np.array([each.payback for each in returns], float)
                panels[1].plot(capacities, years, look, color=colour)
                paybacks += years[np.isfinite(years)].tolist()
    saving = "Saving a year" if span.is_a_year else f"Saving in {span.length} days"
    panels[0].set_ylabel(f"{saving}, {currency}" if currency else saving)
    panels[0].set_ylim(bottom=min(panels[0].get_ylim()[0], 0))
    if span.is_a_year:
        longest, shortest = max(paybacks, default=1), min(paybacks, default=1)
        top = max(min(longest, _LONGEST_PAYBACK), 1.5 * shortest, 1)
        panels[1].set(ylabel="Payback, years", ylim=(0, 1.1 * top))
    for axes in panels:
        axes.set(xlabel="Capacity, kWh", xlim=(0, 1.05 * capacities[-1]))
    figure.legend(loc="outside upper right", ncols=4)
    return as_svg(figure)


@rc_context(STYLE)
def week_chart(week: Mapping[str, Any], capacity: float, at_the_grid: bool = False) -> str:
    load, pv = ("Import, no battery", "Export, no battery") if at_the_grid else ("Load", "PV")
    figure = Figure(figsize=(9.6, 4.8))
    power, charge, price = figure.subplots(3, sharex=True, height_ratios=[3, 1.3, 1.2])
    days = np.array(week["clock"]) // DAY
    edges = np.arange(len(days) + 1)
    power.stairs(week["load"], edges, fill=True, color="#d5dbe1", label=load)
    if any(week["pv"]):
        power.stairs(week["pv"], edges, baseline=None, color=AMBER, label=pv)
    power.stairs(week["grid"], edges, baseline=None, color=BLUE, label="From the grid")
    power.axhline(0, color=GREY, linewidth=0.8)
    power.set_ylabel("kW")
    charge.fill_between(edges[1:], week["charge"], color=GREEN, alpha=0.6, linewidth=0)
    charge.set(ylabel="Charge, kWh", ylim=(0, 1.05 * capacity))
    price.stairs(week["import_price"], edges, baseline=None, color=RED, label="Import price")
    price.stairs(week["export_price"], edges, baseline=None, color="#52606d", label="Export price")
    price.set(ylabel="Price", xlim=(0, edges[-1]))
    dates, starts, lengths = np.unique(days, return_index=True, return_counts=True)
    price.set_xticks(starts, [""] * len(starts))
    price.set_xticks(
        starts + lengths / 2, [f"{date_of(day):%a %-d %b}" for day in dates], minor=True
    )
    for axes in (power, charge, price):
        axes.tick_params(axis="x", which="minor", length=0)
    figure.legend(loc="outside upper right", ncols=5)
    figure.align_ylabels()
    return as_svg(figure)
