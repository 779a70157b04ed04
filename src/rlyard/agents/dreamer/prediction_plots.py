"""Pictures of how well a learned model predicts."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from rlyard.system.files import atomic_file

_REAL, _MODEL = "#52606d", "#0b69a3"
_MOST_ROWS, _MOST_COLUMNS = 8, 3


def _save(figure: Figure, path: Path) -> None:
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    handles, labels = figure.axes[0].get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside upper right", ncols=3, frameon=False)
    with atomic_file(path) as draft:
        figure.savefig(draft, dpi=110)


def plot_trajectories(series: Mapping[str, np.ndarray], context: int, path: Path) -> None:
    """Plot (real or predicted, time, window) arrays, with a row for each observation."""
    shown = list(series.items())[:_MOST_ROWS]
    _, length, windows = shown[0][1].shape
    columns, steps = min(windows, _MOST_COLUMNS), np.arange(length) - context + 1
    figure = Figure(figsize=(max(3.4 * columns, 6), 1 + 1.35 * len(shown)), layout="constrained")
    grid = figure.subplots(len(shown), columns, sharex=True, sharey="row", squeeze=False)
    for row, (name, (real, predicted)) in zip(grid, shown, strict=True):
        row[0].set_title(name, loc="left", fontsize=10, parse_math=False)
        for window, axes in enumerate(row):
            axes.axvspan(steps[0], 0, color="#eef1f4", label="seen by the model")
            axes.plot(steps, real[:, window], color=_REAL, linewidth=1.2, label="real")
            axes.plot(steps, predicted[:, window], color=_MODEL, linestyle="--", label="predicted")
    figure.supxlabel("Steps ahead, given only the actions", fontsize=10)
    _save(figure, path)


def plot_errors(model: np.ndarray, repeating: np.ndarray, path: Path) -> None:
    figure = Figure(figsize=(6.5, 3.6), layout="constrained")
    axes, steps = figure.subplots(), np.arange(1, len(model) + 1)
    axes.plot(steps, model, color=_MODEL, marker=".", label="world model")
    axes.plot(steps, repeating, color=_REAL, marker=".", label="repeating the last observation")
    axes.set(xlabel="Steps ahead", ylabel="Mean squared error", ylim=(0, None))
    axes.grid(color="#e4e7eb")
    _save(figure, path)
