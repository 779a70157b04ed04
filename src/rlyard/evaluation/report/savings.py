"""What the chosen controller saves on the district's test split, in a year."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from rlyard.evaluation.report.ranking import Ranking

DAYS_A_YEAR = 365
KINDS = ("money", "carbon", "peak")


@dataclass(frozen=True)
class Saving:
    before: float  # With the controller that it is compared with.
    after: float

    @property
    def amount(self) -> float:
        return self.before - self.after

    @property
    def share(self) -> float | None:
        return self.amount / self.before if self.before else None


Savings = dict[str, Saving]  # By kind. One for which there is no data is left out.


@dataclass(frozen=True)
class DistrictSavings:
    over_idle: Savings
    over_rule: Savings | None  # None if the best rule is itself the choice, or does nothing.
    buildings: list[tuple[str, float, Savings]]  # With each one's name and battery, over idle.


def savings_of(ranking: Ranking, amounts: dict[str, Any]) -> DistrictSavings:
    """Means over the seeds. Money and carbon are scaled to a year; a peak is as it was."""
    years, idle = amounts["days"] / DAYS_A_YEAR, amounts["idle"]
    kinds = [kind for kind in KINDS if idle[kind] > 0]

    def runs_of(agent: str) -> list[dict[str, Any]]:
        return [each for each in amounts["outcomes"] if each["agent"] == agent]

    def compare(before: list[Any], after: list[Any], building: int | None = None) -> Savings:
        def mean(runs: list[Any], kind: str) -> float:
            values = [r[kind] if building is None else r["buildings"][kind][building] for r in runs]
            return float(np.mean(values)) / (1 if kind == "peak" else years)

        return {kind: Saving(mean(before, kind), mean(after, kind)) for kind in kinds}

    chosen, rule = runs_of(ranking.chosen.agent), ranking.rule
    has_rival = rule and rule.agent not in (ranking.chosen.agent, "no_control")
    sizes = enumerate(zip(amounts["buildings"], amounts["capacities"], strict=True))
    return DistrictSavings(
        compare([idle], chosen),
        compare(runs_of(rule.agent), chosen) if rule and has_rival else None,
        [(name, capacity, compare([idle], chosen, b)) for b, (name, capacity) in sizes],
    )
