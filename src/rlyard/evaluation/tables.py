"""The table of test scores for a paper, in Markdown and in LaTeX."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from statistics import fmean, stdev
from typing import Any, NamedTuple

from rlyard.tasks.reporting import Row

_LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
_LATEX |= {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "*": "{*}"}
_LATEX |= {each: "\\" + each for each in "&%$#_{}"}
_SIGNS = {"±": r"$\pm$", "≈": r"$\approx$", "↓": r"$\downarrow$"}


class Cell(NamedTuple):
    text: str = ""
    is_best: bool = False


class ScoreTable(NamedTuple):
    """A score table has the names of methods and tasks in its first row and first column."""

    rows: list[list[Cell]]
    caption: str


def score_table(
    rows: Sequence[Row], across: Mapping[str, Any], title_of: Callable[[str], str] = str
) -> ScoreTable:
    """Return a table of methods against tasks, with the longer of the two lists running down."""
    tests = [row for row in rows if row["split"] == "test" and row["legal"]]
    means = across["interquartile_mean"] if len(across["references"]) > 1 else {}
    agents = list(dict.fromkeys([*means, *(row["agent"] for row in tests)]))
    lines = [[Cell(), *(Cell(title_of(agent)) for agent in agents)]]
    for task in dict.fromkeys(row["task"] for row in tests):
        own = {row["agent"]: row for row in tests if row["task"] == task}
        scores = [row["score"] for row in own.values()]
        is_lower = next(iter(own.values()))["lower_is_better"]
        digits, best = digits_for(scores), (min if is_lower else max)(scores)
        cells = {
            a: Cell(with_deviation(row["scores"], digits, row["estimated"]), row["score"] == best)
            for a, row in own.items()
        }
        heading = f"{task} ↓" if is_lower else task
        lines.append([Cell(heading), *(cells.get(a, Cell()) for a in agents)])

    seeds = max((len(row["seeds"]) for row in tests), default=0)
    notes = [
        f"Test scores: the mean ± standard deviation over {seeds} seeds."
        if seeds > 1
        else "Test scores, of one seed."
    ]
    notes.append("The best for each task is in bold.")
    if any(row["lower_is_better"] for row in tests):
        notes.append("↓ Lower is better.")
    if any(row["estimated"] for row in tests):
        notes.append("≈ Estimated in a model of the logs, and not measured.")
    if means:
        cells = {a: Cell(with_interval(each), a == agents[0]) for a, each in means.items()}
        name = "Normalised IQM ≈" if across["estimated"] else "Normalised IQM"
        lines.append([Cell(name), *(cells.get(agent, Cell()) for agent in agents)])
        notes.append(
            f"IQM is the interquartile mean over {len(across['references'])} tasks, where the "
            "baseline scores 0 and the best method 1"
            + (", with a 95% stratified bootstrap interval." if seeds > 1 else ".")
        )
    if len(lines[0]) > len(lines):
        lines = list(map(list, zip(*lines, strict=True)))
    return ScoreTable(lines, " ".join(notes))


def with_interval(estimate: Mapping[str, Any]) -> str:
    interval = estimate["interval"]
    return f"{estimate['value']:z.2f}" + (
        " ({:z.2f}, {:z.2f})".format(*interval) if interval else ""
    )


def digits_for(scores: Sequence[float]) -> int:
    """Return the decimals to show of scores that stand side by side."""
    largest = max(map(abs, scores))
    return 1 if largest >= 100 else 2 if largest >= 10 else 3


def with_deviation(scores: Sequence[float], digits: int, is_estimated: bool) -> str:
    """Return the mean of the seeds' scores, with their standard deviation if there are several."""
    spread = f" ± {stdev(scores):.{digits}f}" if len(scores) > 1 else ""
    mark = "≈ " if is_estimated else ""
    return f"{mark}{fmean(scores):z.{digits}f}{spread}"


def as_markdown(table: ScoreTable) -> str:
    def written(cell: Cell) -> str:
        text = re.sub(r"[\\`*_\[\]<>|$&~]", r"\\\g<0>", " ".join(cell.text.split()))
        return f"**{text}**" if cell.is_best else text

    lines = [f"| {' | '.join(map(written, row))} |" for row in table.rows]
    lines.insert(1, "|---|" + "--:|" * (len(table.rows[0]) - 1))
    return "\n".join([*lines, "", table.caption, ""])


def as_latex(table: ScoreTable) -> str:
    """Render the table as plain LaTeX."""

    def escaped(text: str) -> str:
        text = " ".join(text.split()).translate(str.maketrans(_LATEX | _SIGNS))
        return re.sub(r"(?<![^ (])-(?=\d)", "$-$", text)

    def written(cell: Cell) -> str:
        return rf"\textbf{{{escaped(cell.text)}}}" if cell.is_best else escaped(cell.text)

    header, *body = (" & ".join(map(written, row)) + r" \\" for row in table.rows)
    return "\n".join(
        [
            *(r"\begin{table}", r"\centering", rf"\caption{{{escaped(table.caption)}}}"),
            rf"\begin{{tabular}}{{l{'r' * (len(table.rows[0]) - 1)}}}",
            *(r"\hline", header, r"\hline", *body, r"\hline", r"\end{tabular}", r"\end{table}", ""),
        ]
    )
