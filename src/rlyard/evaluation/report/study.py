"""The figures and tables for a paper, from the results of all tasks."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path

from matplotlib import rc_context
from matplotlib.figure import Figure

from rlyard.evaluation.aggregates import across_tasks
from rlyard.evaluation.costs import Point
from rlyard.evaluation.episodes import COLUMNS, episode_lines
from rlyard.evaluation.report import comparisons, equal_steps
from rlyard.evaluation.report.page import Study, TaskResults, titles_for
from rlyard.evaluation.tables import as_latex, as_markdown, score_table
from rlyard.readers.tables import write_table
from rlyard.system.charts import STYLE, svg_of
from rlyard.system.files import atomic_file, write_json, write_text


def write_study(tasks: Sequence[TaskResults], baselines: Mapping[str, str], folder: Path) -> Study:
    """Write the tables and curves that span tasks. `baselines` names each task's zero score."""
    rows = [row for task in tasks if not task.cross_play for row in task.rows]
    points, title_of = [point for task in tasks for point in task.points], titles_for(tasks)
    across = across_tasks(rows, baselines)
    table = score_table(rows, across, title_of)
    compared = [task.equal_steps for task in tasks]
    table = table._replace(caption=f"{table.caption} {equal_steps.warning_of(compared)}".strip())
    write_table(folder / "curves.csv", Point._fields, points)
    episodes = (line for task in tasks for line in episode_lines(task.name, task.runs))
    write_table(folder / "episodes.csv", COLUMNS, episodes)
    write_json(folder / "across_tasks.json", across)
    write_table(
        folder / "equal_steps.csv", equal_steps.Line._fields, equal_steps.lines_of(compared)
    )
    tables = {"table": table, "equal_steps": equal_steps.equal_steps_table(compared, title_of)}
    for stem, each in tables.items():
        write_text(folder / f"{stem}.md", as_markdown(each))
        write_text(folder / f"{stem}.tex", as_latex(each))

    looks, overlays, means = comparisons.looks_of(sorted({each.agent for each in points})), {}, None
    for task in tasks:
        if task.points and not task.cross_play:
            kept = {r["agent"]: r["scores"] for r in task.rows if r["split"] == "validation"}
            name = baselines[task.name]
            baseline = (name, kept[name][0]) if name in kept else None
            figure = comparisons.overlay(task.points, kept, looks, baseline, title_of)
            overlays[task.name] = _save(figure, folder / "plots" / f"{task.name}-curves.svg")
    if len(across["references"]) > 1 and across["interquartile_mean"]:
        figure = comparisons.interquartile_means(across, looks, title_of)
        means = _save(figure, folder / "plots" / "across-tasks.svg")
    return Study(across, table, overlays, means)


@rc_context(STYLE)
def _save(figure: Figure, path: Path) -> bytes:
    with atomic_file(path) as draft:
        draft.write_bytes(svg := svg_of(figure))
    return svg
