"""The site on the leaderboard and in the report."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from rlyard.system.files import check_version
from rlyard.tasks.reporting import Ranking, Row, TaskReport
from rlyard.tasks.site.calendar import date_of, month_of
from rlyard.tasks.site.config import SiteConfig
from rlyard.tasks.site.description import Site
from rlyard.tasks.site.report.assumptions import Assumptions
from rlyard.tasks.site.report.figures import UNAIDED, Figures, Size


class SiteReport(TaskReport):
    template = "tasks/site/report/sections.html"
    measures = ("bill",)  # Only on the test split.
    baseline, digits = UNAIDED, 3

    def meaning_of_score(self, lower_is_better: bool) -> str:
        if not lower_is_better:  # The user's own environment has this task's name.
            return super().meaning_of_score(lower_is_better)
        return "The mean cost a day; lower is better."

    def verdict(self, rows: Sequence[Row]) -> str:
        tests = {row["agent"]: row for row in rows if row["split"] == "test" and row["legal"]}
        if UNAIDED not in tests:
            return ""
        chosen = next(iter(tests))
        if chosen == UNAIDED:
            return "Nothing beats self_consumption on validation, so leave the inverter as it is."
        cost, unaided = tests[chosen]["score"], tests[UNAIDED]["score"]
        return f"On test, a day costs {cost:,.3f} with {chosen}, and {unaided:,.3f} with {UNAIDED}."

    def caveat(self, config: SiteConfig, has_logs: bool) -> str:
        if has_logs:
            return (
                "Learners also trained on imported logs. "
                "If those cover the test days, their figures are optimistic."
            )
        return ""

    def sections(self, ranking: Ranking, rows: Sequence[Row], details: Mapping[str, Any]) -> Row:
        from rlyard.tasks.site.report import charts  # Printing a table needs none.
        from rlyard.tasks.site.scoring import FORMAT_VERSION

        check_version(dict(details), FORMAT_VERSION, Path("amounts.json"))
        figures, currency = Figures(details, ranking.chosen.agent), details["currency"]
        months, sizes, spans = figures.months(), figures.sizes(), figures.spans
        lengths = np.unique(month_of(figures.test_days), return_counts=True)[1]
        site = Site.of_conditions(details)
        at_the_grid = any(home.at_the_grid for home in site.homes)
        ends = {"recent": spans.recent_days, "span": figures.span.days, "test": figures.test_days}
        return {
            "site": site,
            "at_the_grid": at_the_grid,
            "has_both_ways": details.get("has_both_ways", False),
            "capacity": details["capacity"],
            "currency": currency,
            "assumptions": Assumptions(site, currency).rows(),
            "figures": figures,
            "has_controller": figures.has_controller,
            "certainty": figures.certainty(),
            "dates": {name: [date_of(days[0]), date_of(days[-1])] for name, days in ends.items()},
            "has_whole_months": lengths[lengths >= 28].sum() > len(figures.test_days) / 2,
            "months": months,
            "months_chart": charts.months_chart(months, currency),
            "sizes": sizes,
            "best_size": _soonest_paid(sizes),
            "sizes_chart": sizes and charts.sizes_chart(sizes, currency, spans.for_sizing),
            "week_chart": charts.week_chart(figures.week(), details["capacity"], at_the_grid),
        }


def _soonest_paid(sizes: Sequence[Size]) -> Size | None:
    """Return the size with the shortest payback under the best controller that has one."""
    paybacks = [list(size.own.values())[-1].payback for size in sizes]
    paying = {i: years for i, years in enumerate(paybacks) if years is not None and years < np.inf}
    return sizes[min(paying, key=paying.__getitem__)] if paying else None
