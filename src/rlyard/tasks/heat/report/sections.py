"""Whole buildings on the leaderboard and in the report: comfort, outages and the score's terms."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from rlyard.system.files import check_version
from rlyard.tasks.district.report.sections import DistrictReport
from rlyard.tasks.district.thermal.score import WEIGHTS
from rlyard.tasks.heat.scoring import FORMAT_VERSION
from rlyard.tasks.reporting import Ranking, Row


class HeatReport(DistrictReport):
    template = "tasks/heat/report/sections.html"
    measures = tuple(WEIGHTS)
    idle_score, shows_every_set = None, True

    def meaning_of_score(self, lower_is_better: bool) -> str:
        return "Lower is better."

    def titles(self) -> dict[str, str]:
        return {"hourly_rule": "Tuned thermostat"}

    def table_notes(self, rows: Sequence[Row]) -> list[str]:
        is_confirmed = any(row[self.referee_key] is not None for row in rows)
        notes = ["✓ Scored by the real CityLearn too."] if is_confirmed else []
        if any(row["agent"] == "hourly_rule" for row in rows):
            notes.append("hourly_rule is the tuned thermostat.")
        lacking = {row["split"]: None for row in rows if row["unserved_energy"] is None}
        if lacking:
            notes.append(f"No outage in {' and '.join(lacking)}, so two terms add nothing there.")
        return notes

    def sections(self, ranking: Ranking, rows: Sequence[Row], details: Mapping[str, Any]) -> Row:
        from rlyard.tasks.heat.report.week_chart import week_chart  # Printing a table needs none.

        check_version(dict(details), FORMAT_VERSION, Path("amounts.json"))
        agent, rule = ranking.chosen.agent, ranking.rule
        (row,) = (row for row in rows if (row["agent"], row["split"]) == (agent, "validation"))
        seed = min(zip(row["scores"], row["seeds"] or [None], strict=True))[1]
        runs = [each for each in details["outcomes"] if each["agent"] == agent]
        (week,) = (each["week"] for each in runs if each["seed"] == seed)
        by_building = {
            name: np.mean([each["buildings"][name] for each in runs], axis=0) / details["sets"]
            for name in runs[0]["buildings"]
        }
        return {
            "amounts": details,
            "weights": WEIGHTS,
            "rival": rule if rule and rule.agent != agent else None,
            "by_building": by_building,
            "by_set": np.mean([each["by_set"] for each in runs], axis=0).tolist(),
            "week": week_chart(week, details["buildings"]),
            "week_has_outage": bool(np.any(week["outage"])),
        }
