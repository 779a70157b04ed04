"""The chart of one task's leaderboard: every controller's score on each split."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from matplotlib import rc_context
from matplotlib.figure import Figure

from rlyard.evaluation import leaderboard
from rlyard.evaluation.claims import interval_of
from rlyard.evaluation.report import score_axis
from rlyard.evaluation.report.score_axis import Level, ScoreAxis
from rlyard.evaluation.tables import digits_for
from rlyard.system.charts import AMBER, BLUE, GREY, STYLE
from rlyard.tasks.loading import report_for
from rlyard.tasks.reporting import Row

_SPLIT_LOOKS = {"train": (GREY, "o"), "validation": (BLUE, "D"), "test": (AMBER, "s")}


@rc_context(STYLE)
def split_chart(
    rows: Sequence[Row], title_of: Callable[[str], str], baseline: str | None
) -> Figure:
    """Draw a line for each controller, with a marker and an interval for each split."""
    agents, report = leaderboard.by_agent(rows), report_for(rows[0]["task"], rows)
    figure = Figure(figsize=(8.5, 1.7 + 0.46 * len(agents)))
    axes = figure.subplots()
    handles = {}
    places = {agent: place for place, agent in enumerate(agents)}
    for offset, (split, (colour, marker)) in enumerate(_SPLIT_LOOKS.items(), start=-1):
        for row in (row for row in rows if row["split"] == split):
            height = places[row["agent"]] + 0.24 * offset
            if interval := interval_of(row):
                axes.plot(interval[:2], [height] * 2, color=colour, marker="|", markersize=4)
            (handles[split],) = axes.plot(
                row["score"], height, marker, color=colour, markersize=5, zorder=3
            )
    levels = score_axis.reference_levels(rows, "test")
    if report.idle_score is not None:
        levels.append(Level("doing nothing", report.idle_score, is_reference=False))
    handles |= score_axis.draw_levels(axes, "x", levels)
    axis = _axis_for(rows, levels, baseline, has_sides=len(report.sides) > 1)
    axis.apply(axes, "x")

    tests = [own["test"] for own in agents.values()]
    labels = [
        score_axis.wrapped(title_of(row["agent"]) + ("" if row["legal"] else " (knows the future)"))
        for row in tests
    ]
    axes.set_yticks(range(len(agents)), labels)
    axes.set(ylim=(len(agents) - 0.5, -0.5), xlabel=leaderboard.meaning_of_score(rows[0]))
    axes.grid(False, axis="y")
    for place in range(1, len(agents)):
        axes.axhline(place - 0.5, color=STYLE["grid.color"], linewidth=0.8)
    digits = report.digits or digits_for([row["score"] for row in tests])
    numbers = axes.secondary_yaxis("right")
    texts = [f"{row['score']:z,.{digits}f}".replace("-", "\N{MINUS SIGN}") for row in tests]
    numbers.set_yticks(range(len(agents)), texts)
    numbers.tick_params(length=0)
    numbers.spines["right"].set_visible(False)
    axes.annotate("test", (1, 1), (4, 2), "axes fraction", "offset points", weight="bold")
    axes.set_title(leaderboard.title_of(rows[0]), loc="left")
    figure.legend(handles.values(), handles, loc="outside upper right", ncols=min(len(handles), 5))
    intervals = [interval_of(row) for row in rows]
    notes = score_axis.note_on_bars(intervals), axis.note(intervals)
    score_axis.write_notes(figure, "In order of validation score.", *notes)
    return figure


def _axis_for(
    rows: Sequence[Row], levels: Sequence[Level], baseline: str | None, has_sides: bool
) -> ScoreAxis:
    is_method = {row["agent"]: row["legal"] and row["agent"] != baseline for row in rows}
    spans = score_axis.spans_by_agent([row for row in rows if is_method[row["agent"]]])
    marks = [*(e.score for e in levels), *(r["score"] for r in rows if not is_method[r["agent"]])]
    if has_sides:  # A game's two sides are not ranked against each other, so neither one leads.
        return ScoreAxis.around([], marks, (value for each in spans for value in each))
    return ScoreAxis.around(spans, marks, lower_is_better=rows[0]["lower_is_better"])
