"""The table of test scores for a paper, in Markdown and in LaTeX."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from rlyard.evaluation.claims import (
    SUPERSCRIPTS,
    interval_of,
    key_to_marks,
    marks_of,
    references_of,
)
from rlyard.evaluation.references import scale_of
from rlyard.tasks.reporting import Interval, Row

_LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
_LATEX |= {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "*": "{*}"}
_LATEX |= {each: "\\" + each for each in "&%$#_{}"}
_SIGNS = {"≈": r"$\approx$", "↓": r"$\downarrow$"}
_SIGNS |= {mark: f"$^{{{letter}}}$" for mark, letter in SUPERSCRIPTS.items()}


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
    tasks = dict.fromkeys(row["task"] for row in tests)
    by_task = {task: [row for row in tests if row["task"] == task] for task in tasks}
    means = across["interquartile_mean"] if len(across["references"]) > 1 else {}
    agents = list(dict.fromkeys([*means, *(row["agent"] for row in tests)]))
    given = list(dict.fromkeys(n for own in by_task.values() for n in references_of(own, "test")))
    lines = [[Cell(), *(Cell(title_of(agent)) for agent in agents)]]
    lines[0] += [Cell(f"{name} (reference)") for name in given]
    intervals, notes = [interval_of(row) for row in tests], []

    def add_line(heading: str, cells: Mapping[str, Cell], references: Mapping[str, str]) -> None:
        lines.append([Cell(heading), *(cells.get(agent, Cell()) for agent in agents)])
        lines[-1] += [Cell(references.get(name, "")) for name in given]

    for task, own in by_task.items():
        digits, cells = digits_for([row["score"] for row in own]), {}
        for row in own:
            text = with_interval(row["score"], interval_of(row), digits, row["estimated"])
            cells[row["agent"]] = Cell(text, row.get("among_best", False))
        references = {n: f"{s:z.{digits}f}" for n, s in references_of(own, "test").items()}
        add_line(f"{task} ↓" if own[0]["lower_is_better"] else task, cells, references)
    if len(by_task) == 1:  # There is room for more of the one task.
        if differences := _differences(tests):
            add_line(f"Difference from {title_of(tests[0]['agent'])}", differences, {})
            intervals += [interval_of(row, "difference_interval") for row in tests]
            notes.append("Differences are paired, and their intervals allow for the many rivals.")
        if scale := scale_of(tests[0]):
            cells = {row["agent"]: Cell(f"{row['normalised_score']:z.2f}") for row in tests}
            scores = references_of(tests, "test").items()
            add_line("Normalised", cells, {n: f"{scale.normalised(s):z.2f}" for n, s in scores})
            notes.append(f"Normalised, {scale.zero_name} scores 0 and {scale.one_name} 1.")
    if means:
        cells = {}
        for agent, each in means.items():
            ends = each["interval"]
            interval = Interval(ends[0], ends[1], ("seeds",)) if ends else None
            cells[agent] = Cell(with_interval(each["value"], interval, 3))
        add_line("Normalised IQM ≈" if across["estimated"] else "Normalised IQM", cells, {})
        count = len(across["references"])
        notes.append(f"IQM is the interquartile mean over {count} tasks. {scales_of(across)}")
    if len(lines[0]) > len(lines):
        lines = list(map(list, zip(*lines, strict=True)))
    return ScoreTable(lines, " ".join(filter(None, [*_notes_on_scores(tests, intervals), *notes])))


def _differences(tests: Sequence[Row]) -> dict[str, Cell]:
    """Return each controller's difference from the chosen one, where that has an interval."""
    digits = digits_for([row["score"] for row in tests])
    return {
        row["agent"]: Cell(with_interval(row["difference"], interval, digits, row["estimated"]))
        for row in tests
        if (interval := interval_of(row, "difference_interval"))
    }


def _notes_on_scores(tests: Sequence[Row], intervals: Sequence[Interval | None]) -> list[str]:
    seeds = max((len(row["seeds"]) for row in tests), default=0)
    start = "Test scores" + {0: "", 1: ", of one seed"}.get(seeds, f", as means of {seeds} seeds")
    notes = [f"{start}, with 95% intervals." if any(intervals) else f"{start}."]
    notes.append(key_to_marks(intervals))
    notes.append("In bold are the best on validation, and all that are not clearly worse on test.")
    if any(row["lower_is_better"] for row in tests):
        notes.append("↓ Lower is better.")
    if any(row["estimated"] for row in tests):
        notes.append("≈ Estimated in a model of the logs, and not measured.")
    return notes


def scales_of(across: Mapping[str, Any]) -> str:
    """Return a sentence on how the tasks were normalised."""
    scales = across["references"]
    loose = [task for task, scale in scales.items() if not scale["from_reference_scores"]]
    if not loose:
        return "Each task is normalised by its reference scores."
    rule = "baseline scores 0 and this study's best method 1"
    if len(loose) == len(scales):
        return f"On each, the {rule}, so other studies can't be compared."
    return f"Reference scores normalise them, except on {', '.join(loose)}, where the {rule}."


def with_interval(
    value: float, interval: Interval | None, digits: int, is_estimated: bool = False
) -> str:
    """Return a value, and any interval in brackets with the marks of what it covers."""
    text = f"{'≈ ' if is_estimated else ''}{value:z.{digits}f}"
    if interval is None:
        return text
    return f"{text} ({interval.low:z.{digits}f}, {interval.high:z.{digits}f}){marks_of(interval)}"


def digits_for(scores: Sequence[float]) -> int:
    """Return the decimals to show of scores that stand side by side."""
    largest = max(map(abs, scores))
    return 1 if largest >= 100 else 2 if largest >= 10 else 3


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
        text = text.replace("}$$^{", "")  # Marks that follow each other are one superscript.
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
