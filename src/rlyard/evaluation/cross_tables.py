"""Turning matches into tables with intervals, and into records for the leaderboard."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text
from scipy.special import stdtrit

from rlyard.evaluation.episodes import stored_sample
from rlyard.readers.tables import write_table
from rlyard.tasks.scorer import Sample

Row = dict[str, Any]


def interval(returns: Sequence[float] | np.ndarray) -> dict[str, float]:
    """Return the mean, and Student's 95% interval for it."""
    mean, count = float(np.mean(returns)), len(returns)
    margin = float(stdtrit(count - 1, 0.975) * np.std(returns, ddof=1) / np.sqrt(count))
    return {"mean": mean, "low": mean - margin, "high": mean + margin, "episodes": count}


def cells(matches: Sequence[Row], keys: Sequence[str]) -> list[Row]:
    """Group the test results by `keys`, with a row for each training seed and one for `all`.

    The `all` row averages each episode over the seeds, so its interval covers only the variation
    between episodes.
    """
    groups: dict[tuple[str, ...], list[Row]] = defaultdict(list)
    for match in matches:
        if match["split"] == "test":
            groups[tuple(match[key] for key in keys)].append(match)
    rows = []
    for values, own in groups.items():
        parts = [("all", np.mean([match["returns"] for match in own], axis=0))]
        parts += [(match["seed"], match["returns"]) for match in own if match["seed"] is not None]
        name = dict(zip(keys, values, strict=True))
        rows += [name | {"seed": seed} | interval(returns) for seed, returns in parts]
    return rows


def write_cells(path: Path, rows: Sequence[Row]) -> None:
    write_table(path, list(rows[0]), [list(row.values()) for row in rows])


def as_text(cell: Row) -> str:
    digits = 1 if abs(cell["mean"]) >= 5 else 2
    return f"{cell['mean']:.{digits}f} ± {cell['high'] - cell['mean']:.{digits}f}"


def print_cells(rows: Sequence[Row], down: str, across: str, title: str) -> None:
    pooled = {(row[down], row[across]): row for row in rows if row["seed"] == "all"}
    lines, columns = (list(dict.fromkeys(key[axis] for key in pooled)) for axis in (0, 1))
    table = Table(box=box.SIMPLE_HEAD, show_edge=False)
    table.add_column(f"{down} \\ {across}")
    for column in columns:
        table.add_column(Text(column), justify="right")
    for line in lines:
        table.add_row(Text(line), *(as_text(pooled[line, column]) for column in columns))
    print(title)
    Console().print(table)


def game_records(matches: Sequence[Row]) -> list[Row]:
    """Return each player's own mean return against the scripted opponent."""
    return [
        {"agent": f"{side}_{match[side]}", "seed": match["seed"], "split": match["split"]}
        | _scored(sign * np.array(match["returns"], dtype=float))
        for side, other, sign in (("red", "blue", 1), ("blue", "red", -1))
        for match in matches
        if match["network"] == "trained" and match[other] == "scripted"
    ]


def team_records(matches: Sequence[Row], algorithm: str) -> list[Row]:
    """Return the mean return of all agents, when all are learned and when all are random."""
    returns: dict[tuple[str, int | None, str], list[list[float]]] = defaultdict(list)
    for match in matches:
        if agent := {"all": algorithm, "none": "random"}.get(match["learned"]):
            returns[agent, match["seed"], match["split"]].append(match["returns"])
    return [
        {"agent": agent, "seed": seed, "split": split} | _scored(np.mean(own, axis=0))
        for (agent, seed, split), own in returns.items()
    ]


def _scored(returns: np.ndarray) -> Row:
    return {"score": fmean(returns)} | stored_sample(Sample(returns, "episodes"))
