"""Charts that set methods side by side: on one task as they learn, and across tasks."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib import colormaps, rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter, LogLocator, NullFormatter

from rlyard.evaluation.claims import interval_of
from rlyard.evaluation.costs import Point
from rlyard.evaluation.report import score_axis
from rlyard.evaluation.report.score_axis import Level, ScoreAxis, Span
from rlyard.system.charts import GREY, STYLE
from rlyard.tasks.reporting import Row

Look = dict[str, Any]  # A method's colour and marker.
_MARKERS = "osD^vPX"
_COSTS = {"env_steps": "environment steps", "cpu_seconds": "CPU seconds of training"}
_MARKER_WIDTH = 0.033  # As a share of a panel's width.
_PANEL_MARGIN = 0.06


class _Curve(NamedTuple):
    """This holds a learner's validation scores against one of its costs."""

    costs: np.ndarray  # (validations,)
    scores: np.ndarray  # (seeds, validations)


def looks_of(agents: Sequence[str]) -> dict[str, Look]:
    """Return each agent's colour and marker, which are the same on every chart."""
    colours = [colormaps["tab10"](index) for index in range(10) if index != 7]  # 7 is grey.
    return {
        agent: {"color": colours[i % len(colours)], "marker": _MARKERS[i % len(_MARKERS)]}
        for i, agent in enumerate(agents)
    }


@rc_context(STYLE)
def overlay(
    points: Sequence[Point],
    rows: Sequence[Row],
    looks: Mapping[str, Look],
    levels: Sequence[Level],
    title_of: Callable[[str], str],
    note: str = "",
) -> Figure:
    """Draw one task's validation curves, with a marker for each learner's final policies."""
    seeds: dict[str, dict[int | None, list[Point]]] = {}  # By agent and seed.
    for each in points:
        seeds.setdefault(each.agent, {}).setdefault(each.seed, []).append(each)
    kept = {r["agent"]: r for r in rows if r["split"] == "validation" and r["agent"] in seeds}
    curves = {
        cost: {a: _curve([*seeds[a].values()], cost, row["score"]) for a, row in kept.items()}
        for cost in _COSTS
    }
    axis = _axis_for_curves(kept, curves["cpu_seconds"], levels)
    handles = {title_of(agent): Line2D([], [], **looks[agent]) for agent in kept}
    lines = sum(score_axis.wrapped(label).count("\n") + 1.4 for label in handles)
    figure = Figure(figsize=(10, max(3.9, 1.2 + 0.14 * (lines + 1.4 * len(levels)))))
    panels, is_moved = figure.subplots(1, 2, sharey=True), False
    for axes, (cost, label) in zip(panels, _COSTS.items(), strict=True):
        handles |= score_axis.draw_levels(axes, "y", levels)
        axis.apply(axes, "y")
        _draw_curves(axes, curves[cost], looks, axis)
        is_moved |= _draw_final_scores(axes, curves[cost], kept, looks, axis)
        axes.set_xlabel(label)
        axes.xaxis.set_major_formatter(EngFormatter(sep="") if cost == "env_steps" else "{x:,g}")
        axes.xaxis.set_minor_formatter(NullFormatter())
    panels[0].set_ylabel(("estimated " if points[0].estimated else "") + "validation score")
    labels = [score_axis.wrapped(label) for label in handles]
    figure.legend(handles.values(), labels, loc="outside right upper")
    score_axis.write_notes(
        figure,
        score_axis.note_on_bars(map(interval_of, kept.values())),
        axis.note(map(interval_of, kept.values())),
        "Markers that would hide each other are moved apart sideways." if is_moved else "",
        note,
    )
    return figure


def _curve(seeds: Sequence[Sequence[Point]], cost: str, final_score: float) -> _Curve:
    """Return a learner's curve. A seed that has only previews gives one point, at its end."""
    seeds = [
        [each for each in own if each.split == "validation"]
        or [own[-1]._replace(score=final_score)]
        for own in seeds
    ]
    costs = [np.maximum([getattr(each, cost) for each in own], 0.1) for own in seeds]
    scores = [[each.score for each in own] for own in seeds]
    if all(own[0] == own[-1] for own in costs):  # It learns from fixed data, or has one score.
        return _Curve(np.mean([own[-1:] for own in costs], 0), np.array([s[-1:] for s in scores]))
    count = min(map(len, costs))  # Seeds may validate at slightly different steps.
    grid = np.mean([own[np.linspace(len(own) - 1, 0, count).astype(int)] for own in costs], 0)[::-1]
    return _Curve(
        grid, np.array([np.interp(grid, *own) for own in zip(costs, scores, strict=True)])
    )


