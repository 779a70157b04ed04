"""Charts that set methods side by side: on one task as they learn, and across tasks."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps, rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter, NullFormatter

from rlyard.evaluation.costs import Point
from rlyard.system.charts import GREY, STYLE

Look = dict[str, Any]  # A method's colour and marker.
_MARKERS = "osD^vPX"
_AXES = {"env_steps": "environment steps", "cpu_seconds": "CPU seconds of training"}


def looks_of(agents: Sequence[str]) -> dict[str, Look]:
    """Return each agent's colour and marker, which are the same on every chart."""
    colours = [colormaps["tab10"](index) for index in range(10) if index != 7]  # 7 is grey.
    return {
        agent: {"color": colours[i % len(colours)], "marker": _MARKERS[i % len(_MARKERS)]}
        for i, agent in enumerate(agents)
    }


def _draw(axes: Axes, seeds: list[list[Point]], axis: str, look: Look) -> None:
    """Draw the seeds' mean, in a band from the worst seed to the best."""
    places = [np.maximum([getattr(each, axis) for each in own], 0.1) for own in seeds]
    scores = [[each.score for each in own] for own in seeds]
    if all(own[0] == own[-1] for own in places):  # It learns from fixed data, or has one score.
        return
    count = min(map(len, places))  # Seeds may validate at slightly different steps.
    grid = np.mean([own[np.linspace(0, len(own) - 1, count).astype(int)] for own in places], axis=0)
    values = np.array([np.interp(grid, *own) for own in zip(places, scores, strict=True)])
    axes.fill_between(grid, values.min(0), values.max(0), color=look["color"], alpha=0.17, lw=0)
    axes.plot(grid, values.mean(0), color=look["color"], linewidth=1.5)


@rc_context(STYLE)
def overlay(
    points: Sequence[Point],
    kept: Mapping[str, Sequence[float]],
    looks: Mapping[str, Look],
    baseline: tuple[str, float] | None,
    title_of: Callable[[str], str],
) -> Figure:
    """Draw one task's validation curves. `kept` has the scores of each learner's final policies."""
    figure = Figure(figsize=(9, 3.5))
    panels = figure.subplots(1, 2, sharey=True)
    agents = list(dict.fromkeys(each.agent for each in points))
    for axes, (axis, label) in zip(panels, _AXES.items(), strict=True):
        for agent in agents:
            own = [each for each in points if each.agent == agent and each.split == "validation"]
            seeds = [
                [e for e in own if e.seed == seed] for seed in dict.fromkeys(e.seed for e in own)
            ]
            _draw(axes, seeds, axis, looks[agent])
            end = max(np.mean([getattr(seed[-1], axis) for seed in seeds]), 0.1)
            low, mean, high = min(kept[agent]), np.mean(kept[agent]), max(kept[agent])
            axes.plot([end, end], [low, high], color=looks[agent]["color"], linewidth=1)
            axes.plot(end, mean, **looks[agent], markersize=7, markeredgecolor="white", zorder=4)
        if baseline:
            axes.axhline(baseline[1], color=GREY, linestyle="--", linewidth=1)
        low, high = axes.dataLim.intervalx
        axes.set(xlabel=label, xscale="log" if high > 20 * low > 0 else "linear")
        axes.xaxis.set_major_formatter(EngFormatter(sep="") if axis == "env_steps" else "{x:,g}")
        axes.xaxis.set_minor_formatter(NullFormatter())
    panels[0].set_ylabel(("estimated " if points[0].estimated else "") + "validation score")
    handles = [Line2D([], [], **looks[agent]) for agent in agents]
    handles += [Line2D([], [], color=GREY, linestyle="--")] if baseline else []
    labels = [_short(title_of(each)) for each in (*agents, *(baseline or ())[:1])]
    figure.legend(handles, labels, loc="outside right center", ncols=1 + len(labels) // 17)
    return figure


@rc_context(STYLE)
def interquartile_means(
    across: Mapping[str, Any], looks: Mapping[str, Look], title_of: Callable[[str], str]
) -> Figure:
    means = across["interquartile_mean"]
    figure = Figure(figsize=(9, 0.8 + 0.28 * len(means)))
    axes = figure.subplots()
    for place, (agent, each) in enumerate(means.items()):
        look = looks.get(agent, {"color": GREY, "marker": "o"})
        if each["interval"]:
            axes.plot(
                each["interval"], [place, place], color=look["color"], linewidth=6, alpha=0.35
            )
        axes.plot(each["value"], place, **look)
    axes.set_yticks(range(len(means)), [_short(title_of(agent)) for agent in means])
    measure = "estimated normalised scores" if across["estimated"] else "normalised test scores"
    axes.set(ylim=(len(means) - 0.5, -0.5), xlabel=f"interquartile mean of {measure}")
    return figure


def _short(label: str) -> str:
    return label if len(label) <= 30 else f"{label[:16]}…{label[-13:]}"
