"""Putting the page together. Jinja escapes all text, so users' names stay text."""

from __future__ import annotations

import calendar
import csv
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from importlib import metadata
from pathlib import Path
from typing import Any

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined

from rlyard.agents.registry import algorithms
from rlyard.evaluation.claims import (
    covered_by,
    interval_of,
    key_to_marks,
    listed,
    marks_of,
    verdict_of,
)
from rlyard.evaluation.costs import Point
from rlyard.evaluation.diagnosis import StudyFinding
from rlyard.evaluation.episodes import RunsByRow
from rlyard.evaluation.leaderboard import (
    Row,
    leaves_the_data,
    meaning_of_score,
    rounded_down,
    sources_of,
    start_notes,
)
from rlyard.evaluation.references import scale_of
from rlyard.evaluation.report import charts
from rlyard.evaluation.report.equal_steps import EqualSteps, at_equal_steps
from rlyard.evaluation.report.films import shown_films
from rlyard.evaluation.report.ranking import ranking_of
from rlyard.evaluation.report.variants import SweepFigure, Variant, labels_of
from rlyard.evaluation.tables import ScoreTable, digits_for
from rlyard.evaluation.untrained import UNTRAINED
from rlyard.system.charts import as_address
from rlyard.tasks.loading import report_for
from rlyard.tasks.reference_scores import ReferenceScore

SELF_PLAY = "marl"  # The key of a game's learning curves.


@dataclass(frozen=True)
class TaskResults:
    name: str
    rows: Sequence[Row]  # Its part of the leaderboard. Empty if it has no simulator.
    curves: Mapping[str, Sequence[charts.Curves]]  # By learner: the curves of each seed.
    amounts: Mapping[str, Any] = field(default_factory=dict)  # What the task's scorer stored.
    cross_play: Path | None = None  # The folder of that stage's results.
    own: Collection[str] = ()  # The user's controllers, which may have names like ours.
    caveat: str = ""  # Why its test score may be optimistic.
    algorithm_of: Mapping[str, str] = field(default_factory=dict)  # For learners with other names.
    points: Sequence[Point] = ()  # Its learners' validation scores along the way.
    trained: Collection[str] = ()  # The rows that are a learner's policies, the user's included.
    online: Collection[str] = ()  # The learners that play the task to learn it.
    variants: Mapping[str, Variant] = field(default_factory=dict)  # By learner, in params' order.
    runs: RunsByRow = field(default_factory=dict)  # The episodes behind its rows.
    references: Mapping[str, ReferenceScore] = field(default_factory=dict)
    why_unscaled: str = ""  # Why its reference scores don't normalise its scores.
    film: Path | None = None  # Where the film of its chosen controller is, if there is one.
    findings: Sequence[StudyFinding] = ()  # What its learners' checks have found.
    red: Mapping[str, Any] | None = None  # The results of a red that learned to attack that one.

    @property
    def equal_steps(self) -> EqualSteps:
        return at_equal_steps(self.name, self.rows, self.points, self.online)

    @property
    def untrained(self) -> set[str]:
        """Return the names of the rules, the planners and the user's untrained controllers."""
        variants = {name for name, algorithm in self.algorithm_of.items() if algorithm in UNTRAINED}
        return {*UNTRAINED, *variants, *self.own} - {*self.trained}


@dataclass(frozen=True)
class Study:
    """A study holds the table and charts that compare the methods."""

    across: Mapping[str, Any]  # From `across_tasks`.
    table: ScoreTable
    overlays: Mapping[str, bytes]  # By task, in SVG.
    means: bytes | None  # The chart of the interquartile means.
    sweeps: Mapping[str, Sequence[SweepFigure]] = field(default_factory=dict)  # By task.
    profiles: bytes | None = None  # The chart of the performance profiles.


@dataclass(frozen=True)
class StageRecord:
    name: str
    usage: Mapping[str, float] | None
    # DVC's hashes of its outputs and of the user's folders that it reads.
    hashes: Mapping[str, str]


@dataclass(frozen=True)
class Origin:
    commit: str | None
    has_edits: bool
    params: str
    stages: Sequence[StageRecord]
    # The versions that the stages loaded, by package. A frozen stage may have had another.
    packages: Mapping[str, Sequence[str]] = field(default_factory=dict)
    version: str = field(default_factory=lambda: metadata.version("rlyard"))


def titles_for(tasks: Sequence[TaskResults]) -> Callable[[str], str]:
    """Return a function from a row's name to its title. The user's rows keep their names."""
    known = algorithms()
    titles = {name: algorithm.title for name, algorithm in known.items()}
    titles |= {"oracle": "Oracle", SELF_PLAY: "Self-play"}
    own = {agent for task in tasks for agent in task.own}
    for task in tasks:
        titles |= report_for(task.name, task.rows).titles()
        for agent, name in task.algorithm_of.items():
            block = (task.variants[agent].sweep if agent in task.variants else "") or agent
            if block not in (name, known[name].variant_of if name in known else None):
                own.add(block)
    titles = {name: title for name, title in titles.items() if name not in own}
    titles |= labels_of([task.variants for task in tasks], titles)
    return lambda agent: titles.get(agent, agent)


