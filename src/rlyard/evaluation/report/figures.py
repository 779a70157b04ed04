"""Drawing the figures that compare methods, and saving them in reports/plots."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from matplotlib import rc_context
from matplotlib.figure import Figure

from rlyard.evaluation.claims import listed
from rlyard.evaluation.report import comparisons
from rlyard.evaluation.report.page import TaskResults
from rlyard.evaluation.report.score_axis import Level, reference_levels
from rlyard.evaluation.report.split_chart import split_chart
from rlyard.evaluation.report.sweep_chart import SweepResult, sweep_chart
from rlyard.evaluation.report.variants import SweepFigure
from rlyard.system.charts import STYLE, as_address, svg_of
from rlyard.system.files import atomic_file

_MOST_CURVES = 12  # With more learners than this, each sweep has only its best row's curve.


class TaskFigures(NamedTuple):
    overlay: bytes | None = None  # All of the learning curves, in SVG.
    sweeps: Sequence[SweepFigure] = ()


def draw_task(
    task: TaskResults,
    baseline: str | None,
    looks: Mapping[str, comparisons.Look],
    title_of: Callable[[str], str],
    folder: Path,
) -> TaskFigures:
    """Save one task's figures in the folder, and return those that the page shows."""
    if not task.rows:  # It has no simulator.
        return TaskFigures()
    _save_png(split_chart(task.rows, title_of, baseline), folder / f"{task.name}.png")
    if task.cross_play:
        return TaskFigures()
    levels = {split: _levels(task, split, baseline, title_of) for split in ("validation", "test")}
    results, sweeps = sweep_results(task), []
    for name, result in results.items():
        title = f"{title_of(name)}, by {listed(result.values)}"
        file = f"{task.name}-sweep-{name}.svg"
        chart = save_svg(sweep_chart(result, f"{task.name}: {title}", levels), folder / file)
        sweeps.append(SweepFigure(title, result.summary, file, as_address(chart, "svg+xml")))
    if not task.points:
        return TaskFigures(sweeps=sweeps)

    points, note = task.points, ""
    if results and len({each.agent for each in points}) > _MOST_CURVES:
        hidden = {agent for each in results.values() for agent in each.changes}
        hidden -= {each.verdict.chosen["agent"] for each in results.values()}
        points = [each for each in points if each.agent not in hidden]
        note = "A sweep has only the row that validation chose."
    shown = sorted({each.agent for each in points})
    if len({looks[agent]["color"] for agent in shown}) < len(shown):  # The study has too many.
        looks = comparisons.looks_of(shown)
    figure = comparisons.overlay(points, task.rows, looks, levels["validation"], title_of, note)
    return TaskFigures(save_svg(figure, folder / f"{task.name}-curves.svg"), sweeps)


def sweep_results(task: TaskResults) -> dict[str, SweepResult]:
    """Return the result of each sweep that has rows on a task, by the sweep's name."""
    scored = {row["agent"] for row in task.rows}
    sweeps: dict[str, dict[str, Mapping[str, str]]] = {}
    for agent, variant in task.variants.items():
        if variant.sweep and agent in scored:
            sweeps.setdefault(variant.sweep, {})[agent] = variant.changes
    return {name: SweepResult.of(own, task.rows, task.runs) for name, own in sweeps.items()}


def _levels(
    task: TaskResults, split: str, baseline: str | None, title_of: Callable[[str], str]
) -> Sequence[Level]:
    own = [row for row in task.rows if (row["agent"], row["split"]) == (baseline, split)]
    lines = [Level(title_of(row["agent"]), row["score"], is_reference=False) for row in own]
    return [*reference_levels(task.rows, split), *lines]


@rc_context(STYLE)
def save_svg(figure: Figure, path: Path) -> bytes:
    """Save a figure, and return the file's content."""
    with atomic_file(path) as draft:
        draft.write_bytes(svg := svg_of(figure))
    return svg


@rc_context(STYLE)
def _save_png(figure: Figure, path: Path) -> None:
    with atomic_file(path) as draft:
        figure.savefig(draft, dpi=130)
