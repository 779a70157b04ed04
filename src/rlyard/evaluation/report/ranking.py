"""One task's controllers on the test split, with bootstrap statistics over their seeds."""

from __future__ import annotations

from collections.abc import Collection, Sequence

import numpy as np

from rlyard.evaluation.leaderboard import by_agent
from rlyard.evaluation.untrained import UNTRAINED
from rlyard.tasks.loading import report_for
from rlyard.tasks.reporting import Ranking, Row, Standing

RESAMPLES = 9_999


def resampled_means(scores: Sequence[float]) -> np.ndarray:
    """Return the bootstrap distribution of the mean."""
    from scipy.stats import bootstrap  # Slow to import, and one seed has no need of it.

    result = bootstrap(
        (scores,), np.mean, n_resamples=RESAMPLES, method="percentile", rng=np.random.default_rng(0)
    )
    return np.asarray(result.bootstrap_distribution)


def interval_of(means: np.ndarray) -> tuple[float, float]:
    """Return the 95% interval of a bootstrap distribution."""
    low, high = np.quantile(means, [0.025, 0.975]).tolist()
    return low, high


def ranking_of(rows: Sequence[Row], untrained: Collection[str] = UNTRAINED) -> Ranking:
    """Compare each controller with the best of the `untrained`.

    `rows` are in the leaderboard's order, so validation picks both the winner and that yardstick.
    """
    agents = by_agent(rows)
    rule = next((agent for agent in agents if agent in untrained), None)
    sign = 1 if rows[0]["lower_is_better"] else -1
    report = report_for(rows[0].get("task", ""), rows)
    idle = (
        agents[report.baseline]["test"]["score"] if report.baseline in agents else report.idle_score
    )
    oracle = agents["oracle"]["test"]["score"] if "oracle" in agents else None
    standings = {}
    for agent, own in agents.items():
        test, interval, wins, chance = own["test"], None, None, None
        means = resampled_means(test["scores"]) if len(test["scores"]) > 1 else None
        if means is not None:
            interval = interval_of(means)
        if rule and agent != rule and test["legal"]:
            bar = sign * agents[rule]["test"]["score"]
            wins = sum(sign * score < bar for score in test["scores"])
            chance = None if means is None else float(np.mean(sign * means < bar))
        share = None
        if idle is not None and oracle is not None and sign * oracle < sign * idle:
            share = (idle - test["score"]) / (idle - oracle)
        validation = own["validation"]["score"]
        standings[agent] = Standing(agent, validation, test, interval, wins, chance, share)
    chosen = next(each for each in standings.values() if each.test["legal"])
    return Ranking(list(standings.values()), chosen, standings[rule] if rule else None)