def render(
    tasks: Sequence[TaskResults], origin: Origin, currency: str = "", study: Study | None = None
) -> str:
    environment = Environment(
        loader=ChoiceLoader([PackageLoader(__package__, "templates"), PackageLoader("rlyard", "")]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.tests["outside_data"] = leaves_the_data
    environment.filters |= {
        "title_of": titles_for(tasks),
        "sources": sources_of,
        "interval": interval_of,
        "covered_by": covered_by,
        "marks": marks_of,
        "listed": listed,
        "signed": lambda value, digits: _minus(f"{value:+z,.{digits}f}"),
        "rounded_down": rounded_down,
        "minus": _minus,
        "figure": _figure,
        "money": lambda value: _minus(f"{value:z,.{0 if abs(value) >= 10 else 2}f}"),
        "score": _score,
        "percent": lambda share: _minus(
            f"{round(100 * share) if abs(share) >= 0.095 else round(100 * share, 1) + 0:g}%"
        ),
        "duration": _duration,
        "month": calendar.month_name.__getitem__,
    }
    # Tasks with sections of their own lead the page.
    sections = sorted(map(_section, tasks), key=lambda section: section["template"] is None)
    hashes = sorted(pair for stage in origin.stages for pair in stage.hashes.items())
    films = shown_films({task.name: task.film for task in tasks})
    for section in sections:
        section["film"] = films.get(section["name"])
        overlay = study.overlays.get(section["name"]) if study else None
        section["overlay"] = overlay and as_address(overlay, "svg+xml")
        section["sweeps"] = study.sweeps.get(section["name"], ()) if study else ()
    overview, count = None, sum(bool(task.rows) and not task.cross_play for task in tasks)
    if study and count > 1:
        chart = study.means and as_address(study.means, "svg+xml")
        overview = {
            "across": study.across,
            "table": study.table,
            "chart": chart,
            "profiles": study.profiles and as_address(study.profiles, "svg+xml"),
            "task_count": count,
        }
    return environment.get_template("page.html").render(
        tasks=sections, origin=origin, hashes=dict(hashes), currency=currency, study=overview
    )


def _minus(text: str) -> str:
    return text.replace("-", "\N{MINUS SIGN}")


def _score(value: float, digits: int | None = None) -> str:
    return _minus(f"{value:,.{digits or (1 if abs(value) >= 5 else 3)}f}")


def _figure(value: float) -> str:
    return _minus(f"{value:z,.{0 if abs(value) >= 100 else 1 if abs(value) >= 10 else 2}f}")


def _duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.1f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"


def _section(task: TaskResults) -> dict[str, Any]:
    report = report_for(task.name, task.rows)
    section: dict[str, Any] = dict.fromkeys(("template", "table", "meaning"))
    section |= {"name": task.name, "rankings": {}, "verdicts": {}, "caveat": task.caveat}
    section |= _curves(task)
    section["digits"], section["model"] = report.digits, task.amounts.get("model")
    section["equal_steps"], section["findings"] = task.equal_steps, task.findings
    section["start_notes"] = start_notes(task.rows)
    section["red"] = task.red
    section["outside"] = [
        r["agent"] for r in task.rows if r["split"] == "test" and leaves_the_data(r)
    ]
    section["repeats_meaning"] = report.baseline is not None  # Its summary speaks of money.
    if task.rows:
        section["meaning"] = meaning_of_score(task.rows[0])
        for side in report.sides if task.cross_play else ("",):
            rows = [row for row in task.rows if row["agent"].startswith(side)]
            untrained = report.rules(side) or task.untrained
            section["rankings"][side] = ranking_of(rows, untrained, task.runs)
            section["verdicts"][side] = verdict_of(rows)
        section |= _statistics(task, report.digits)
    if task.amounts and report.template:
        section["template"] = report.template
        section |= report.sections(section["rankings"][""], task.rows, task.amounts)
    if task.cross_play:
        section["table"] = _cross_tables(task.cross_play / "table.csv")
    return section


def _statistics(task: TaskResults, digits: int | None) -> dict[str, Any]:
    """Return what the page says of a task's intervals and reference scores."""
    tests = [row for row in task.rows if row["split"] == "test"]
    keys = ("interval", "difference_interval")
    return {
        "key_to_marks": key_to_marks(interval_of(row, key) for row in tests for key in keys),
        "difference_digits": digits or digits_for([next(r["score"] for r in tests if r["legal"])]),
        "doubt": next((each.doubt for each in task.runs.values()), ""),
        "references": task.references,
        "scale": scale_of(tests[0]),
        "why_unscaled": task.why_unscaled,
    }


def _curves(task: TaskResults) -> dict[str, Any]:
    images, notes = {}, []
    for agent, seeds in task.curves.items():
        if any(seeds):
            algorithm = algorithms().get(task.algorithm_of.get(agent, agent))
            unit = "environment steps" if agent == SELF_PLAY else "step"
            images[agent] = charts.learning_chart(
                seeds, algorithm.curve_unit if algorithm else unit
            )
            if algorithm and algorithm.curve_note:
                notes.append(algorithm.curve_note)
    return {"curves": images, "curve_notes": list(dict.fromkeys(notes))}


def _cross_tables(file: Path) -> dict[str, dict[str, Any]]:
    """Return each network's cross-play table: its two headers, and its means and margins."""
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
