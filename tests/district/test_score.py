import numpy as np
import pytest
from made_up import edit_json

from rlyard.agents.rules.noise import Perturbed
from rlyard.agents.rules.simple import GreedyRule, NoControl, RandomActions
from rlyard.tasks.district.env import DistrictEnv
from rlyard.tasks.district.reward import Reward
from rlyard.tasks.district.score import Scorer
from rlyard.tasks.rollout import play, transitions


@pytest.fixture(scope="module")
def year():
    return DistrictEnv("citylearn_challenge_2022_phase_1")


def test_the_score_against_a_worked_example():
    idle = np.array([[2.0, 2.0], [-3.0, 1.0], [1.0, 1.0]])  # The district: 4, -2, 2.
    net = np.array([[1.0, 1.0], [-1.0, 2.0], [2.0, 1.0]])  # 2, 1, 3.
    price = np.array([[1.0, 1.0], [2.0, 2.0], [3.0, 3.0]])
    result = Scorer(idle, price, carbon=np.ones((3, 2))).score(net)
    assert result["price"] == pytest.approx((2 + 2 + 9) / (4 + 0 + 6))  # Clipped for the district,
    assert result["emission"] == pytest.approx((2 + 2 + 3) / (4 + 1 + 2))  # and for each building.
    ramping, load_factor = (1 + 2) / (6 + 4), (1 - 2 / 3) / (1 - 4 / 3 / 4)
    assert result["grid"] == pytest.approx((ramping + load_factor) / 2)
    assert result["score"] == pytest.approx((1.3 + 1 + 0.4) / 3)


def test_the_load_factor_is_a_mean_over_blocks_of_730_hours():
    net = np.ones((1460, 1))
    net[729] = 731  # The first block's mean is then 2, and the second is flat.
    assert Scorer(net, net, net).idle.load_factor == pytest.approx((1 - 2 / 731) / 2)


def test_a_term_without_data_drops_out(schema):
    edit_json(schema, lambda s: [b.pop("carbon_intensity") for b in s["buildings"].values()])
    (result,) = play(DistrictEnv(schema), GreedyRule()).results
    assert result["emission"] is None
    assert result["score"] == pytest.approx((result["price"] + result["grid"]) / 2)


def test_a_year_gives_the_scores_measured_on_citylearn(year):
    assert set(play(year, NoControl()).results[0].values()) == {1.0}
    assert play(year, GreedyRule()).results[0]["score"] == pytest.approx(0.881, abs=5e-4)


def test_the_reward_tracks_the_score(year):
    fitted = Reward.fitted("score", year.scorer)
    assert fitted.model_dump() == pytest.approx(Reward().model_dump(), abs=1e-3)
    policies = [GreedyRule(), Perturbed(GreedyRule(), 0.1), NoControl(), RandomActions()]
    outcomes = [play(year, policy) for policy in policies]
    scores = [outcome.results[0]["score"] for outcome in outcomes]
    estimates = [1 - outcome.returns.mean() / year.steps for outcome in outcomes]
    assert estimates == pytest.approx(scores, abs=0.02)
    assert np.argsort(estimates).tolist() == np.argsort(scores).tolist()


@pytest.mark.parametrize("rules", ["challenge-2022", "citylearn-3"])
def test_the_rewards_add_up_to_the_district_s_saving(schema, rules):
    env = DistrictEnv(schema, rules, reward=Reward(price=2, emission=3, ramping=5))
    env.reset()
    actions = np.random.default_rng(0).uniform(-1, 1, (env.steps, 3, 1))
    actions[-1] = 0  # So that no ramp is left for the uncontrolled last row.
    total = sum(env.step(row).rewards.sum() for row in actions)
    saving = np.subtract(env.scorer.idle, env.scorer.costs(env.net_consumption()[:, 0]))
    assert total == pytest.approx(saving @ [2, 3, 5, 0], abs=1e-5)


def test_a_building_gets_its_own_saving_and_an_equal_share_of_the_rest():
    idle = np.array([[1.0, 1.0], [1.0, 3.0]])
    scorer = Scorer(idle, price=np.ones((2, 2)), carbon=np.ones((2, 2)))
    reward = Reward(price=1, emission=0, ramping=0)
    # The first discharges 3 kWh: 1 would have served it alone, and its neighbour uses the other 2.
    rewards = reward.of_row(scorer, 1, net=np.array([[-2.0, 3.0]]), before=idle[:1])
    assert rewards.tolist() == [[1 + 2 / 2, 0 + 2 / 2]]


def test_citylearn_s_default_reward_stays_available(schema):
    env = DistrictEnv(schema, reward="citylearn")
    rewards = np.array([each.step.rewards for each in transitions(env, RandomActions())])
    np.testing.assert_array_equal(rewards, -np.maximum(env.net_consumption()[1:, 0], 0))
