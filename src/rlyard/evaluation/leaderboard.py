"""The ranking: one row for each task, agent and split, with its seeds averaged."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from statistics import fmean

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from rlyard.evaluation.claims import (
    by_side,
    headline_of,
    interval_of,
    key_to_marks,
    marks_of,
    references_of,
    verdict_of,
)
from rlyard.tasks.loading import report_for, task_kinds
from rlyard.tasks.reporting import Row

FORMAT_VERSION = 1
_OF_ESTIMATES = ("estimate_low", "estimate_high", "outside_data")
# An estimate gets a warning if more than this share of the policy's steps leave the data.
MOST_OUTSIDE_DATA = 0.2


def rank(
    task: str,
    records: Sequence[Row],
    cost_of: Callable[[str, int | None], Row | None],
    lower_is_better: bool = True,
) -> list[Row]:
    """Return rows in order of validation score, best first. Test scores don't affect the order.

    `cost_of(agent, seed)` gives `env_steps`, `train_seconds` and `cpu_seconds`, or None if unknown.
    It may add `learned_from`, `teacher_steps`, `start`, and `lower_bounds` by split.
    """
    groups: dict[tuple[str, str], list[Row]] = defaultdict(list)
    for record in records:
        groups[record["agent"], record["split"]].append(record)
    rows: list[Row] = []
    always = ["score", *(name for kind in task_kinds().values() for name in kind.stored_measures)]
    more = (*report_for(task, records).measures, *_OF_ESTIMATES)
    for (agent, split), runs in groups.items():
        costs = [cost_of(agent, run["seed"]) or {} for run in runs]
        steps = _mean([cost.get("env_steps") for cost in costs])
        bound = costs[0].get("lower_bounds", {}).get(split)
        rows.append(
            {"task": task, "agent": agent, "split": split}
            | {name: _mean([run.get(name) for run in runs]) for name in always}
            | {name: _mean([run[name] for run in runs]) for name in more if name in runs[0]}
            | {name: runs[0][name] for name in ("kind",) if name in runs[0]}
            | {name: costs[0][name] for name in ("start",) if name in costs[0]}
            | ({} if bound is None else {"lower_bound": bound})
            | {
                "seeds": [run["seed"] for run in runs if run["seed"] is not None],
                "scores": [run["score"] for run in runs],
                "env_steps": None if steps is None else round(steps),
                "learned_from": costs[0].get("learned_from", []),
                "teacher_steps": costs[0].get("teacher_steps", 0),
                "estimated": "estimate_low" in runs[0],
                "train_seconds": _mean([cost.get("train_seconds") for cost in costs]),
                "cpu_seconds": _mean([cost.get("cpu_seconds") for cost in costs]),
                "rules": runs[0].get("rules"),
                "lower_is_better": lower_is_better,
                "legal": agent != "oracle",
                "format_version": FORMAT_VERSION,
            }
        )
    validation = {row["agent"]: row["score"] for row in rows if row["split"] == "validation"}
    sign = 1 if lower_is_better else -1
    baseline = report_for(task, records).baseline

    def place(row: Row) -> tuple[float, bool, str]:
        agent = row["agent"]  # Scores that differ only by rounding are a tie.
        return round(sign * validation[agent], 9), agent != baseline, agent

    rows.sort(key=place)
    _add_intervals(task, rows, records)
    return rows


def _add_intervals(task: str, rows: Sequence[Row], records: Sequence[Row]) -> None:
    from rlyard.evaluation.episodes import runs_of
    from rlyard.evaluation.ties import add_intervals  # Printing a table needs no SciPy.

    runs = runs_of(records)
    for own in by_side(rows, report_for(task, records).sides):
        add_intervals(own, runs)


def title_of(row: Row) -> str:
    return f"{row['task']}, {row['rules']} rules" if row["rules"] else row["task"]


def meaning_of_score(row: Row) -> str:
    if row.get("estimated"):
        return "Mean return, estimated in a model of the logs; higher is better."
    return report_for(row["task"], [row]).meaning_of_score(row["lower_is_better"])


def leaves_the_data(row: Row) -> bool:
    return bool(row.get("outside_data", 0) > MOST_OUTSIDE_DATA)


def sources_of(row: Row) -> str:
    """Return what the row's agent learned from, in a few words."""
    names = row.get("learned_from", [])
    return (
        ", ".join(names) if len(names) <= 4 else f"{', '.join(names[:3])} and {len(names) - 3} more"
    )


def start_notes(rows: Sequence[Row]) -> list[str]:
    """Return a sentence for each policy that learners started from, on how its steps count."""
    learners: dict[tuple[str, str], list[str]] = defaultdict(list)
    for row in (row for row in rows if row["split"] == "test" and "start" in row):
        start = row["start"]
        steps = f"whose {start['env_steps']:,} steps are counted too"
        if not start["is_complete"]:
            steps = "not all of whose steps are known, so more were taken than are shown"
        learners[start.get("name") or "a trained policy", steps].append(row["agent"])
    return [
        f"{', '.join(own)} started from {name}, {how}." for (name, how), own in learners.items()
    ]


def _mean(values: list[float | None]) -> float | None:
    present = [value for value in values if value is not None]
    return fmean(present) if len(present) == len(values) else None


