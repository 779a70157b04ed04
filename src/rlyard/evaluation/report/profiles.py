"""The chart of performance profiles: how many of each method's runs reach each normalised score."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from matplotlib import rc_context
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from rlyard.evaluation.report.score_axis import wrapped
from rlyard.system.charts import GREY, STYLE

_MOST_METHODS, _MOST_COLUMNS = 24, 4


@rc_context(STYLE)
def profiles_chart(
    across: Mapping[str, Any],
    looks: Mapping[str, Mapping[str, Any]],
    title_of: Callable[[str], str],
) -> Figure:
    """Draw a panel for each method, best first, with its band and with the others behind it.

    On one axis, the bands of a few seeds would hide each other.
    """
    thresholds, profiles = across["thresholds"], across["performance_profiles"]
    shown = list(profiles)[:_MOST_METHODS]
    rows = -(-len(shown) // _MOST_COLUMNS)
    columns = -(-len(shown) // rows)
    figure = Figure(figsize=(9, 0.9 + 1.7 * rows))
    panels = figure.subplots(rows, columns, sharex=True, sharey=True, squeeze=False).ravel()
    for place, (axes, agent) in enumerate(zip(panels, shown, strict=False)):
        colour, own = looks.get(agent, {}).get("color", "#52606d"), profiles[agent]
        for other in shown:
            axes.plot(thresholds, profiles[other]["shares"], color=GREY, linewidth=0.6, alpha=0.7)
        if own["band"]:
            axes.fill_between(thresholds, *own["band"], color=colour, alpha=0.17, linewidth=0)
        axes.plot(thresholds, own["shares"], color=colour, linewidth=2)
        axes.set_title(wrapped(title_of(agent), 26), loc="left", fontsize=9)
        axes.tick_params(labelbottom=place + columns >= len(shown))
    for axes in panels[len(shown) :]:
        axes.remove()
    panels[0].set(xlim=(thresholds[0], thresholds[-1]), ylim=(-0.03, 1.03))
    panels[0].yaxis.set_major_formatter(PercentFormatter(1))
    label = "estimated normalised score" if across["estimated"] else "normalised test score"
    if any(each["band"] for each in profiles.values()):
        label += " (bands are 95% intervals over seeds)"
    if len(shown) < len(profiles):
        label += f"; the best {len(shown)} of {len(profiles)} methods"
    figure.supxlabel(label, fontsize=9)
    figure.supylabel("runs above that score", fontsize=9)
    return figure
