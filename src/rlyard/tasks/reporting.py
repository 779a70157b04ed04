"""What a kind of task adds to the leaderboard and the report, and the ranking that it is given."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from rlyard.tasks.reference_scores import ReferenceScore

Row = dict[str, Any]  # A row of the leaderboard, for one task, agent and split.


class Interval(NamedTuple):
    """This is a 95% confidence interval."""

    low: float
    high: float
    covers: tuple[str, ...]  # The luck that it allows for, such as ("episodes", "seeds").


@dataclass(frozen=True)
class Standing:
    agent: str
    validation: float
    test: Row
    interval: Interval | None = None  # That of its test score.
    # How many runs beat the yardstick. None for the yardstick and the oracle.
    wins: int | None = None
    # Whether it is "ahead" of the yardstick, "behind" or "tied". None if no interval tells.
    outcome: str | None = None
    oracle_share: float | None = None

    @property
    def runs(self) -> int:
        return len(self.test["scores"])


@dataclass(frozen=True)
class Ranking:
    standings: list[Standing]  # Best on validation first.
    chosen: Standing  # The best legal one.
    rule: Standing | None  # The yardstick: the best untrained controller.

    @property
    def lead(self) -> tuple[float, float]:
        """Return the chosen controller's lead over the yardstick, on validation and on test."""
        rule, sign = self.rule or self.chosen, 1 if self.chosen.test["lower_is_better"] else -1
        test = rule.test["score"] - self.chosen.test["score"]
        return sign * (rule.validation - self.chosen.validation), sign * test


class TaskReport:
    """This says how a task is reported. A kind of task may name a subclass as `TaskKind.report`."""

    # A Jinja file, relative to the package, with the macros `headline`, `summary` and `details`.
    template: str | None = None
    measures: tuple[str, ...] = ()  # More measures for the leaderboard, where records have them.
    referee_key = "referee_score"  # As `Scorer.referee_key`. List it in `measures` to show it.
    idle_score: float | None = None  # The score of doing nothing, if that is always the same.
    # A rule that wins a tie on validation, and that the oracle's gain is counted from.
    baseline: str | None = None
    # The digits of a score in the ranking. None gives fewer for a large score.
    digits: int | None = None
    sides: tuple[str, ...] = ("",)  # Players are ranked only against others of their own side.

    def meaning_of_score(self, lower_is_better: bool) -> str:
        return "Lower is better." if lower_is_better else "Mean return; higher is better."

    def titles(self) -> dict[str, str]:
        """Return titles for the rows that are not an algorithm's."""
        return {}

    def reference_scores(self, config: Any) -> dict[str, ReferenceScore]:
        """Return the published or optimal scores that hold for this block of params, by name."""
        return {}

    def rules(self, side: str) -> Sequence[str] | None:
        """Return the rows that may be the yardstick. None means every untrained controller."""
        return None

    def table_notes(self, rows: Sequence[Row]) -> list[str]:
        """Return lines for the caption of the table on the terminal."""
        return []

    def verdict(self, rows: Sequence[Row]) -> str:
        """Return text to print below that table."""
        return ""

    def caveat(self, config: Any, has_logs: bool) -> str:
        """Return why the test score may be optimistic, given the task's block of params."""
        return ""

    def currency(self, config: Any) -> str:
        return ""

    def sections(self, ranking: Ranking, rows: Sequence[Row], details: Mapping[str, Any]) -> Row:
        """Return values for `template`. `details` is what the task's scorer stored."""
        return {}