def by_agent(rows: Sequence[Row]) -> dict[str, dict[str, Row]]:
    """Return one task's rows by agent, then split, in the ranking's order."""
    agents: dict[str, dict[str, Row]] = defaultdict(dict)
    for row in rows:
        agents[row["agent"]][row["split"]] = row
    return agents


def print_tables(rows: Sequence[Row]) -> None:
    for task in dict.fromkeys(row["task"] for row in rows):
        own = [row for row in rows if row["task"] == task]
        Console().print(_table(own))
        report = report_for(task, own)
        is_compared = any("among_best" in row for row in own)  # An earlier release's rows aren't.
        verdicts = map(verdict_of, by_side(own, report.sides) if is_compared else ())
        headlines = (headline_of(each, _digits([each.chosen])) for each in verdicts)
        for text in filter(None, [*headlines, report.verdict(own)]):
            print(text)


def _digits(rows: Sequence[Row]) -> int:
    return 1 if max(abs(row["score"]) for row in rows) >= 100 else 3


def _short(count: int) -> str:
    """Return a count, abbreviated so that the table fits 80 columns."""
    return f"{count / 1e6:,.1f} M" if count >= 1e6 else f"{count:,}"


def rounded_down(bound: float) -> str:
    """Return a lower bound to three decimals, rounded down so that it stays a bound."""
    return f"{math.floor(1000 * bound) / 1000:.3f}"


def _mark(row: Row) -> str:
    """Return the symbol for a score that is only estimated, or that a referee has confirmed."""
    if row.get("estimated"):
        return "≈ "
    return "" if row.get(report_for(row["task"], [row]).referee_key) is None else "✓ "


def _estimate_notes(rows: Sequence[Row], digits: int) -> list[str]:
    tests = [row for row in rows if row["split"] == "test" and row.get("estimated")]
    ranges = (
        f"{row['agent']} {row['estimate_low']:.{digits}f} to {row['estimate_high']:.{digits}f}"
        for row in tests
    )
    notes = [f"≈ The test models' range: {'; '.join(ranges)}."] if tests else []
    if any(map(leaves_the_data, tests)):
        notes.append("! Leaves the data, so the model is guessing.")
    return notes


def _data_notes(rows: Sequence[Row]) -> list[str]:
    learners: dict[tuple[str, int], list[str]] = defaultdict(list)
    for row in rows:
        if row["split"] == "test" and row.get("learned_from"):
            learners[sources_of(row), row["teacher_steps"]].append(row["agent"])
    return [
        f"{', '.join(agents)} learned from {sources}"
        + (f", whose teaching took {_short(steps)} more steps." if steps else ".")
        for (sources, steps), agents in learners.items()
    ]


def _interval_notes(rows: Sequence[Row], digits: int) -> list[str]:
    tests = [row for row in rows if row["split"] == "test"]
    notes = []
    if seeds := max(len(row["seeds"]) for row in tests):
        notes.append(f"Each learner had {'one seed' if seeds == 1 else f'{seeds} seeds'}.")
    if key := key_to_marks(map(interval_of, tests)):
        notes.append(f"± is the longer side of the test score's 95% interval. {key}")
    if references := references_of(rows, "test"):
        scores = "; ".join(f"{name} {score:.{digits}f}" for name, score in references.items())
        notes.append(f"Reference scores on test: {scores}.")
    return notes


def _margin(row: Row, digits: int) -> str:
    if not (interval := interval_of(row)):
        return ""
    margin = max(row["score"] - interval.low, interval.high - row["score"])
    return f"{margin:.{digits}f}{marks_of(interval)}"


def _table(rows: Sequence[Row]) -> Table:
    agents = by_agent(rows)
    notes = [f"{meaning_of_score(rows[0])} Ranked on validation."]
    digits = _digits(rows)
    if not all(row["legal"] for row in rows):
        notes.append("* Knows the future, so it is not a legal controller.")
    if bounds := [
        f"{rounded_down(r['lower_bound'])} on {r['split']}" for r in rows if "lower_bound" in r
    ]:
        notes.append(f"No controller can score below {', '.join(bounds)}.")
    notes += _interval_notes(rows, digits)
    notes += _estimate_notes(rows, digits) + _data_notes(rows) + start_notes(rows)
    notes += report_for(rows[0]["task"], rows).table_notes(rows)
    result = Table(
        title=title_of(rows[0]),
        caption=Text("\n".join(notes), "table.caption"),
        box=box.SIMPLE_HEAD,
        collapse_padding=True,
        title_justify="left",
        caption_justify="left",
    )
    result.add_column("controller", overflow="fold")
    splits = list(next(iter(agents.values())))
    margins = {agent: _margin(own["test"], digits) for agent, own in agents.items()}
    has_margins = any(margins.values())
    for header in (*splits, *["±"] * has_margins, "steps", "training"):
        result.add_column(header, justify="right")
    for agent, own in agents.items():
        first = own[splits[0]]
        illegal_mark = "" if first["legal"] else " *"
        doubt_mark = " !" if leaves_the_data(own["test"]) else ""
        result.add_row(
            Text(agent + illegal_mark + doubt_mark),
            *(_mark(own[split]) + f"{own[split]['score']:.{digits}f}" for split in splits),
            *[margins[agent]] * has_margins,
            _short(first["env_steps"]) if first["env_steps"] else "",
            f"{first['train_seconds']:.0f} s" if first["train_seconds"] else "",
            style=None if first["legal"] else "dim",
        )
    return result
