"""The figures and tables for a paper, from the results of all tasks."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path

from rlyard.evaluation.aggregates import across_tasks
from rlyard.evaluation.costs import Point
from rlyard.evaluation.episodes import COLUMNS, episode_lines
from rlyard.evaluation.report import comparisons, equal_steps
from rlyard.evaluation.report.figures import draw_task, save_svg
from rlyard.evaluation.report.page import Study, TaskResults, titles_for
from rlyard.evaluation.report.profiles import profiles_chart
from rlyard.evaluation.tables import as_latex, as_markdown, score_table
from rlyard.readers.tables import write_table
from rlyard.system.files import write_json, write_text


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

    looks, plots = comparisons.looks_of(sorted({each.agent for each in points})), folder / "plots"
    drawn = {t.name: draw_task(t, baselines.get(t.name), looks, title_of, plots) for t in tasks}
    overlays = {name: own.overlay for name, own in drawn.items() if own.overlay}
    sweeps, means, profiles = {name: own.sweeps for name, own in drawn.items()}, None, None
    if len(across["references"]) > 1 and across["interquartile_mean"]:
        seeds = max(len(row["seeds"]) for row in rows)
        figure = comparisons.interquartile_means(across, looks, title_of, seeds)
        means = save_svg(figure, plots / "across-tasks.svg")
        profiles = save_svg(profiles_chart(across, looks, title_of), plots / "profiles.svg")
    return Study(across, table, overlays, means, sweeps, profiles)
