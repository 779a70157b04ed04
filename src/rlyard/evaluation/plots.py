"""Pictures of the results."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from matplotlib.figure import Figure

from rlyard.evaluation.leaderboard import by_agent, meaning_of_score, title_of
from rlyard.system.files import atomic_file
from rlyard.tasks.loading import report_for
from rlyard.tasks.reporting import Row

_SPLIT_STYLES = {
    "train": ("#9aa5b1", "o"),
    "validation": ("#0b69a3", "D"),
    "test": ("#de7a0b", "s"),
}


def plot_leaderboard(rows: Sequence[Row], path: Path) -> None:
    """Plot one task's scores, with a line for each controller and a marker for each split."""
    agents = by_agent(rows)
    figure = Figure(figsize=(7.5, 1.6 + 0.5 * len(agents)), layout="constrained")
    axes = figure.subplots()
    for offset, (split, (colour, marker)) in enumerate(_SPLIT_STYLES.items(), start=-1):
        scores = [own[split]["score"] for own in agents.values()]
        heights = [place + 0.18 * offset for place in range(len(agents))]
        axes.scatter(scores, heights, color=colour, marker=marker, label=split, zorder=3)
    labels = [
        agent if own["test"]["legal"] else f"{agent}\n(knows the future)"
        for agent, own in agents.items()
    ]
    axes.set_yticks(range(len(agents)), labels, parse_math=False)
    axes.set_ylim(len(agents) - 0.5, -0.5)
    if (idle := report_for(rows[0]["task"], rows).idle_score) is not None:
        axes.axvline(idle, color="#52606d", linewidth=0.8, linestyle="--")
    axes.set_xlabel(meaning_of_score(rows[0]))
    axes.set_title(title_of(rows[0]), loc="left")
    axes.grid(color="#e4e7eb")
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper right", ncols=3, frameon=False)
    with atomic_file(path) as draft:
        figure.savefig(draft, dpi=130)