def _axis_for_curves(
    kept: Mapping[str, Row], curves: Mapping[str, _Curve], levels: Sequence[Level]
) -> ScoreAxis:
    """Return an axis on which the final scores, and the later half of each curve, are legible."""
    spans = []
    for agent, span in zip(kept, score_axis.spans_of([*kept.values()]), strict=True):
        means = curves[agent].scores.mean(axis=0)
        later = means[len(means) // 2 :]
        spans.append(Span(span.score, min(span.low, *later), max(span.high, *later)))
    scores = [score for each in curves.values() for score in each.scores.flat]
    lower_is_better = next(iter(kept.values()))["lower_is_better"]
    marks = [each.score for each in levels]
    return ScoreAxis.around(spans, marks, scores, lower_is_better, band_share=0.6)


def _draw_curves(
    axes: Axes, curves: Mapping[str, _Curve], looks: Mapping[str, Look], axis: ScoreAxis
) -> None:
    """Draw each mean, in a band from the worst seed to the best, and set the axis of costs.

    A mean that runs along others is dashed, so that they show through it.
    """
    drawn: list[tuple[np.ndarray, np.ndarray]] = []
    for agent, (costs, scores) in curves.items():
        places, colour = axis.place_of(scores.mean(axis=0)), looks[agent]["color"]
        gaps = (np.interp(costs, *each, left=np.inf, right=np.inf) - places for each in drawn)
        covered = sum(np.mean(np.abs(gap) < 0.004) > 0.3 for gap in gaps)
        style = (0, (3, 3 * covered)) if covered else "-"
        axes.fill_between(costs, scores.min(0), scores.max(0), color=colour, alpha=0.14, lw=0)
        axes.plot(costs, scores.mean(axis=0), color=colour, linewidth=1.5, linestyle=style)
        drawn.append((costs, places))
    ends = [cost for each in curves.values() for cost in each.costs[[0, -1]]] or [1]
    low, high = min(ends), max(ends)
    if high > 20 * low:
        margin = (high / low) ** _PANEL_MARGIN
        axes.set(xscale="log", xlim=(low / margin, high * margin))
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 3) if high < 300 * low else (1,)))
    else:
        axes.set_xlim(0, high * (1 + _PANEL_MARGIN))


def _draw_final_scores(
    axes: Axes,
    curves: Mapping[str, _Curve],
    kept: Mapping[str, Row],
    looks: Mapping[str, Look],
    axis: ScoreAxis,
) -> bool:
    """Mark each learner's final score and interval. Return whether any marker had to be moved."""
    to_share = axes.transScale + axes.transLimits
    taken: list[tuple[float, float, float]] = []  # The x, bottom and top of each, from 0 to 1.
    is_moved = False
    for agent, curve in curves.items():
        score, interval, look = kept[agent]["score"], interval_of(kept[agent]), looks[agent]
        x, y = to_share.transform((curve.costs[-1], score))
        ends = axis.place_of(np.array(interval[:2] if interval else [score] * 2))
        bottom, top = min(ends[0], y - _MARKER_WIDTH / 2), max(ends[1], y + _MARKER_WIDTH / 2)
        beside = [other for other, low, high in taken if low < top and bottom < high]
        place = _free_place(x, beside)
        taken.append((place, bottom, top))
        is_moved |= place != x
        cost = to_share.inverted().transform((place, y))[0]
        if interval:
            axes.plot([cost] * 2, interval[:2], color=look["color"], marker="_", linewidth=1)
        axes.plot(cost, score, **look, markersize=7, markeredgecolor="white", zorder=4)
    return is_moved


def _free_place(wanted: float, taken: Sequence[float]) -> float:
    """Return the place within a panel nearest to `wanted`, at which a marker touches no other."""
    beside = (each + side * _MARKER_WIDTH for each in taken for side in (-1, 1))
    places = [wanted, *(each for each in beside if 0.01 < each < 0.99)]
    free = [e for e in places if all(abs(e - other) > 0.99 * _MARKER_WIDTH for other in taken)]
    return min(free, key=lambda each: abs(each - wanted), default=wanted)


@rc_context(STYLE)
def interquartile_means(
    across: Mapping[str, Any],
    looks: Mapping[str, Look],
    title_of: Callable[[str], str],
    seeds: int,
) -> Figure:
    """Draw each method's interquartile mean over the tasks, with any interval."""
    means = across["interquartile_mean"]
    figure = Figure(figsize=(10, 1.0 + 0.3 * len(means)))
    axes = figure.subplots()
    for place, (agent, each) in enumerate(means.items()):
        look = looks.get(agent, {"color": GREY, "marker": "o"})
        if each["interval"]:
            axes.plot(each["interval"], [place] * 2, color=look["color"], marker="|")
        axes.plot(each["value"], place, **look)
    estimates = [(each["value"], each["interval"]) for each in means.values()]
    spans = score_axis.spans_around(estimates, [seeds] * len(means))
    zeros = [each.score for each in spans if not each.score]  # The baseline is no rival.
    axis = ScoreAxis.around([each for each in spans if each != (0, 0, 0)], zeros)
    axis.apply(axes, "x")
    axes.set_yticks(range(len(means)), [score_axis.wrapped(title_of(a), 60) for a in means])
    measure = "estimated normalised scores" if across["estimated"] else "normalised test scores"
    axes.set(ylim=(len(means) - 0.5, -0.5), xlabel=f"interquartile mean of {measure}")
    bars = [interval for _, interval in estimates if interval]
    note = "Bars are 95% intervals over seeds." if bars else ""
    score_axis.write_notes(figure, note, axis.note(bars))
    return figure
