"""Splits of several sets, and the made-up districts that learners train on."""

import numpy as np
import pytest
from made_up import BATTERIES, write_district
from whole_buildings import heat_task

from rlyard.agents.loading import make_policy
from rlyard.system.errors import UserError
from rlyard.tasks.district import KIND
from rlyard.tasks.district.config import DistrictConfig
from rlyard.tasks.district.env import DistrictEnv
from rlyard.tasks.district.oracle import solve
from rlyard.tasks.features.streams import FeatureStream
from rlyard.tasks.loading import load_task, scorer_for
from rlyard.tasks.rollout import Replay, mean_score, play, transitions


@pytest.fixture
def sets(tmp_path):
    batteries = (BATTERIES, BATTERIES[::-1])
    return [str(write_district(tmp_path / str(n), own, seed=n)) for n, own in enumerate(batteries)]


def test_a_split_s_score_is_the_mean_of_its_sets(sets, tmp_path, monkeypatch):
    # The same two sets serve as every split, so that all have the same scores.
    monkeypatch.setattr("rlyard.tasks.district.preparing.check_splits", lambda *_: None)
    KIND.prepare("district", DistrictConfig(train=sets, validation=sets, test=sets), tmp_path / "p")
    task, rule = load_task(tmp_path / "p"), make_policy("greedy_rule")
    alone = [mean_score(DistrictEnv(each), rule) for each in sets]
    assert abs(alone[0] - alone[1]) > 1e-3
    results = play(task.make_env("validation", copies=2), rule).results
    assert [each["score"] for each in results] == pytest.approx([np.mean(alone)] * 2)
    for split in ("train", "test"):
        played = scorer_for(task).play(task.make_scoring_env(split), rule, split)
        assert played.measures["score"] == pytest.approx(np.mean(alone))
    actions, score = solve(task, "test")
    assert mean_score(task.make_scoring_env("test"), Replay(actions)) == pytest.approx(score)
    both = np.concatenate([DistrictEnv(each).scorer.idle_net for each in sets], axis=1)
    np.testing.assert_array_equal(task.make_training_env().scorer.idle_net, both)


def test_unlike_sets_are_refused(sets, tmp_path):
    longer = str(write_district(tmp_path / "longer", days=5))
    config = DistrictConfig(train=sets[0], validation=sets[0], test=[sets[1], longer])
    with pytest.raises(UserError, match=r"district\.test must have .* same number of rows"):
        KIND.prepare("district", config, tmp_path / "prepared")


def test_made_up_districts_follow_the_seed_and_use_the_training_set_alone(tmp_path):
    task, rule = heat_task(tmp_path), make_policy("thermostat")
    for split in ("validation", "test"):
        (tmp_path / split / "schema.json").unlink()
    env = task.make_training_env()
    returns = [play(env, rule, seed).returns for seed in (1, 2, 1)]
    np.testing.assert_array_equal(returns[0], returns[2])
    assert not np.allclose(returns[0], returns[1])
    months, hours_out = set(), 0
    for seed in range(20):
        play(env, rule, seed)
        months |= {*env.district.series("month").flat}
        hours_out += env.comfort().outage.mean() / 20
    assert months == {6, 7, 8} and 0.01 < hours_out < 0.12


def test_the_features_of_comfort_come_from_the_past(tmp_path):
    task = heat_task(tmp_path)
    env, features = task.make_env("test"), task.features
    stream, names = FeatureStream.of(features, env.context), env.context.observation_names
    rows = [stream.add_to(t.observations) for t in transitions(env, make_policy("thermostat"))]
    seen = dict(zip(names + features.names, np.transpose(rows, (2, 0, 1)), strict=True))
    temperature, set_point = seen[features.temperature], seen[features.set_point]
    np.testing.assert_allclose(seen["temperature_gap"], temperature - set_point, atol=1e-5)
    change = np.diff(temperature, axis=0, prepend=temperature[:1])
    np.testing.assert_allclose(seen["temperature_change"], change, atol=1e-5)
    assert not seen["usual_set_point_change"][:23].any()
    usual = (set_point[7] + set_point[31]) / 2
    np.testing.assert_allclose(seen["usual_set_point_change"][54], usual - set_point[54], atol=1e-5)
