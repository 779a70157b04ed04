"""The page's charts, each as the address of an image that holds its own data."""

from __future__ import annotations

import base64
import io
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, MaxNLocator

Curves = Mapping[str, Sequence[Sequence[float]]]  # By metric: (step, value) pairs.
BLUE, GREY, AMBER, GREEN, RED = "#0b69a3", "#9aa5b1", "#de911d", "#27845a", "#ba2525"
_COLOURS = (BLUE, AMBER, GREEN, RED)
_STYLE: Any = {
    "svg.hashsalt": "rlyard",
    "text.parse_math": False,
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#e9ecef",
    "legend.frameon": False,
    "figure.constrained_layout.use": True,
}


def as_address(content: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def _finish(figure: Figure) -> str:
    figure.savefig(svg := io.BytesIO(), format="svg", metadata={"Date": None})
    return as_address(svg.getvalue(), "svg+xml")


@rc_context(_STYLE)
def learning_chart(seeds: Sequence[Curves], steps: str) -> str:
    """One learner: a line for each seed, and a colour for each metric."""
    figure = Figure(figsize=(3.3, 2.3))
    axes = figure.subplots()
    names = list(dict.fromkeys(name for curves in seeds for name in curves))
    for name, colour in zip(names, _COLOURS, strict=False):
        own = [np.array(curves[name]) for curves in seeds if name in curves]
        for number, points in enumerate(own):
            mark, label = "." * (len(points) < 20), None if number else name.partition("/")[0]
            axes.plot(*points.T, color=colour, marker=mark, linewidth=1.3, alpha=0.85, label=label)
    if len(names) > 1:
        axes.legend()
    measure = names[0].rpartition("/")[2] if names[1:] else names[0]
    axes.set(xlabel=steps, ylabel=measure.replace("/", " ").replace("_", " "))
    axes.xaxis.set_major_locator(MaxNLocator(4, integer=True))
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    return _finish(figure)


@rc_context(_STYLE)
def week_chart(week: Mapping[str, Any], hours_per_row: float, capacity: float) -> str:
    """`week` has the district's load, pv, price, net and charge in each row."""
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
    return _finish(figure)
