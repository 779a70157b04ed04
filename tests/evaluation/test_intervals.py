"""Intervals and ties, on made-up controllers whose true scores are known."""

from itertools import cycle, islice

import numpy as np
import pytest
from made_up_returns import NOISES, records_with, returns_of, runs_with
from scipy.signal import lfilter
from scipy.stats import ttest_ind, ttest_rel

from rlyard.evaluation.claims import verdict_of
from rlyard.evaluation.episodes import Runs
from rlyard.evaluation.intervals import difference_interval, score_interval
from rlyard.evaluation.leaderboard import rank

MOST_WRONG = 0.07
SEEDS = [1, 2, 3, 5, 10]


def excludes_zero(interval):
    return interval is not None and not interval.low <= 0 <= interval.high


def separated(pairs, unit="episodes"):
    """Return the share of these pairs of returns whose interval tells them apart."""
    intervals = (difference_interval(runs_with(a, unit), runs_with(b, unit)) for a, b in pairs)
    return np.mean([*map(excludes_zero, intervals)])


def verdict(tests, validation=None, lower_is_better=False, **more):
    records = records_with(tests, validation, **more)
    return verdict_of(rank("maze", records, lambda *_: None, lower_is_better))


@pytest.mark.parametrize("noise", NOISES)
@pytest.mark.parametrize("episodes", [5, 100])
@pytest.mark.parametrize("seeds", SEEDS)
def test_equal_controllers_are_seldom_separated(seeds, episodes, noise):
    rng = np.random.default_rng([seeds, episodes])
    # One seed can't show the luck of training, and its interval says that it covers only episodes.
    skills = [0, 0.15, 2] if seeds > 1 else [0]
    mixes = [(skill, *luck) for skill in skills for luck in ((1, 0), (0, 1))]
    trials = islice(cycle(mixes), 900)
    share = separated(returns_of(rng, noise, 2, seeds, episodes, *mix) for mix in trials)
    assert share <= MOST_WRONG


@pytest.mark.parametrize("seeds", [2, 3])
def test_equal_methods_that_succeed_or_fail_are_seldom_separated(seeds):
    rng = np.random.default_rng(seeds)
    successes = rng.integers(2, size=(900, 2, seeds, 1))
    assert separated(100 * successes + rng.standard_normal((900, 2, seeds, 20))) <= MOST_WRONG


@pytest.mark.parametrize("skill", [0.1, 0.5, 3])
@pytest.mark.parametrize("seeds", [2, 3, 5])
def test_many_episodes_do_not_hide_a_learner_s_few_seeds_against_a_rule(seeds, skill):
    rng = np.random.default_rng(seeds)
    pairs = (returns_of(rng, "normal", 2, seeds, 100) for _ in range(900))
    share = separated((a + skill * rng.standard_normal((seeds, 1)), b[:1]) for a, b in pairs)
    assert share <= MOST_WRONG


@pytest.mark.parametrize("days", [28, 365])
@pytest.mark.parametrize("seeds", [1, 3])
def test_days_that_resemble_their_neighbours_do_not_separate_equals(seeds, days):
    rng = np.random.default_rng(days)
    returns = [returns_of(rng, "normal", 2, seeds, days + 20) for _ in range(900)]
    pairs = lfilter([1], [1, -0.6], returns)[..., 20:]
    assert separated(pairs, "days") <= MOST_WRONG < 0.2 < separated(pairs[:200, :, :1], "episodes")


def test_the_errors_of_a_few_learned_models_do_not_separate_equals():
    rng = np.random.default_rng(0)
    pairs = rng.standard_normal((900, 2, 1, 4, 50)) + rng.standard_normal((900, 2, 1, 4, 1))
    assert separated(pairs) <= MOST_WRONG
    assert difference_interval(*map(runs_with, pairs[0])).covers == ("episodes", "models")


@pytest.mark.parametrize("noise", ["normal", "skewed", "heavy", "crashes"])
@pytest.mark.parametrize("seeds", [1, 3])
def test_a_score_s_own_interval_holds_its_true_value(seeds, noise):
    rng = np.random.default_rng(seeds)
    runs = (runs_with(returns_of(rng, noise, 1, seeds, 100)[0]) for _ in range(900))
    assert np.mean([excludes_zero(score_interval(each)) for each in runs]) <= MOST_WRONG


