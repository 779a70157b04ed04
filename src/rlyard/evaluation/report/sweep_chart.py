"""A sweep's result on one task: its chart of score against the swept values, and its verdict."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from rlyard.evaluation.claims import Verdict, interval_of, listed, verdict_of
from rlyard.evaluation.episodes import RunsByRow
from rlyard.evaluation.leaderboard import meaning_of_score
from rlyard.evaluation.report import score_axis
from rlyard.evaluation.report.comparisons import Look, looks_of
from rlyard.evaluation.report.score_axis import INK, Level, ScoreAxis
from rlyard.evaluation.report.variants import in_words
from rlyard.evaluation.ties import add_intervals
from rlyard.system.charts import STYLE
from rlyard.tasks.reporting import Interval, Row

Estimates = Mapping[str, tuple[float, Interval | None]]  # A score and its interval, by row.
_MOST_NAMED = 5  # Rows in one sentence.
_SMALLEST_GAP = 0.05  # Between two values on a scale, as a share of its length.
_MOST_TICKS, _LETTERS_ACROSS = 30, 87  # What fits across the figure.
_MOST_MARKERS = 16  # Panels with more than this each get the whole width of the figure.
_TILTED: dict[str, Any] = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"}
_RING: Look = {"marker": "o", "markersize": 13, "fillstyle": "none", "color": INK, "linestyle": ""}


@dataclass(frozen=True)
class SweepResult:
    """This holds the rows of one sweep on one task, compared with each other."""

    changes: Mapping[str, Mapping[str, str]]  # Each row's swept values, in the sweep's order.
    rows: Sequence[Row]  # In the leaderboard's order. A `difference` is from the sweep's best.

    @classmethod
    def of(
        cls, changes: Mapping[str, Mapping[str, str]], rows: Sequence[Row], runs: RunsByRow
    ) -> SweepResult:
        """Compare a sweep's rows, among all the `rows` of a task, as the leaderboard does."""
        own = [row for row in rows if row["agent"] in changes]
        # The worst of the rules says how small a difference is negligible.
        rules = [row for row in rows if row["split"] == "test" and not row["seeds"]]
        worst = [row for row in rules[-1:] if row["agent"] not in changes]
        copies = [dict(row) for row in (*own, *worst)]
        add_intervals(copies, runs)
        copies[next(n for n, row in enumerate(own) if row["split"] == "test")] |= {
            "difference": 0.0,
            "difference_interval": None,
        }
        return cls(changes, copies[: len(own)])

    @cached_property
    def values(self) -> dict[str, list[str]]:
        """Return each key's values. The key with the most comes first."""
        keys = next(iter(self.changes.values()))
        found = {k: list(dict.fromkeys(own[k] for own in self.changes.values())) for k in keys}
        return dict(sorted(found.items(), key=lambda pair: -len(pair[1])))

    @property
    def verdict(self) -> Verdict:
        return verdict_of(self.rows)

    def estimates(self, split: str, key: str = "score") -> Estimates:
        """Return each row's score on a split, or its `difference`, with the interval."""
        interval = "interval" if key == "score" else f"{key}_interval"
        own = (row for row in self.rows if row["split"] == split)
        return {row["agent"]: (row[key], interval_of(row, interval)) for row in own}

    @property
    def summary(self) -> str:
        """Return which values validation chose, and what the test split says of the others."""
        verdict = self.verdict
        if len(self.changes) == 1:
            return "The sweep has one row on this task."
        sentences = [f"Validation chose {self._named([verdict.chosen])}."]
        if verdict.is_untested:
            return f"{sentences[0]} The test split can't tell whether that is luck."
        if verdict.ahead:
            sentences += [f"On test, {self._named(verdict.ahead)} did clearly better."]
        if verdict.tied:
            sentences += [
                f"On test, it can't be told apart from {self._named(verdict.tied, 'or')}."
            ]
        if verdict.behind:
            sentences += [f"On test, {self._named(verdict.behind)} did clearly worse."]
        if (verdict.ahead or verdict.behind) and len(verdict.chosen["scores"]) == 1:
            sentences += ["With one seed, that may be the luck of training."]
        return " ".join(filter(None, [*sentences, verdict.need_for_seeds]))

    def _named(self, rows: Sequence[Row], conjunction: str = "and") -> str:
        agents = {row["agent"] for row in rows}
        names = [in_words(own) for agent, own in self.changes.items() if agent in agents]
        names = [f"({name})" for name in names] if len(self.values) > 1 else names
        if len(names) > _MOST_NAMED + 1:
            names[_MOST_NAMED:] = [f"{len(names) - _MOST_NAMED} more"]
        return listed(names, conjunction)


