"""What the chosen controller saves on the district's test split, in a year."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from rlyard.tasks.district.bills import SMALLEST_AMOUNT
from rlyard.tasks.reporting import Ranking

DAYS_A_YEAR = 365
KINDS = ("money", "carbon", "peak")


@dataclass(frozen=True)
class Saving:
    before: float  # With the baseline controller.
    after: float

    @property
    def amount(self) -> float:
        difference = self.before - self.after
        return difference if abs(difference) >= SMALLEST_AMOUNT else 0.0

    @property
    def share(self) -> float | None:
        """Return the saving as a share of the earlier cost, or None if that cost was nothing."""
        return self.amount / self.before if self.before >= SMALLEST_AMOUNT else None


Savings = dict[str, Saving]  # By kind. A kind with no data is left out.


@dataclass(frozen=True)
class DistrictSavings:
    over_idle: Savings
    # Over the best untrained controller. None if that is the chosen one, or is `no_control`.
    over_rule: Savings | None
    # Each building's name, battery capacity, and savings over idle.
    buildings: list[tuple[str, float, Savings]]
    # The two bills for the test period, not scaled to a year. Only for meter exports with a tariff.
    self_consumption: Saving | None = None
    over_self_consumption: Savings | None = None  # Only for meter exports.

    @property
    def self_consumption_is_cheaper(self) -> bool:
        return self.self_consumption is not None and self.self_consumption.amount < 0


def savings_of(ranking: Ranking, amounts: dict[str, Any]) -> DistrictSavings:
    """Return the chosen controller's savings, averaged over seeds.

    Money and carbon are scaled to a year, and the peak is not.
    """
    years, idle = amounts["days"] / DAYS_A_YEAR, amounts["idle"]
    # Format version 1 has no `has_data`. Its amounts are never negative, so zero means no data.
    has_data = amounts.get("has_data") or {kind: idle[kind] > 0 for kind in ("money", "carbon")}
    kinds = [kind for kind in KINDS if has_data.get(kind, True)]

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
    unaided, bills = amounts.get("self_consumption"), None
    if unaided and "money" in kinds:
        bills = Saving(unaided["money"], float(np.mean([run["money"] for run in chosen])))
    return DistrictSavings(
        compare([idle], chosen),
        compare(runs_of(rule.agent), chosen) if rule and has_rival else None,
        [(name, capacity, compare([idle], chosen, b)) for b, (name, capacity) in sizes],
        bills,
        compare([unaided], chosen) if unaided else None,
    )
