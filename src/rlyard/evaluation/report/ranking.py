"""One task's controllers on the test split, each compared with the best untrained one."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence

from rlyard.evaluation.claims import interval_of
from rlyard.evaluation.episodes import Runs, RunsByRow
from rlyard.evaluation.intervals import difference_interval
from rlyard.evaluation.leaderboard import by_agent
from rlyard.evaluation.ties import negligible_difference, outcome_of
from rlyard.evaluation.untrained import UNTRAINED
from rlyard.tasks.loading import report_for
from rlyard.tasks.reporting import Ranking, Row, Standing

_OPPOSITE = {"ahead": "behind", "behind": "ahead", "tied": "tied"}


def ranking_of(
    rows: Sequence[Row], untrained: Collection[str] = UNTRAINED, runs: RunsByRow | None = None
) -> Ranking:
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
    legal = {agent: own["test"] for agent, own in agents.items() if own["test"]["legal"]}
    standings = {}
    for agent, own in agents.items():
        test, wins, outcome = own["test"], None, None
        if rule and agent != rule and test["legal"]:
            wins = sum(sign * score < sign * legal[rule]["score"] for score in test["scores"])
            outcome = _outcome(agent, rule, legal, runs or {})
        share = None
        if idle is not None and oracle is not None and sign * oracle < sign * idle:
            share = (idle - test["score"]) / (idle - oracle)
        validation, interval = own["validation"]["score"], interval_of(test)
        standings[agent] = Standing(agent, validation, test, interval, wins, outcome, share)
    return Ranking(
        list(standings.values()), standings[next(iter(legal))], standings[rule] if rule else None
    )


def _outcome(agent: str, rule: str, tests: Mapping[str, Row], runs: RunsByRow) -> str | None:
    """Return whether a controller is `ahead` of the rule, `behind` or `tied`. None is unknown."""
    chosen = next(iter(tests))
    if chosen in (agent, rule):  # The headline has made this comparison, and they must agree.
        other = tests[rule if chosen == agent else agent]
        if not other.get("difference_interval"):
            return None
        return _OPPOSITE[other["against_chosen"]] if chosen == agent else other["against_chosen"]
    own, its = (runs.get((a, "test")) or Runs.of_scores(tests[a]["scores"]) for a in (agent, rule))
    if not (interval := difference_interval(own, its)):
        return None
    difference = tests[agent]["score"] - tests[rule]["score"]
    negligible = negligible_difference(tests[chosen], list(tests.values()))
    return outcome_of(difference, interval, tests[agent]["lower_is_better"], negligible)
