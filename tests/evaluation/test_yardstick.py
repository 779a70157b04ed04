"""The report measures controllers against the best untrained one, the user's own included."""

import re

import pytest
from released_2 import TASKS

from rlyard.evaluation.leaderboard import rank
from rlyard.evaluation.report.page import Origin, TaskResults, render
from rlyard.evaluation.untrained import is_trained


def page_of(task, scores, **facts):
    """Render costs, which each agent has on validation and then on test."""
    records = [
        {"agent": agent, "split": split, "score": score, "seed": None}
        for agent, own in scores.items()
        for split, score in zip(("validation", "test"), own, strict=True)
    ]
    rows = rank(task, records, lambda agent, seed: None, lower_is_better=True)
    return render([TaskResults(task, rows, {}, **facts)], Origin(None, False, "", []))


def verdicts(page):
    """Return the ranking's column of who beats the yardstick, by each row's title."""
    cells = r'<th scope="row">([^<]*)</th>\s*<td>.*?</td><td>.*?</td>\s*<td>(?:<small>)?([^<]*)'
    return dict(re.findall(cells, page))


SCORES = {"mine": (0.7, 0.75), "dreamer": (0.8, 0.85), "hourly_rule": (0.9, 0.95)}


@pytest.mark.parametrize("task", ["district", "site", "maze"])
def test_a_learner_does_not_beat_the_yardstick_when_the_user_s_rule_beats_it(task):
    page = page_of(task, SCORES, own=["mine"], trained=["dreamer"])
    assert verdicts(page) == {"mine": "the yardstick", "Dreamer": "no", "Hourly rule": "no"}
    assert "Nothing else beat this untrained controller" in page


def test_a_trained_policy_of_the_user_s_is_no_yardstick_even_under_a_rule_s_name():
    scores = SCORES | {"greedy_rule": (0.6, 0.6)}
    own = ["mine", "greedy_rule"]
    page = page_of("district", scores, own=own, trained=[*own, "dreamer"])
    assert verdicts(page)["Hourly rule"] == "the yardstick"
    assert "The best untrained controller (Hourly rule) scores 0.950" in page


def test_validation_picks_the_yardstick_among_planners_too():
    scores = {"apg": (0.6, 0.7), "far_mpc": (0.65, 0.9), "mpc": (0.66, 0.5), "mine": (0.7, 0.4)}
    page = page_of("district", scores, own=["mine"], algorithm_of={"far_mpc": "mpc"})
    assert verdicts(page) == {"APG": "yes", "far_mpc": "the yardstick", "MPC": "yes", "mine": "yes"}


def test_of_stored_policies_only_the_learners_are_trained():
    for task in ("district", "heat", "site"):
        folders = list((TASKS / task / "policies").iterdir())
        untrained = {each.name for each in folders if not is_trained(str(each))}
        assert untrained == ({"hourly_rule"} if task == "heat" else {"hourly_rule", "mpc"})
    assert not is_trained("mine:Midday") and not is_trained("greedy_rule")
