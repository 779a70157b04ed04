"""The checks' parts on made-up numbers. test_diagnosis_runs.py tries the checks on real runs."""

import pkgutil

import numpy as np
import pytest
from toy_sizes import OWN

from rlyard.agents.dreamer.measures import real_returns
from rlyard.agents.registry import find_algorithm, trainable
from rlyard.learning.diagnosis.advice import Longer, Place
from rlyard.learning.diagnosis.findings import diagnose
from rlyard.learning.diagnosis.run import Rival, Run
from rlyard.learning.diagnosis.trend import last_rise
from rlyard.learning.history import History, finite_numbers
from rlyard.learning.real_play import Play, Stretches
from rlyard.learning.rewards_seen import with_rewards
from rlyard.learning.validation import with_validation
from rlyard.system.settings import merged

RISING, FLAT = [1, 2, 3, 4, 5, 6, 7, 8], [8, 8, 8, 8, 8, 8]
WITH_CHECKS = {name: each for name, each in trainable().items() if each.checks}


def run(scores=(), metrics=(), measures=(), baseline=0.0, settings=(), **more):
    history = History()
    for name, values in dict(metrics).items():
        for step, value in enumerate(values, 1):
            history.add(step, {name: value})
    stored = {
        "validations": [{"split": "validation", "score": score} for score in scores],
        "history": history.to_json(),
        "measures": dict(measures),
        "settings": {"steps": 100, "updates": 100, "iterations": 8} | dict(settings),
    }
    rival = None if baseline is None else Rival("random", baseline)
    return Run(stored, find_baseline=lambda: rival, **more)


def found(algorithm, *runs, place=Place("block")):  # noqa: B008
    return diagnose(find_algorithm(algorithm).checks, dict(enumerate(runs)), place)


def names(algorithm, *runs):
    return [each.check for each in found(algorithm, *runs)]


def test_a_history_stays_short_and_keeps_the_mean():
    history = History()
    for step in range(10_000):
        history.add(step, {"x": step, "nan": np.nan, "video": np.zeros((1, 2, 2, 3)), "no": None})
    ((name, own),) = history.to_json().items()
    assert name == "x" and own["first"] == 0 and own["steps"][-1] == 9999
    assert 16 <= len(own["means"]) <= 32
    counts = np.diff([-1, *own["steps"]])
    assert np.average(own["means"], weights=counts) == pytest.approx(4999.5)


def test_a_history_forgets_the_steps_that_a_resumed_run_repeats():
    history = History()
    for step, value in [(1, 1), (2, 2), (3, 99), (4, 99), (3, 3), (4, 4), (5, 5)]:
        history.add(step, {"x": value})
    assert history.to_json()["x"]["means"] == [1, 2, 3, 4, 5]


@pytest.mark.parametrize("count", [3, 4, 5, 8, 15])
def test_noise_is_seldom_taken_for_a_rise_and_a_steady_rise_is_seldom_missed(count):
    rng, time = np.random.default_rng(0), np.arange(1, count + 1) / count

    def share_rising(curve, noise):
        curves = curve + noise * rng.normal(size=(300, count))
        return np.mean([last_rise(each, error=0.02, floor=0) > 0 for each in curves])

    assert share_rising(np.ones(count), 0.1) < 0.03
    assert share_rising(np.minimum(3 * time, 1), 0.1) < 0.04
    assert share_rising(time, 0.02) > 0.9


@pytest.mark.parametrize("scale", [1e-9, 1, 1e9])
@pytest.mark.parametrize("lower_is_better", [False, True])
def test_a_rise_is_found_at_any_scale_and_only_towards_better(scale, lower_is_better):
    better = scale * np.array(RISING) * (-1 if lower_is_better else 1)
    assert names("bc", run(better, lower_is_better=lower_is_better)) == ["still_rising"]
    assert not names("bc", run(-better, lower_is_better=lower_is_better))


def test_a_rise_counts_only_if_it_is_a_good_part_of_the_way_from_the_baseline():
    scores = [0.84, 0.82, 0.812, 0.808, 0.805, 0.803]  # Made up, in the district's units.
    assert not names("mappo", run(scores, baseline=1.0, lower_is_better=True))
    assert names("mappo", run(scores, baseline=0.83, lower_is_better=True)) == ["still_rising"]


def test_a_fading_learning_rate_does_not_hide_that_apg_was_cut_short():
    short = [1.08, 1.05, 1.03, 0.997, 0.974, 0.972, 0.966, 0.967]  # With 48 updates,
    usual = [0.946, 0.874, 0.865, 0.861, 0.856, 0.854, 0.854, 0.852, 0.852, 0.850]  # and with 500.
    assert names("apg", run(metrics={"score": short})) == ["still_rising"]
    assert not names("apg", run(metrics={"score": usual}))


def test_a_curve_that_has_nearly_levelled_is_not_rising():
    assert not names("dreamer", run([24, 215, 408, 358, 641, 886, 921, 936], baseline=40))


def test_a_first_score_far_below_the_baseline_does_not_hide_a_later_rise():
    assert names("dreamer", run([-6500, -90, -40, 10, 60, 110], baseline=-160)) == ["still_rising"]


