"""Putting the page together. Jinja escapes all text, so users' names stay text."""

from __future__ import annotations

import calendar
import csv
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from importlib import metadata
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from rlyard.evaluation.amounts import FORMAT_VERSION
from rlyard.evaluation.leaderboard import Row, by_agent, meaning_of_score
from rlyard.evaluation.report import charts
from rlyard.evaluation.report.ranking import RULES, ranking_of
from rlyard.evaluation.report.savings import savings_of
from rlyard.system.files import check_version

TITLES = {
    "no_control": "No control",
    "greedy_rule": "Greedy rule",
    "hourly_rule": "Hourly rule",
    "random": "Random actions",
    "oracle": "Oracle",
    "mpc": "MPC",
    "apg": "APG",
    "dt": "Decision Transformer",
    "dreamer": "DreamerV2",
    "mbmpo": "MB-MPO",
    "mappo": "MAPPO",
    "ippo": "IPPO",
    "marl": "Self-play",
}
TITLES |= {
    f"{side}_{kind}": f"{kind.title()} {side}"
    for side in ("red", "blue")
    for kind in ("learned", "scripted", "random")
}
_STEPS = dict.fromkeys(("dt", "dreamer", "apg"), "updates") | {"hourly_rule": "generations"}
_STEPS |= dict.fromkeys(("mbmpo", "mappo", "ippo", "marl"), "environment steps")


@dataclass(frozen=True)
class TaskResults:
    name: str
    rows: Sequence[Row]  # Its part of the leaderboard. Empty if it has no simulator.
    curves: Mapping[str, Sequence[charts.Curves]]  # By learner: those of each seed.
    amounts: Mapping[str, Any] = field(default_factory=dict)  # The district's.
    cross_play: Path | None = None  # The folder of that stage's results.
    own: Collection[str] = ()  # The user's controllers, which may have names like ours.
    caveat: str = ""  # Why its test score may flatter.


@dataclass(frozen=True)
class StageRecord:
    name: str
    usage: Mapping[str, float] | None
    hashes: Mapping[str, str]  # DVC's, of its outputs and of the user's folders that it reads.


@dataclass(frozen=True)
class Origin:
    commit: str | None
    has_edits: bool
    params: str
    stages: Sequence[StageRecord]
    version: str = field(default_factory=lambda: metadata.version("rlyard"))


def render(tasks: Sequence[TaskResults], origin: Origin, currency: str = "") -> str:
    environment = Environment(
        loader=PackageLoader(__package__, "templates"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    own = {agent for task in tasks for agent in task.own}
    environment.filters |= {
        "title_of": lambda agent: agent if agent in own else TITLES.get(agent, agent),
        "figure": _figure,
        "money": lambda value: _minus(f"{value:z,.{0 if abs(value) >= 10 else 2}f}"),
        "score": lambda value: _minus(f"{value:,.{1 if abs(value) >= 5 else 3}f}"),
        "percent": lambda share: _minus(
            f"{round(100 * share) if abs(share) >= 0.095 else round(100 * share, 1) + 0:g}%"
        ),
        "duration": _duration,
        "month": calendar.month_name.__getitem__,
    }
    sections = [_section(task) for task in sorted(tasks, key=lambda task: task.name != "district")]
    hashes = sorted(pair for stage in origin.stages for pair in stage.hashes.items())
    return environment.get_template("page.html").render(
        tasks=sections, origin=origin, hashes=dict(hashes), currency=currency
    )


def _minus(text: str) -> str:
    return text.replace("-", "\N{MINUS SIGN}")


def _figure(value: float) -> str:
    return _minus(f"{value:z,.{0 if abs(value) >= 100 else 1 if abs(value) >= 10 else 2}f}")


def _duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.1f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"


def _section(task: TaskResults) -> dict[str, Any]:
    section: dict[str, Any] = dict.fromkeys(("savings", "table", "episode", "meaning"))
    section |= {"name": task.name, "rankings": {}, "weeks": [], "amounts": task.amounts}
    section["caveat"] = task.caveat
    section["curves"] = {
        agent: charts.learning_chart(seeds, _STEPS.get(agent, "step"))
        for agent, seeds in task.curves.items()
        if any(seeds)
    }
    if task.rows:
        section["meaning"] = meaning_of_score(task.rows[0])
        # The game's two sides are not each other's rivals.
        for side in ("red", "blue") if task.name == "netdefence" and task.cross_play else ("",):
            rows = [row for row in task.rows if row["agent"].startswith(side)]
            rules = (f"{side}_scripted", f"{side}_random") if side else RULES
            section["rankings"][side] = ranking_of(
                rows, [rule for rule in rules if rule not in task.own]
            )
    if task.amounts:
        check_version(dict(task.amounts), FORMAT_VERSION, Path("amounts.json"))
        ranking = section["rankings"][""]
        section["savings"] = savings_of(ranking, dict(task.amounts))
        section["weeks"] = _weeks(task, ranking.chosen.agent)
    if task.cross_play:
        section["table"] = _cross_tables(task.cross_play / "table.csv")
        if (file := task.cross_play / "episode.gif").exists():
            section["episode"] = charts.as_address(file.read_bytes(), "gif")
    return section


def _weeks(task: TaskResults, agent: str) -> list[dict[str, Any]]:
    """With the seed that does best on validation."""
    amounts, row = task.amounts, by_agent(task.rows)[agent]["validation"]
    seed = min(zip(row["scores"], row["seeds"] or [None], strict=True))[1]
    (outcome,) = (o for o in amounts["outcomes"] if (o["agent"], o["seed"]) == (agent, seed))
    sizes = amounts["hours_per_row"], sum(amounts["capacities"])
    return [
        week | {"chart": charts.week_chart(week | own, *sizes)}
        for week, own in zip(amounts["weeks"], outcome["weeks"], strict=True)
    ]


def _cross_tables(file: Path) -> dict[str, dict[str, Any]]:
    """By network, if there are any: the two headers, and each cell's mean and margin."""
    tables: dict[str, dict[str, Any]] = {}
    with file.open(encoding="utf-8", newline="") as stream:
        for cell in csv.DictReader(stream):
            if cell["seed"] == "all":
                down, across = ("red", "blue") if "network" in cell else ("learned", "agent")
                table = tables.setdefault(
                    cell.get("network", ""), {"down": down, "across": across, "rows": {}}
                )
                mean = float(cell["mean"])
                row = table["rows"].setdefault(cell[down], {})
                row[cell[across]], table["episodes"] = (
                    (mean, float(cell["high"]) - mean),
                    cell["episodes"],
                )
    return tables
