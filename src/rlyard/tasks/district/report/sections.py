"""The district on the leaderboard and in the report: money, carbon, weeks and buildings."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from rlyard.system.files import check_version
from rlyard.tasks.district import CITYLEARN_SCORE
from rlyard.tasks.district.bills import SMALLEST_AMOUNT
from rlyard.tasks.district.config import DistrictConfig
from rlyard.tasks.district.report.yearly_savings import savings_of
from rlyard.tasks.district.savings import FORMAT_VERSION
from rlyard.tasks.district.sources import DATA_SETS
from rlyard.tasks.reporting import Ranking, Row, TaskReport


class DistrictReport(TaskReport):
    template = "tasks/district/report/sections.html"
    referee_key = CITYLEARN_SCORE
    measures: tuple[str, ...] = (
        *("bill", "self_consumption_bill"),  # Only on the test split of meter exports.
        *("cars", "kwh_short", "cars_short"),  # Only where there are cars.
        *("comfort", "degree_hours", "time_outside_band"),  # Only with heating or cooling.
        *("appliances", "cycles_missed"),  # Only with deferrable appliances.
    )
    idle_score: float | None = 1.0
    shows_every_set = False

    def meaning_of_score(self, lower_is_better: bool) -> str:
        return "Lower is better; idle batteries score 1."

    def table_notes(self, rows: Sequence[Row]) -> list[str]:
        notes = []
        if any(row[self.referee_key] is not None for row in rows):
            notes.append("✓ Scored by the real CityLearn too.")
        if absent := [term for term in ("price", "emission", "grid") if rows[0][term] is None]:
            terms = " and ".join(absent)
            notes.append(f"The score leaves out {terms}: no data, or no cost when idle.")
        return notes + _notes_on_cars(rows) + _notes_on_comfort(rows) + _notes_on_cycles(rows)

    def verdict(self, rows: Sequence[Row]) -> str:
        best = next((row for row in rows if row["legal"] and "bill" in row), None)
        return _against_self_consumption(best) if best else ""

    def caveat(self, config: DistrictConfig, has_logs: bool) -> str:
        if has_logs:
            return (
                "Learners also trained on imported logs. "
                "If those cover the test split, its figures are optimistic."
            )
        if len(config.sets("test")) > 1 and not self.shows_every_set:
            return "The test score is a mean over sets, but the amounts are those of the first."
        return ""

    def currency(self, config: DistrictConfig) -> str:
        is_citylearn = all(sources[0] in DATA_SETS for sources in config.sources.values())
        return config.currency or ("$" if is_citylearn else "")

    def sections(self, ranking: Ranking, rows: Sequence[Row], details: Mapping[str, Any]) -> Row:
        amounts = dict(details)
        check_version(amounts, FORMAT_VERSION, Path("amounts.json"))
        weeks = _weeks(amounts, rows, ranking.chosen.agent)
        return {"amounts": amounts, "savings": savings_of(ranking, amounts), "weeks": weeks}


def _notes_on_cars(rows: Sequence[Row]) -> list[str]:
    tests = [row for row in rows if row["split"] == "test" and "kwh_short" in row]
    if not tests:
        return []
    short = [f"{row['agent']} {row['kwh_short']:,.1f} kWh" for row in tests if row["cars_short"]]
    return [
        "With cars, 1 is the score of charging each on arrival, and a shortfall adds to it.",
        f"Cars left short on test: {'; '.join(short) or 'none'}.",
    ]


def _notes_on_comfort(rows: Sequence[Row]) -> list[str]:
    tests = [row for row in rows if row["split"] == "test" and "degree_hours" in row]
    if not tests:
        return []
    shares = ((row["agent"], row["time_outside_band"]) for row in tests)
    outside = "; ".join(f"{agent} {share:.1%}" for agent, share in shares if share)
    return [
        "1 is the score of the recorded heating and cooling, and discomfort adds to it.",
        f"Occupied time outside the comfort band on test: {outside or 'none'}.",
    ]


def _notes_on_cycles(rows: Sequence[Row]) -> list[str]:
    tests = [row for row in rows if row["split"] == "test" and "cycles_missed" in row]
    if not tests:
        return []
    missed = [f"{row['agent']} {row['cycles_missed']:g}" for row in tests if row["cycles_missed"]]
    return [
        "1 is the score of starting each appliance at once, and a missed cycle adds to it.",
        f"Cycles missed on test: {'; '.join(missed) or 'none'}.",
    ]


def _against_self_consumption(row: Row) -> str:
    bill, unaided = row["bill"], row["self_consumption_bill"]
    bills = f"{unaided:,.2f} with self-consumption, and {bill:,.2f} with {row['agent']}"
    if bill - unaided >= SMALLEST_AMOUNT:
        return (
            "Self-consumption, which any inverter does unaided, has the lower bill.\n"
            f"On test it is {bills}."
        )
    return f"The bill on test is {bills}."


def _weeks(amounts: Mapping[str, Any], rows: Sequence[Row], agent: str) -> list[dict[str, Any]]:
    """Return the sample weeks with their charts, for the agent's best seed on validation."""
    from rlyard.tasks.district.report.week_chart import week_chart  # Printing a table needs none.

    (row,) = (row for row in rows if (row["agent"], row["split"]) == (agent, "validation"))
    seed = min(zip(row["scores"], row["seeds"] or [None], strict=True))[1]
    (outcome,) = (o for o in amounts["outcomes"] if (o["agent"], o["seed"]) == (agent, seed))
    sizes = amounts["hours_per_row"], sum(amounts["capacities"])
    return [
        week | {"chart": week_chart(week | own, *sizes)}
        for week, own in zip(amounts["weeks"], outcome["weeks"], strict=True)
    ]