@pytest.mark.parametrize("noise", NOISES)
@pytest.mark.parametrize(("seeds", "lead"), [(1, 0.8), (3, 1.1), (5, 0.8), (10, 0.7)])
def test_a_real_lead_is_found_though_it_is_below_the_episodes_spread(seeds, lead, noise):
    rng = np.random.default_rng(seeds)  # An episode's return has a deviation of 3.3.
    pairs = (returns_of(rng, noise, 2, seeds, 100, 0.15 * (seeds > 1)) for _ in range(100))
    assert separated((a + lead, b) for a, b in pairs) >= 0.85


def test_one_source_of_luck_gives_scipy_s_interval():
    first = np.array([3.0, 9, 4, 7, 1, 12])
    second = first - [1, 2, 3, 4, 5, 6]  # These differences have no skew.
    paired = difference_interval(runs_with([first]), runs_with([second]))
    assert paired[:2] == pytest.approx(ttest_rel(first, second).confidence_interval())
    welch = difference_interval(Runs.of_scores(first), Runs.of_scores(second[:4]))
    expected = ttest_ind(first, second[:4], equal_var=False).confidence_interval()
    assert welch[:2] == pytest.approx(expected)
    assert (paired.covers, welch.covers) == (("episodes",), ("seeds",))


def test_an_interval_claims_only_the_luck_that_it_could_measure():
    def covers(returns, unit="episodes"):
        interval = difference_interval(runs_with(returns, unit), runs_with(0 * returns, unit))
        return interval and interval.covers

    returns = np.random.default_rng(0).standard_normal((2, 20))
    assert covers(returns) == ("episodes", "seeds") and covers(returns[:, :1]) == ("seeds",)
    assert covers(returns[:1, :2]) is None and covers(returns[:1, :13], "days") is None
    assert covers(np.ones((1, 5))) is None and covers(np.ones((1, 6))) == ("episodes",)
    assert covers(returns[:1], "days") == ("days",)
    assert score_interval(runs_with(returns[:1], "days")) is None
    assert score_interval(runs_with(returns)._replace(doubt="the model is bad")) is None


@pytest.mark.parametrize("seeds", [1, 3])
def test_choosing_among_many_equals_crowns_nobody_and_seldom_drops_one(seeds):
    rng, trials, crowned, dropped = np.random.default_rng(seeds), 150, 0, 0
    for _ in range(trials):
        returns = returns_of(rng, "normal", 8, seeds, 30, 0.5 * (seeds > 1))
        tests = dict(zip("abcdefgh", returns, strict=True))
        found = verdict(tests, dict(zip(tests, rng.random(8), strict=True)))
        crowned, dropped = crowned + (len(found.contenders) == 1), dropped + bool(found.behind)
    assert crowned == 0 and dropped <= MOST_WRONG * trials


def test_rivals_that_are_far_behind_do_not_blunt_a_close_race():
    noise = np.tile([[-1.0, 1.0]], 50)
    tests = {"a": 10.25 + noise, "b": 10 + 0 * noise}  # The lead is 2.5 standard errors.
    assert verdict(tests | {f"poor{n}": noise for n in range(20)}).contenders == ["a"]
    assert len(verdict(tests | {f"b{n}": tests["b"] for n in range(20)}).contenders) == 22


@pytest.mark.parametrize("seeds", [1, 3])
@pytest.mark.parametrize("sign", [1, -1])
def test_a_steady_lead_of_half_in_650_crowns_nobody_but_a_steady_lead_of_5_does(sign, seeds):
    def contenders(lead, offset=0.0):
        scores = {"a": 650 + lead, "b": 650, "random": 300}
        tests = {a: np.full((seeds, 30), sign * (score + offset)) for a, score in scores.items()}
        return verdict(tests | {"random": tests["random"][:1]}, None, sign < 0).contenders

    assert contenders(0.5) == ["a", "b"] and contenders(0) == ["a", "b"]
    assert contenders(5) == ["a"] and contenders(50, offset=1e6) == ["a"]


def test_validation_chooses_even_when_the_test_prefers_another():
    tests = {"a": np.ones((1, 9)), "b": np.full((1, 9), 2), "oracle": np.full((1, 9), 3)}
    found = verdict(tests, {"a": 5})
    assert found.contenders == ["a", "b"] and [row["agent"] for row in found.ahead] == ["b"]


def test_a_game_s_players_are_compared_only_with_their_own_side():
    scores = {"red_learned": 9, "red_random": 1, "blue_learned": -1, "blue_random": -9}
    records = records_with({agent: np.full((1, 9), score) for agent, score in scores.items()})
    rows = rank("netdefence", records, lambda *_: None, lower_is_better=False)
    best = [row["agent"] for row in rows if row.get("among_best")]
    assert best == ["red_learned", "blue_learned"]