def test_a_run_that_has_just_reached_the_ceiling_is_not_told_to_go_on():
    scores, noise = [20, 90, 200, 350, 500], {"validation/largest_error": 9}
    assert not names("ppo", run(scores, measures=noise | {"validation/error": 0}))
    assert names("ppo", run(scores, measures=noise | {"validation/error": 9})) == ["still_rising"]


def test_the_change_between_validations_is_paired():
    luck = np.array([0.0, 100, -100, 50])
    noise = with_validation(with_validation({}, luck), luck + np.array([1, 1, 3, 3]))
    assert noise["error"] > 40 and noise["change_error"] == pytest.approx(np.sqrt(4 / 3) / 2)


@pytest.mark.parametrize(
    ("rewards", "terminated", "score", "baseline", "is_found"),
    [
        ([0, 0], False, 0, 0, True),
        ([0, 0], True, 0, 0.03, True),  # FrozenLake's holes.
        ([-1, -1], False, -200, -200, True),  # MountainCar.
        ([-1, -1], True, -500, -500, False),  # Acrobot, which has swung up once.
        ([1, 1], True, 9, 22, False),  # CartPole.
        ([1, 1], False, 500, 22, False),  # CartPole from a trained policy, which never falls.
        ([1, 1], False, 9, 22, False),  # CartPole from an expert's data.
        ([0, 0], False, 0, -1, False),  # Only mistakes cost, and it has made none.
        ([0, 1e-12], False, 0, 0, False),
    ],
)
def test_one_reward_is_a_fault_only_if_it_showed_nothing(
    rewards, terminated, score, baseline, is_found
):
    seen = with_rewards({}, rewards, terminated)
    assert names("ppo", run([score], measures=seen, baseline=baseline)) == ["no_reward"] * is_found


def test_costs_alone_are_a_fault_only_if_a_rival_shows_that_there_are_rewards():
    seen = with_rewards({}, [-0.1, 0], False)  # MountainCarContinuous.
    for rival, expected in ((90, ["no_reward"]), (-0.5, [])):
        own = run([-1], measures=seen, baseline=-33, rivals=[Rival("dreamer", rival)])
        assert names("sac", own) == expected


@pytest.mark.parametrize(
    ("algorithm", "metrics", "measures", "check"),
    [
        ("ppo", {"entropy_loss": [-0.6] + [-0.01] * 8}, {}, "entropy_collapsed"),
        ("ppo", {"std": [1] + [0.01] * 8, "entropy_loss": [3] * 9}, {}, "entropy_collapsed"),
        ("dreamer", {"actor_ent": [0.07] * 9}, {"has_discrete_actions": 1}, "entropy_collapsed"),
        ("mbmpo", {"policy/entropy": [0.01] * 8}, {}, "entropy_collapsed"),
        ("mappo", {"policy_1/entropy": [0] * 9}, {"policy_1/choices": 4}, "entropy_collapsed"),
        ("mappo", {"policy_0/entropy": [-9] * 9}, {"policy_0/action_size": 2}, "entropy_collapsed"),
        (OWN, {"policy/entropy": [0.01] * 8}, {}, "entropy_collapsed"),
        ("ppo", {"explained_variance": [-0.5] * 9}, {}, "critic_not_converged"),
        ("sac", {"critic": range(9)}, {}, "critic_not_converged"),
        ("iql", {"critic": range(0, -9, -1)}, {}, "critic_not_converged"),
        (
            "dreamer",
            {},
            {"critic/value": -286, "critic/real": -600, "stretch/deviation": 50},
            "critic_not_converged",
        ),
    ],
)
def test_a_symptom_counts_only_in_a_run_that_has_failed(algorithm, metrics, measures, check):
    def with_(scores=FLAT, **more):
        return names(algorithm, run(scores, metrics, measures, **more))

    assert not with_() and not with_(rivals=[Rival("other", 8.3)])
    assert with_(rivals=[Rival("other", 16)]) == [check]
    assert with_(baseline=9) == [check]
    assert with_([8, 8, 0.5, 0.5, 0.5]) == [check]
    assert with_(baseline=16, rivals=[Rival("other", 2)], lower_is_better=True) == [check]
    assert not with_(baseline=16, rivals=[Rival("other", 12)], lower_is_better=True)


@pytest.mark.parametrize(
    ("algorithm", "metrics"),
    [
        ("ppo", {"entropy_loss": np.linspace(-0.7, 0, 9)}),  # It falls late, as it should.
        ("ppo", {"std": [0.1] * 9, "entropy_loss": [0.9] * 9}),  # A negative entropy is usual.
        ("ppo", {"explained_variance": [0.0, -0.02] * 5}),  # The rewards are all luck.
        ("dreamer", {"actor_ent": [-0.9] * 9}),
        ("sac", {"critic": [0, 5, 8, 9, 9.5, 9.4, 9.6, 9.5, 9.6]}),
    ],
)
def test_a_failed_run_is_not_blamed_on_numbers_that_are_in_order(algorithm, metrics):
    assert not names(algorithm, run(FLAT, metrics, rivals=[Rival("other", 16)]))