@dataclass(frozen=True)
class ValueAxis:
    """This places a key's values along a chart, from 0 to 1, on the scale that suits them."""

    places: Mapping[str, float]  # In order.
    scale: str  # linear, log, even (numbers in order), or empty for values that have no order.

    @classmethod
    def of(cls, values: Sequence[str]) -> ValueAxis:
        numbers = {text: number for text in values if (number := _number(text)) is not None}
        ordered = [
            *sorted(numbers, key=numbers.__getitem__),
            *(v for v in values if v not in numbers),
        ]
        even = np.linspace(0, 1, len(values)) if len(values) > 1 else np.array([0.5])
        places, scale = even, "even" if len(numbers) == len(values) else ""
        if scale and len(values) > 2:
            points = np.array([numbers[text] for text in ordered])
            scales = {"linear": points} | ({"log": np.log(points)} if points[0] > 0 else {})
            scales = {name: (own - own[0]) / np.ptp(own) for name, own in scales.items()}
            gaps = {name: np.diff(own).min() for name, own in scales.items()}
            best = "log" if gaps.get("log", 0) > 1.4 * gaps["linear"] else "linear"
            if gaps[best] >= min(_SMALLEST_GAP, 0.5 / len(values)):
                places, scale = scales[best], best
        return cls(dict(zip(ordered, places.tolist(), strict=True)), scale)

    @property
    def gap(self) -> float:
        return float(np.diff(list(self.places.values())).min(initial=1))

    def apply(self, axes: Axes, key: str, panels: int) -> None:
        """Label the values on one of this many panels that stand side by side."""
        step = math.ceil(len(self.places) * panels / _MOST_TICKS) if self.scale else 1
        shown = dict(list(self.places.items())[::step])
        margin = max(0.1, min(self.gap, 0.7) / 2)
        room = int(_LETTERS_ACROSS / panels * self.gap * step / (1 + 2 * margin))
        labels = [_with_commas(text) for text in shown]
        is_crowded = any(max(map(len, e.split())) > room or len(e) > 3 * room for e in labels)
        labels = [score_axis.wrapped(each, 22 if is_crowded else room) for each in labels]
        tilt = _TILTED if is_crowded else {}
        axes.set_xticks(list(shown.values()), labels, **tilt)
        is_unscaled = self.scale == "even" and len(self.places) > 2
        remark = " (log scale)" if self.scale == "log" else " (not to scale)" if is_unscaled else ""
        axes.set(xlim=(-margin, 1 + margin), xlabel=key + remark)


