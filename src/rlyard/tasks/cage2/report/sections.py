"""CAGE Challenge 2 on the leaderboard and in the report: the nine returns, and blue's habits."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from rlyard.system.files import check_version
from rlyard.tasks.cage2.scenario import CASE_NAMES, DECOYS, LENGTHS, NAMES
from rlyard.tasks.reference_scores import ReferenceScore
from rlyard.tasks.reporting import Ranking, Row, TaskReport

# The leaderboard's best entry, as published: its score with a 95% margin, and its nine returns.
_WINNER = {"score": -54.57, "margin": 0.43} | dict(
    zip(CASE_NAMES, (-3.47, -6.41, -13.76, -5.64, -8.69, -16.60, 0, 0, 0), strict=True)
)
_RED_TITLES = {"b_line": "B_line", "meander": "Meander", "sleep": "Sleep"}
_KINDS = ("Decoy", "Analyse", "Remove", "Restore")


class Cage2Report(TaskReport):
    template = "tasks/cage2/report/sections.html"
    referee_key = "confirmed_episodes"
    measures = (*CASE_NAMES, referee_key)
    digits = 2

    def meaning_of_score(self, lower_is_better: bool) -> str:
        return "The score is the sum of nine mean returns; higher is better."

    def reference_scores(self, config: Any) -> dict[str, ReferenceScore]:
        source = "CAGE Challenge 2's leaderboard, which predates two changes to the rules"
        return {"The challenge's winner": ReferenceScore(score=_WINNER["score"], source=source)}

    def table_notes(self, rows: Sequence[Row]) -> list[str]:
        is_confirmed = any(row.get(self.referee_key) for row in rows)
        return ["✓ CybORG replayed a sample of the episodes, and agreed."] if is_confirmed else []

    def sections(self, ranking: Ranking, rows: Sequence[Row], details: Mapping[str, Any]) -> Row:
        from rlyard.tasks.cage2.scoring import FORMAT_VERSION  # Printing a table needs no Numba.

        check_version(dict(details), FORMAT_VERSION, Path("amounts.json"))
        agent = ranking.chosen.agent
        (row,) = (row for row in rows if (row["agent"], row["split"]) == (agent, "validation"))
        seed = max(zip(row["scores"], row["seeds"] or [None], strict=True))[1]
        (run,) = (
            one for one in details["outcomes"] if (one["agent"], one["seed"]) == (agent, seed)
        )
        counts = {red: _by_host_and_kind(moves) for red, moves in run["moves"].items()}
        return {
            "config": details["config"],
            "winner": _WINNER,
            "reds": _RED_TITLES,
            "lengths": LENGTHS,
            "kinds": _KINDS,
            "run": run,
            "counts": counts,
            "hosts": [name for name in NAMES if any(_acts_on(name, c) for c in counts.values())],
        }


def _by_host_and_kind(moves: Sequence[Sequence[Any]]) -> Mapping[tuple[str, str], float]:
    """Add up the moves' counts, with all decoys as one kind. The host "" has the totals."""
    counts: Any = Counter()
    for kind, host, count in moves:
        for place in {host, ""}:
            counts[place, "Decoy" if kind in DECOYS else kind] += count
    return counts


def _acts_on(host: str, counts: Mapping[tuple[str, str], float]) -> bool:
    return any(counts[host, kind] for kind in _KINDS)
