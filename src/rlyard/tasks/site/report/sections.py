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
from rlyard.tasks.site.report.figures import NONE, UNAIDED, Figures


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
        has_controller = figures.chosen not in (NONE, UNAIDED)
        months, sizes = figures.months(), figures.sizes()
        paying = [size for size in sizes if size["paybacks"]["chosen"] is not None]
        test_dates = [date_of(day) for day in figures.test_days]
        lengths = np.unique(month_of(figures.test_days), return_counts=True)[1]
        site = Site.of_conditions(details)
        at_the_grid = any(home.at_the_grid for home in site.homes)
        return {
            "site": site,
            "at_the_grid": at_the_grid,
            "capacity": details["capacity"],
            "currency": currency,
            "figures": figures,
            "has_controller": has_controller,
            "certainty": figures.certainty(),
            "year": [date_of(day) for day in figures.year_days[[0, -1]]],
            "test": [test_dates[0], test_dates[-1]],
            "test_months": list(dict.fromkeys(each.month for each in test_dates)),
            "is_in_blocks": bool((np.diff(figures.test_days) > 1).any()),
            "lacks_a_season": len({each.month % 12 // 3 for each in test_dates}) < 4,
            "has_whole_months": lengths[lengths >= 28].sum() > len(test_dates) / 2,
            "months": months,
            "months_chart": charts.months_chart(months, currency),
            "sizes": sizes,
            "best_size": min(paying, key=lambda size: size["paybacks"]["chosen"], default=None),
            "sizes_chart": sizes and charts.sizes_chart(sizes, currency, has_controller),
            "week_chart": charts.week_chart(figures.week(), details["capacity"], at_the_grid),
        }