@rc_context(STYLE)
def sweep_chart(result: SweepResult, title: str, levels: Mapping[str, Sequence[Level]]) -> Figure:
    """Draw the scores on validation and on test, and each row's paired difference from the best.

    The key with the most values runs along the panels, the next has a line for each value, and
    each combination of any others has a row of panels. `levels` has the lines for each split.
    """
    along, *others = result.values
    others = [key for key in others if len(result.values[key]) > 1]
    groups: dict[str, dict[str, dict[str, str]]] = {}  # By row of panels, line and value.
    for agent, own in result.changes.items():
        panel, line = (in_words({k: own[k] for k in keys}) for keys in (others[1:], others[:1]))
        groups.setdefault(panel, {}).setdefault(line, {})[own[along]] = agent
    looks = looks_of(list(dict.fromkeys(line for lines in groups.values() for line in lines)))
    columns = {"Validation": result.estimates("validation"), "Test": result.estimates("test")}
    axis = _score_axis(result, levels)
    axes_of = {"Validation": axis, "Test": axis}
    differences = result.estimates("test", "difference")
    if paired := [interval for _, interval in differences.values() if interval]:
        columns["Test, minus the chosen"] = differences
        axes_of["Test, minus the chosen"] = _difference_axis(result, differences)

    across = 1 if len(result.values[along]) * len(looks) > _MOST_MARKERS else len(columns)
    down = len(groups) * len(columns) // across
    figure = Figure(figsize=(10, max(1.3 + 2.3 * down, 1.6 + 0.2 * len(looks))))
    grid = figure.subplots(down, across, squeeze=False).reshape(len(groups), len(columns))
    values, chosen = ValueAxis.of(result.values[along]), result.verdict.chosen
    handles = {line: Line2D([], [], **look) for line, look in looks.items() if line}
    handles["chosen on validation"] = Line2D([], [], **_RING)
    for panels, (panel, lines) in zip(grid, groups.items(), strict=True):
        for axes, (column, estimates) in zip(panels, columns.items(), strict=True):
            _draw_lines(axes, lines, looks, values, estimates, chosen["agent"])
            if estimates is differences:
                axes.axhline(0, color=INK, linewidth=0.8)
            drawn = score_axis.draw_levels(axes, "y", levels.get(column.lower(), ()))
            handles |= {f"{name} on test": drawn[name] for name in drawn if column == "Test"}
            axes_of[column].apply(axes, "y")
            values.apply(axes, along, across)
            axes.set_title(column, loc="left", fontsize=9)
        measure = "estimated score" if chosen["estimated"] else "score"
        for axes in panels[::across]:
            axes.set_ylabel(f"{score_axis.wrapped(panel)}\n{measure}".strip())
    figure.suptitle(score_axis.wrapped(title, 110), x=0.01, ha="left", weight="bold", fontsize=10)
    labels = [score_axis.wrapped(label, 26) for label in handles]
    figure.legend(handles.values(), labels, loc="outside right center", labelspacing=0.7)
    score_axis.write_notes(
        figure,
        meaning_of_score(chosen),
        score_axis.note_on_bars(map(interval_of, result.rows)),
        "Differences are paired, and their intervals allow for the sweep's size." if paired else "",
        max(
            (axes_of[name].note(e[1] for e in own.values()) for name, own in columns.items()),
            key=len,
        ),
    )
    return figure


def _draw_lines(
    axes: Axes,
    lines: Mapping[str, Mapping[str, str]],
    looks: Mapping[str, Look],
    values: ValueAxis,
    estimates: Estimates,
    chosen: str,
) -> None:
    """Draw each line's rows. The lines are shifted sideways, so that no marker hides another."""
    step = min(0.06, 0.6 * values.gap / len(looks))
    for line, agents in lines.items():
        look, shift = looks[line], step * (list(looks).index(line) - (len(looks) - 1) / 2)
        places = {agents[v]: place + shift for v, place in values.places.items() if v in agents}
        scores = [estimates[agent][0] for agent in places]
        style = "-" if values.scale else ""
        axes.plot(list(places.values()), scores, **look, linestyle=style, markersize=5, lw=1.2)
        for agent, place in places.items():
            score, interval = estimates[agent]
            if interval:
                axes.plot([place] * 2, interval[:2], color=look["color"], marker="_", linewidth=1)
            if agent == chosen:
                axes.plot(place, score, **_RING, clip_on=False)


def _score_axis(result: SweepResult, levels: Mapping[str, Sequence[Level]]) -> ScoreAxis:
    shown = [row for row in result.rows if row["split"] in ("validation", "test")]
    spans = score_axis.spans_by_agent(shown)
    marks = [each.score for own in levels.values() for each in own]
    return ScoreAxis.around(spans, marks, lower_is_better=shown[0]["lower_is_better"])


def _difference_axis(result: SweepResult, differences: Estimates) -> ScoreAxis:
    chosen = result.verdict.chosen
    seeds = [len(chosen["scores"])] * len(differences)
    spans = score_axis.spans_around(list(differences.values()), seeds)
    return ScoreAxis.around(spans, [0], lower_is_better=chosen["lower_is_better"])


def _number(text: str) -> float | None:
    try:
        return float(text) if math.isfinite(float(text)) else None
    except ValueError:
        return None


def _with_commas(text: str) -> str:
    return f"{int(text):,}" if text.isdecimal() and len(text) > 4 else text