def test_a_rival_s_lead_that_is_within_the_noise_shows_no_failure():
    metrics, rivals = {"entropy_loss": [0] * 9}, [Rival("other", 16)]
    assert not names("ppo", run(FLAT, metrics, {"validation/error": 3}, -9, rivals=rivals))


def test_training_returns_can_show_a_gain_that_a_noisy_validation_hides():
    def with_(returns):
        metrics = {"entropy_loss": [0] * 8, "episode_return": returns}
        return names("ppo", run([-0.1] * 6, metrics, {"validation/error": 0.17}, baseline=-0.4))

    assert not with_([-0.4, -0.1, -0.05, -0.06, -0.04, -0.05, -0.06, -0.05])  # As on Blackjack.
    assert with_([-0.4, -0.38, -0.41, -0.39, -0.42, -0.38, -0.4, -0.41]) == ["entropy_collapsed"]


def test_a_team_that_gains_nothing_has_failed_unless_it_started_from_a_trained_policy():
    metrics = {"policy_0/entropy": [0] * 8, "policy_0/episode_return": [5, 6, 5, 4, 5, 6, 4, 5]}
    team = run((), metrics, {"policy_0/choices": 4}, baseline=None)
    assert names("mappo", team) == ["entropy_collapsed"]
    assert not names("mappo", Run({**team.stored, "start": {}}))


def test_seeds_are_merged_and_one_rising_seed_of_three_is_put_down_to_chance():
    blank = run([0] * 5, {"explained_variance": [-9] * 9}, with_rewards({}, [0], False))
    (finding,) = found("ppo", run(FLAT), blank, blank)
    assert (finding.check, finding.seeds) == ("no_reward", [1, 2])
    assert finding.extent == "2 of 3 seeds; the numbers are seed 1's"
    assert not names("ppo", run(RISING), run(FLAT), run(FLAT))
    assert names("ppo", run(RISING), run(FLAT), run(RISING)) == ["still_rising"]


@pytest.mark.parametrize(
    ("place", "expected"),
    [
        (Place("train_mbmpo"), "-S train_mbmpo.iterations=16"),
        (Place("per_task.a b.train.x"), "-S 'per_task.a b.train.x.iterations=16'"),
        (Place("train_mbmpo", ("budget.steps", 500)), "-S budget.steps=1000"),
        (Place("train.x", swept=["iterations"]), "training it for longer"),
        (Place(), "iterations=16"),
    ],
)
def test_advice_is_spelled_as_the_user_types_it(place, expected):
    (finding,) = found("mbmpo", run(RISING), place=place)
    assert str(finding).endswith(f"from 5 to 8 over the last 38% of training. Try {expected}.")


def test_a_nested_setting_is_a_dict_in_python():
    assert Place().text(*Place().typed("actor_opt.lr", 0.1)) == "actor_opt={'lr': 0.1}"


@pytest.mark.parametrize("name", WITH_CHECKS)
def test_all_advice_names_a_setting_of_its_learner_and_a_legal_value(name):
    algorithm = WITH_CHECKS[name]
    values = algorithm.Config.parse(algorithm.defaults, name).model_dump()
    settings = finite_numbers(values)
    for advice in (each for c in pkgutil.resolve_name(algorithm.checks) for each in c.advice):
        assert isinstance(advice, Longer) or advice.key in {*settings, *values}
        if (typed := advice.at(Place(), settings)) or isinstance(advice, Longer):
            algorithm.Config.parse(merged(values, dict([typed])), name)


def test_every_learner_that_takes_gradient_steps_has_checks():
    without = {name for name, each in trainable().items() if not each.checks and each.seeded}
    assert all(trainable()[name].variant_of in ("mpc", "hourly_rule") for name in without)


@pytest.mark.parametrize("name", [*WITH_CHECKS, OWN])
def test_what_an_earlier_release_stored_gives_no_finding(name):
    assert not names(name, Run({"env_steps": 5, "curves": {}}), Run({}, ranked_score=1.0))


# One stream terminates after two steps, and the other meets its time limit after three.
PLAY = Play(
    rewards=np.array([[1.0, 10], [2, 20], [0, 30]]),
    running=np.array([[1, 1], [1, 1], [0, 1]], bool),
    terminated=np.array([[0, 0], [1, 0], [0, 0]], bool),
)


def test_imagined_steps_count_after_a_termination_but_not_after_a_time_limit():
    measures = Stretches.of(PLAY, 4).compared_with(np.ones((4, 2)), [np.arange(8.0)])
    assert (measures["stretch/imagined"], measures["stretch/real"]) == ((4 + 3) / 2, (3 + 60) / 2)
    assert measures["stretch/deviation"] == np.std([6, 22])


def test_the_critic_stands_in_for_the_rest_of_a_return_only_after_a_time_limit():
    returns = real_returns(PLAY, np.full((3, 2), 100.0), discount=0.5)
    assert returns[:2, 0].tolist() == [2, 2] and returns[:, 1].tolist() == [45, 70, 100]
