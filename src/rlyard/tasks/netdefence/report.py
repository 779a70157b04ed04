"""How the game appears on the leaderboard and in the report."""

from __future__ import annotations

from collections.abc import Sequence

from rlyard.tasks.reporting import TaskReport


class GameReport(TaskReport):
    sides = ("red", "blue")

    def meaning_of_score(self, lower_is_better: bool) -> str:
        return "Mean return against the scripted opponent; higher is better."

    def titles(self) -> dict[str, str]:
        kinds = ("learned", "scripted", "random")
        return {f"{side}_{kind}": f"{kind.title()} {side}" for side in self.sides for kind in kinds}

    def rules(self, side: str) -> Sequence[str] | None:
        return (f"{side}_scripted", f"{side}_random") if side else None
