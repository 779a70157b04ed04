"""The report's numbers, against values worked out by hand."""

import numpy as np
import pytest
from browser import opened
from metered import BATTERY, export, readings

from rlyard.agents.rules.simple import RandomActions
from rlyard.evaluation.leaderboard import rank
from rlyard.evaluation.report.page import Origin, TaskResults, render
from rlyard.evaluation.report.ranking import ranking_of
from rlyard.tasks.district.env import DistrictEnv
from rlyard.tasks.district.meters.assembly import metered_district
from rlyard.tasks.district.meters.config import MetersConfig
from rlyard.tasks.district.report.yearly_savings import Saving, savings_of
from rlyard.tasks.district.savings import Watched, amounts, two_weeks
from rlyard.tasks.rollout import play, transitions


def rows_of(lower_is_better=True, **agents):
    """Each agent has a validation score, and then a test score for each seed."""
    records = [
        {"agent": agent, "split": split, "score": score, "seed": seed if tests[1:] else None}
        for agent, (validation, *tests) in agents.items()
        for seed, test in enumerate(tests)
        for split, score in (("validation", validation), ("test", test))
    ]
    return rank("district", records, lambda agent, seed: None, lower_is_better)


ROWS = rows_of(
    oracle=(0.5, 0.6),
    dt=(0.7, 0.8, 0.96),
    lucky=(0.75, 0.7),
    hourly_rule=(0.8, 0.9),
    greedy_rule=(0.85, 0.75),
)


def test_validation_chooses_and_scores_alone_give_an_interval_over_seeds():
    ranking = ranking_of(ROWS)
    dt, lucky = ranking.standings[1:3]
    assert (ranking.chosen.agent, ranking.rule.agent) == ("dt", "hourly_rule")
    # The mean is 0.88, its standard error 0.08, and Student's t for two seeds 12.706.
    assert dt.interval[:2] == pytest.approx((-0.1365, 1.8965), abs=1e-4)
    assert (dt.interval.covers, dt.wins, dt.outcome) == (("seeds",), 1, "tied")
    assert dt.oracle_share == pytest.approx(0.3)
    assert (lucky.interval, lucky.outcome, lucky.wins) == (None, None, 1)


def test_savings_are_means_over_seeds_for_a_year_and_leave_out_what_has_no_data():
    def outcome(agent, money, peak):
        own = {"money": money, "carbon": 0, "peak": peak}
        return own | {"agent": agent, "buildings": {kind: [value] for kind, value in own.items()}}

    outcomes = [outcome("dt", 70, 4), outcome("dt", 80, 8), outcome("hourly_rule", 90, 5)]
    stored = {"days": 73, "buildings": ["a"], "capacities": [6], "idle": outcome("", 100, 5)}
    savings = savings_of(ranking_of(ROWS), stored | {"outcomes": outcomes})
    assert savings.over_idle == {"money": Saving(500, 375), "peak": Saving(5, 6)}
    assert savings.over_rule["money"].amount == 75 and savings.buildings[0][2] == savings.over_idle


def test_the_page_says_when_a_lead_did_not_hold_and_keeps_names_as_text():
    rows = rows_of(False, **{"<b>mine": (5, 101, 10, 10), "random": (1, 100)})
    page = render([TaskResults("maze", rows, {})], Origin(None, False, "a: </pre><i>", []))
    assert "the lead did not hold on test" in page and "1 of 3 seeds" in page
    assert "&lt;b&gt;mine" in page and "<b>mine" not in page and "<i>" not in page


def home(tmp_path, rows):
    config = MetersConfig(battery=BATTERY, tariff=0.5, carbon=0.25)
    return metered_district([export(tmp_path / "home.csv", rows)], config)[0]


@pytest.mark.parametrize("rules", ["challenge-2022", "citylearn-3"])
def test_amounts_and_the_charge_are_those_of_the_episode(tmp_path, rules):
    env = DistrictEnv(home(tmp_path, readings(3)), rules)
    charges = [env.charge[0, 0] for _ in transitions(env, RandomActions())]
    play(env, watched := Watched(RandomActions(), env))
    assert watched.charge()[env.rules.delay :][:71].tolist() == charges
    net = env.net_consumption()[:, 0]
    found, bought = amounts(env, net), np.maximum(net, 0).sum()
    expected = pytest.approx((bought / 2, bought / 4, net.max()))
    assert (found["money"], found["carbon"], found["peak"]) == expected


@pytest.mark.parametrize(
    ("sunny", "seasons"), [(7, ["Summer", "Winter"]), (1, ["Winter", "Summer"])]
)
def test_the_weeks_start_on_mondays_and_follow_the_hemisphere(tmp_path, sunny, seasons):
    year = [(t, load, pv * (t.month == sunny)) for t, load, pv in readings(220, start="2024-01-01")]
    weeks = two_weeks(DistrictEnv(home(tmp_path, year)))
    assert [(season, month) for season, month, _ in weeks] == [*zip(seasons, (7, 1), strict=True)]
    assert all(year[rows.start][0].strftime("%a %H") == "Mon 00" for *_, rows in weeks)


def test_a_ranking_with_every_column_fits_a_desktop_s_window(tmp_path):
    cost = {"env_steps": 105_151_795, "teacher_steps": 111_247_795, "cpu_seconds": 200}
    rows = [row | cost | {"learned_from": ["apg", "apg_scaled", "mpc"]} for row in ROWS]
    text = render([TaskResults("maze", rows, {})], Origin(None, False, "", []))
    (file := tmp_path / "report.html").write_text(text, encoding="utf-8")
    with opened(file) as page:
        assert page.locator(".ranking thead th").count() == 10
        hidden = "table => table.offsetWidth - table.parentElement.clientWidth"
        assert page.locator(".ranking").evaluate(hidden) <= 0
