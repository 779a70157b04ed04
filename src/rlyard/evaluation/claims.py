"""Reading a leaderboard's intervals, ties and reference scores, and putting them into words.

A leaderboard from an earlier release has none of these. This module imports nothing heavy.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from rlyard.tasks.reporting import Interval, Row

# The mark that a table puts on an interval, for each kind of luck that it covers.
MARKS = {"episodes": "ᵉ", "days": "ᵈ", "months": "ᵗ", "models": "ᵐ", "seeds": "ˢ"}
_OTHER_MARK = "ᵖ"  # For the parts of a kind of task that has another unit.
SUPERSCRIPTS = dict(zip("ᵉᵈᵗᵐˢᵖ", "edtmsp", strict=True))  # The letter of each mark.
_LONG_NAMES = {"seeds": "training seeds", "models": "models of the logs"}


def stored(interval: Interval | None) -> dict[str, Any] | None:
    """Return an interval as the leaderboard stores it."""
    return interval._asdict() | {"covers": list(interval.covers)} if interval else None


def interval_of(row: Row, key: str = "interval") -> Interval | None:
    """Return the 95% interval of a row's score, or its `difference_interval`, if it has one."""
    found = row.get(key)
    return Interval(found["low"], found["high"], tuple(found["covers"])) if found else None


def references_of(rows: Iterable[Row], split: str) -> dict[str, float]:
    """Return the published or optimal scores that go with a split of one task's rows."""
    return next((row.get("reference_scores", {}) for row in rows if row["split"] == split), {})


def listed(names: Iterable[str], conjunction: str = "and") -> str:
    """Return names as a sentence lists them: "a, b and c"."""
    *first, last = names
    return f"{', '.join(first)} {conjunction} {last}" if first else last


def covered_by(interval: Interval) -> str:
    """Return what an interval covers, such as "episodes and seeds"."""
    return listed(interval.covers)


def marks_of(interval: Interval) -> str:
    return "".join(MARKS.get(each, _OTHER_MARK) for each in interval.covers)


def key_to_marks(intervals: Iterable[Interval | None]) -> str:
    """Return the sentence that explains the marks on these intervals, if there are any."""
    covered = {name: None for each in intervals if each for name in each.covers}
    names = [
        f"{MARKS.get(name, _OTHER_MARK)} {_LONG_NAMES.get(name, name)}"
        for name in sorted(covered, key="seeds".__eq__)
    ]
    return f"Marks show the luck that an interval covers: {', '.join(names)}." if names else ""


class Verdict(NamedTuple):
    """This says which controllers the test split leaves in the running. It holds test rows."""

    chosen: Row  # The best on validation.
    tied: list[Row]  # These can't be told apart from it.
    ahead: list[Row]  # These did clearly better than it.
    behind: list[Row]  # These did clearly worse.

    @property
    def contenders(self) -> list[str]:
        """Return the chosen controller, and all that were not found to be worse."""
        return [row["agent"] for row in (self.chosen, *self.ahead, *self.tied)]

    @property
    def nearest(self) -> Row:
        """Return the best on test of those that did clearly worse."""
        return min(self.behind, key=lambda row: abs(row["difference"]))

    @property
    def doubt_of_seeds(self) -> str:
        """Return a sentence if a clear lead is that of the trained policies, and of no method."""
        seeds = max(len(row["seeds"]) for row in (self.chosen, *self.behind))
        count = {1: "one seed", 2: "only two seeds"}.get(seeds)
        return f"With {count}, that may be the luck of training." if count else ""

    @property
    def need_for_seeds(self) -> str:
        """Return advice if the chosen learner is tied with another that two seeds can't part."""
        has_two = [len(row["seeds"]) == 2 for row in (self.chosen, *self.tied)]
        is_needed = has_two[0] and any(has_two[1:])
        return "Two seeds can't tell learners apart, so add a third." if is_needed else ""

    @property
    def is_untested(self) -> bool:
        """Return whether the test split gave no interval for any comparison."""
        rivals = (*self.tied, *self.ahead, *self.behind)
        return bool(rivals) and not any(row.get("difference_interval") for row in rivals)


def verdict_of(rows: Iterable[Row]) -> Verdict:
    """Return the verdict on rows that were ranked against each other, in the ranking's order."""
    chosen, *rivals = (row for row in rows if row["split"] == "test" and row["legal"])
    tied, ahead, behind = (
        [row for row in rivals if row.get("against_chosen", "tied") == outcome]
        for outcome in ("tied", "ahead", "behind")
    )
    return Verdict(chosen, tied, ahead, behind)


def by_side(rows: Sequence[Row], sides: Sequence[str]) -> list[list[Row]]:
    """Return one task's rows in the groups that are ranked apart, which are a game's sides."""
    groups: dict[str, list[Row]] = {}
    for row in rows:
        side = next((each for each in sides if row["agent"].startswith(each)), "")
        groups.setdefault(side, []).append(row)
    return list(groups.values())


def headline_of(verdict: Verdict, digits: int) -> str:
    """Return the verdict in a few sentences for the terminal."""
    chosen = verdict.chosen["agent"]
    if verdict.is_untested:
        return f"{chosen} leads on validation, but the test split can't tell whether that is luck."
    if verdict.tied or verdict.ahead:
        sentences = [f"No clear best. Validation chose {chosen}."]
        if verdict.ahead:
            sentences += [f"On test, {_names(verdict.ahead)} did clearly better."]
        if verdict.tied:
            sentences += [f"On test, it can't be told apart from {_names(verdict.tied, 'or')}."]
        return "\n".join(filter(None, [*sentences, verdict.need_for_seeds]))
    if not verdict.behind:
        return ""
    nearest = verdict.nearest
    sentences = [f"Best: {chosen}. Validation chose it, and on test it is clearly ahead."]
    if interval := interval_of(nearest, "difference_interval"):
        sentences += [
            f"The nearest, {nearest['agent']}, differs by {nearest['difference']:+z.{digits}f} "
            f"(95% interval {interval.low:+z.{digits}f} to {interval.high:+z.{digits}f}, "
            f"over {covered_by(interval)})."
        ]
    return "\n".join(filter(None, [*sentences, verdict.doubt_of_seeds]))


def _names(rows: Sequence[Row], conjunction: str = "and") -> str:
    return listed((row["agent"] for row in rows), conjunction)
