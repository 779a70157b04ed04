"""A lead counts only if chance can't explain it, and each task's parts add up to its score."""

import numpy as np
import pytest
from made_up import write_district
from made_up_sites import task_of, write_home
from scipy.signal import lfilter
from whole_buildings import heat_task

from rlyard.agents.loading import make_policy
from rlyard.evaluation.noise import lead_of
from rlyard.evaluation.scoring import validation_sample, validation_score
from rlyard.pipeline.nightly.contest import Contest, Contestant, equipment_of
from rlyard.tasks.district.env import DistrictEnv
from rlyard.tasks.district.scoring import DistrictScorer
from rlyard.tasks.rollout import play
from rlyard.tasks.scorer import Sample


def share_of_wins(count, unit, gain=0.0, persistence=0.0, trials=1000):
    """Both controllers pay the same large seasonal cost, and each has noise of its own."""
    rng, season = np.random.default_rng(0), 50 * np.sin(np.arange(count) / 58)
    shocks = rng.standard_normal((trials, 2, count + 50))
    noise = lfilter([np.sqrt(1 - persistence**2)], [1, -persistence], shocks)[..., 50:]
    pairs = ((Sample(season + a - gain, unit), Sample(season + b, unit)) for a, b in noise)
    return np.mean([lead_of(*pair, lower_is_better=True).is_clear for pair in pairs])


@pytest.mark.parametrize("days", [14, 30, 90, 365])
@pytest.mark.parametrize("persistence", [0, 0.7])
def test_one_of_two_equal_controllers_rarely_wins(days, persistence):
    assert share_of_wins(days, "days", persistence=persistence) < 0.03


def test_days_that_were_taken_as_independent_would_give_many_wrong_wins():
    assert share_of_wins(90, "episodes") < 0.02
    assert share_of_wins(90, "episodes", persistence=0.7) > 0.1


@pytest.mark.parametrize(("count", "unit"), [(90, "days"), (30, "episodes")])
def test_a_clearly_better_controller_wins_and_a_worse_one_never(count, unit):
    assert share_of_wins(count, unit, gain=1.2) > 0.95
    assert share_of_wins(count, unit, gain=-1.2) == 0


def test_too_few_parts_and_rounding_are_no_win():
    lead = lead_of(Sample(np.zeros(13), "days"), Sample(np.ones(13), "days"), True)
    assert lead.size == 1 and not lead.is_clear and "13 days" in lead.doubt
    ones = np.ones(30)
    assert not lead_of(Sample(ones + 1e-13, "episodes"), Sample(ones, "episodes"), False).is_clear


def test_an_estimated_lead_must_hold_in_each_model():
    def wins(*leads):
        nothing = Sample(np.zeros((2, 20)), "episodes")
        return lead_of(Sample(nothing.parts + np.c_[[*leads]], "episodes"), nothing, False).is_clear

    assert wins(10, 11) and not wins(10, 1)


def contestant(title, costs, **facts):
    return Contestant(title, None, title, sample=Sample(costs, "days", range(len(costs))), **facts)


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    return write_home(tmp_path_factory.mktemp("home") / "home.csv", days=370)


def test_days_that_the_champion_was_trained_on_do_not_shield_it(home):
    rng, contest = np.random.default_rng(0), Contest(task_of(home))
    new = contestant("new", rng.normal(5, 0.1, 60))
    costs = rng.normal(np.repeat([3, 6], 30), 0.1)
    assert not contest.compare(new, contestant("old", costs))[0]
    wins, reason = contest.compare(new, contestant("old", costs, trained_on=range(30)))
    assert wins and "the 30 days that it was not trained on" in reason


@pytest.mark.parametrize(
    ("learned", "champion", "expected"),
    [
        (4, None, "learned"),
        (4.999, None, "rule"),
        (4, 3, None),
        (4, 4.5, "learned"),
        (5.5, 6, "rule"),
        (5.5, 5.001, None),
    ],
)
def test_a_winner_beats_the_rule_and_the_champion(home, learned, champion, expected):
    rng = np.random.default_rng(0)
    costs = {"rule": 5, "learned": learned, "champion": champion}
    own = {
        name: cost and contestant(name, rng.normal(cost, 0.3, 90)) for name, cost in costs.items()
    }
    verdict = Contest(task_of(home)).decide(
        own["learned"], [own["rule"]], own["rule"], own["champion"]
    )
    assert verdict.winner is own.get(expected)


@pytest.mark.parametrize(("peak_price", "unit"), [(0, "days"), (8, "months")])
def test_a_home_s_parts_make_up_its_score(home, peak_price, unit):
    task = task_of(home, peak_price=peak_price)
    sample = validation_sample(task, make_policy("self_consumption"))
    assert sample.unit == unit and set(sample.labels) <= set(task.days["validation"])
    assert sample.score == pytest.approx(validation_score(task, make_policy("self_consumption")))


def test_a_home_s_equipment_changes_with_its_battery_and_not_with_its_data(home, tmp_path):
    usual = equipment_of(task_of(home))
    assert usual == equipment_of(task_of(write_home(tmp_path / "home.csv", days=60)))
    assert usual != equipment_of(task_of(home, battery={"capacity": 9, "power": 3}))
    assert usual != equipment_of(task_of(home, import_limit=4))


def test_a_district_s_rows_and_days_make_up_its_score(tmp_path):
    with DistrictEnv(write_district(tmp_path / "district", days=35)) as env:
        sample = DistrictScorer(None).sample(env, make_policy("greedy_rule"))
        score = env.results()[0]["score"]
        assert env.scorer.by_row(env.net_consumption()[:, 0]).sum() == pytest.approx(score)
    assert len(sample.parts) == 35 and sample.score == pytest.approx(score) and sample.parts.std()


def test_whole_buildings_rows_make_up_their_score(tmp_path):
    with heat_task(tmp_path).make_scoring_env("test") as env:
        (result,) = play(env, make_policy("random")).results
        rows = env.comfort_scorer.by_row(env.net_consumption()[:, 0], env.comfort())
    assert rows.sum() == pytest.approx(result["score"])
