"""Comparing a task's online learners by their validation scores after the same number of steps."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from statistics import fmean
from typing import NamedTuple

from rlyard.evaluation.costs import Point
from rlyard.evaluation.episodes import Runs
from rlyard.evaluation.intervals import score_interval
from rlyard.evaluation.tables import Cell, ScoreTable, digits_for, with_interval
from rlyard.tasks.reporting import Interval, Row

_DIVISORS = (4, 2, 1)  # Each limit is the steps that all learners reached, divided by one of these.
_MOST_EXCESS = 1.1  # Steps within this ratio count as equal, since a rollout is always finished.


class Reading(NamedTuple):
    """A reading has the last validation of each of a learner's seeds within a limit of steps."""

    agent: str
    limit: int
    points: Sequence[Point]

    @property
    def scores(self) -> list[float]:
        return [each.score for each in self.points]

    @property
    def score(self) -> float:
        return fmean(self.scores)

    @property
    def interval(self) -> Interval | None:
        return score_interval(Runs.of_scores(self.scores))

    @property
    def steps(self) -> tuple[int, int]:
        """Return the fewest and the most steps that a seed had really taken."""
        steps = [each.env_steps for each in self.points]
        return min(steps), max(steps)

    @property
    def steps_in_words(self) -> str:
        return " to ".join(f"{each:,}" for each in dict.fromkeys(self.steps))


class EqualSteps(NamedTuple):
    """This holds the comparison on one task. It has no readings unless two learners have some."""

    task: str
    totals: dict[str, int]  # The steps of each online learner in all, as the leaderboard has them.
    with_data: list[str]  # These also had offline data, so they have no readings.
    readings: list[Reading]
    lower_is_better: bool = False
    uncounted: Sequence[str] = ()  # These started from a policy of unknown steps, so have none.

    @property
    def limits(self) -> list[int]:
        return sorted({each.limit for each in self.readings})

    @property
    def agents(self) -> list[str]:
        return [agent for agent in self.totals if agent not in (*self.with_data, *self.uncounted)]

    @property
    def totals_differ(self) -> bool:
        totals = self.totals.values()
        return len(totals) > 1 and (
            bool(self.uncounted) or max(totals) > _MOST_EXCESS * min(totals)
        )

    def reading(self, agent: str, limit: int) -> Reading | None:
        return next((e for e in self.readings if (e.agent, e.limit) == (agent, limit)), None)


def at_equal_steps(
    task: str, rows: Sequence[Row], points: Sequence[Point], online: Collection[str]
) -> EqualSteps:
    """Compare the `online` learners among a task's rows of the leaderboard."""
    own = [
        r for r in rows if r["split"] == "validation" and r["agent"] in online and r["env_steps"]
    ]
    totals = {row["agent"]: row["env_steps"] for row in own}
    starts = {row["agent"]: row.get("start", {}) for row in own}
    with_data = [
        r["agent"] for r in own if r["learned_from"] or starts[r["agent"]].get("used_data")
    ]
    uncounted = [agent for agent, start in starts.items() if start and not start["is_complete"]]
    curves: dict[str, list[list[Point]]] = {}  # By learner: the validations of each seed.
    for row in own:
        validations = [e for e in points if (e.agent, e.split) == (row["agent"], "validation")]
        seeds = [[e for e in validations if e.seed == seed] for seed in row["seeds"] or [None]]
        if row["agent"] not in (*with_data, *uncounted) and all(seeds):
            curves[row["agent"]] = seeds
    reached = min((seed[-1].env_steps for seeds in curves.values() for seed in seeds), default=0)
    readings = []
    for limit in sorted({reached // divisor for divisor in _DIVISORS} - {0}):
        found = [each for a, seeds in curves.items() if (each := _reading(a, seeds, limit))]
        readings += found if len(found) > 1 else []
    lower_is_better = any(row["lower_is_better"] for row in own)
    return EqualSteps(task, totals, with_data, readings, lower_is_better, uncounted)


def _reading(agent: str, seeds: Sequence[Sequence[Point]], limit: int) -> Reading | None:
    """Return a learner's reading, or None if one of its seeds has no validation within `limit`.

    The last score is taken, since the best would favour a learner that validates more often.
    """
    within = [[each for each in seed if each.env_steps <= limit] for seed in seeds]
    return Reading(agent, limit, [seed[-1] for seed in within]) if all(within) else None


class Line(NamedTuple):
    """A line is one row of equal_steps.csv."""

    task: str
    agent: str
    env_steps: int  # The limit.
    fewest_steps_used: int
    most_steps_used: int
    seeds: int
    score: float
    low: float | None
    high: float | None
    estimated: bool


def lines_of(tasks: Sequence[EqualSteps]) -> list[Line]:
    lines = []
    for task in tasks:
        for each in task.readings:
            (fewest, most), (low, high, _) = each.steps, each.interval or (None, None, None)
            line = Line(
                task=task.task,
                agent=each.agent,
                env_steps=each.limit,
                fewest_steps_used=fewest,
                most_steps_used=most,
                seeds=len(each.points),
                score=each.score,
                low=low,
                high=high,
                estimated=each.points[0].estimated,
            )
            lines.append(line)
    return lines


def equal_steps_table(tasks: Sequence[EqualSteps], title_of: Callable[[str], str]) -> ScoreTable:
    """Return a table for a paper, with a row for each task at its largest limit."""
    compared = [task for task in tasks if task.readings]
    agents = list(dict.fromkeys(agent for task in compared for agent in task.agents))
    rows = [[Cell(), Cell("Steps"), *(Cell(title_of(agent)) for agent in agents)]]
    for task in compared:
        last = [each for each in task.readings if each.limit == task.limits[-1]]
        digits, cells = digits_for([each.score for each in last]), {}
        for each in last:
            score = with_interval(each.score, each.interval, digits, each.points[0].estimated)
            cells[each.agent] = Cell(f"{score} (at {each.steps_in_words})")
        heading = f"{task.task} ↓" if task.lower_is_better else task.task
        rows.append(
            [Cell(heading), Cell(f"{task.limits[-1]:,}"), *(cells.get(a, Cell()) for a in agents)]
        )
    if not compared:
        return ScoreTable(rows, "No task has two online learners to compare at equal steps.")
    notes = [
        "Validation scores of the learners that had no offline data. Each is the last within the "
        "row's environment steps, and was taken at the steps in the last brackets."
    ]
    if any(each.interval for task in compared for each in task.readings):
        notes.append("ˢ A 95% interval, which covers the training seeds alone.")
    if any(task.lower_is_better for task in compared):
        notes.append("↓ Lower is better.")
    if any(task.readings[0].points[0].estimated for task in compared):
        notes.append("≈ Estimated in a model of the logs, and not measured.")
    return ScoreTable(rows, " ".join(notes))


def warning_of(tasks: Sequence[EqualSteps]) -> str:
    """Return a sentence that names the tasks whose online learners had unequal steps, if any."""
    names = ", ".join(task.task for task in tasks if task.totals_differ)
    return f"The online learners had unequal steps on {names}." if names else ""
