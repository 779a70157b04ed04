"""One task's controllers on the test split, with what their seeds allow us to say."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rlyard.evaluation.leaderboard import Row, by_agent

RULES = ("hourly_rule", "greedy_rule", "no_control", "random")
RESAMPLES = 9_999


@dataclass(frozen=True)
class Standing:
    agent: str
    validation: float
    test: Row
    interval: tuple[float, float] | None = None  # 95%, of the mean over seeds. None with one.
    wins: int | None = None  # Runs that beat the best rule. None for that rule, and the oracle.
    chance: float | None = None  # That the mean beats it. None with one seed.
    oracle_share: float | None = None

    @property
    def runs(self) -> int:
        return len(self.test["scores"])


@dataclass(frozen=True)
class Ranking:
    standings: list[Standing]  # Best on validation first.
    chosen: Standing  # The best legal one.
    rule: Standing | None  # The best rule.

    @property
    def lead(self) -> tuple[float, float]:
        """Of the chosen one over the best rule, on validation and on test."""
        rule, sign = self.rule or self.chosen, 1 if self.chosen.test["lower_is_better"] else -1
        test = rule.test["score"] - self.chosen.test["score"]
        return sign * (rule.validation - self.chosen.validation), sign * test


def resampled_means(scores: Sequence[float]) -> np.ndarray:
    """The bootstrap distribution of the mean."""
    from scipy.stats import bootstrap  # Slow to import, and one seed has no need of it.

    result = bootstrap(
        (scores,), np.mean, n_resamples=RESAMPLES, method="percentile", rng=np.random.default_rng(0)
    )
    return np.asarray(result.bootstrap_distribution)


def ranking_of(rows: Sequence[Row], rules: Sequence[str] = RULES) -> Ranking:
    """`rows` are in the leaderboard's order. Validation picks both the winner and the best rule."""
    agents = by_agent(rows)
    rule = next((agent for agent in agents if agent in rules), None)
    sign = 1 if rows[0]["lower_is_better"] else -1
    gain = 1 - agents["oracle"]["test"]["score"] if "oracle" in agents else 0
    standings = {}
    for agent, own in agents.items():
        test, interval, wins, chance = own["test"], None, None, None
        means = resampled_means(test["scores"]) if len(test["scores"]) > 1 else None
        if means is not None:
            low, high = np.quantile(means, [0.025, 0.975]).tolist()
            interval = low, high
        if rule and agent != rule and test["legal"]:
            bar = sign * agents[rule]["test"]["score"]
            wins = sum(sign * score < bar for score in test["scores"])
            chance = None if means is None else float(np.mean(sign * means < bar))
        share = (1 - test["score"]) / gain if gain > 0 else None
        validation = own["validation"]["score"]
        standings[agent] = Standing(agent, validation, test, interval, wins, chance, share)
    chosen = next(each for each in standings.values() if each.test["legal"])
    return Ranking(list(standings.values()), chosen, standings[rule] if rule else None)
