"""The report's learning curves."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, MaxNLocator

from rlyard.system.charts import AMBER, BLUE, GREEN, RED, STYLE, as_svg

Curves = Mapping[str, Sequence[Sequence[float]]]  # By metric: (step, value) pairs.
_COLOURS = (BLUE, AMBER, GREEN, RED)


@rc_context(STYLE)
def learning_chart(seeds: Sequence[Curves], steps: str) -> str:
    """Draw one learner's curves, with a line for each seed and a colour for each metric."""
    figure = Figure(figsize=(3.3, 2.3))
    axes = figure.subplots()
    names = list(dict.fromkeys(name for curves in seeds for name in curves))
    for name, colour in zip(names, _COLOURS, strict=False):
        own = [np.array(curves[name]) for curves in seeds if name in curves]
        for number, points in enumerate(own):
            mark = "." if len(points) < 20 else ""
            label = None if number else name.partition("/")[0]
            axes.plot(*points.T, color=colour, marker=mark, linewidth=1.3, alpha=0.85, label=label)
    if len(names) > 1:
        axes.legend()
    measure = names[0].rpartition("/")[2] if names[1:] else names[0]
    axes.set(xlabel=steps, ylabel=measure.replace("/", " ").replace("_", " "))
    axes.xaxis.set_major_locator(MaxNLocator(4, integer=True))
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    return as_svg(figure)
