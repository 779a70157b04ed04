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
from rlyard.tasks.site.report.figures import Month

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
def sizes_chart(sizes: Sequence[Mapping[str, Any]], currency: str, has_controller: bool) -> str:
    figure = Figure(figsize=(9.6, 3.2))
    saving, payback = figure.subplots(1, 2)
    capacities = [size["capacity"] for size in sizes]
    for number, key in enumerate(("unaided", "chosen")[: 1 + has_controller], start=1):
        style: dict[str, Any] = {"color": _COLOURS[number], "marker": "o"}
        saving.plot(capacities, [s["savings"][key] for s in sizes], label=_LABELS[number], **style)
        payback.plot(capacities, np.array([s["paybacks"][key] for s in sizes], float), **style)
    saving.set_ylabel(f"Saving a year, {currency}" if currency else "Saving a year")
    saving.set_ylim(bottom=min(saving.get_ylim()[0], 0))
    paybacks = [each for size in sizes for each in size["paybacks"].values() if each is not None]
    top = max(min(max(paybacks, default=1), _LONGEST_PAYBACK), 1.5 * min(paybacks, default=1), 1)
    payback.set(ylabel="Payback, years", ylim=(0, 1.1 * top))
    for axes in (saving, payback):
        axes.set(xlabel="Capacity, kWh", xlim=(0, 1.05 * capacities[-1]))
    figure.legend(loc="outside upper right", ncols=2)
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
