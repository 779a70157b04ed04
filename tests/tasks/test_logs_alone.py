"""Estimates from a model of the logs, against the environments that the logs came from."""

from dataclasses import replace

import numpy as np
import pytest
from toys import Drift

from rlyard.agents.loading import make_policy
from rlyard.data.collection import record
from rlyard.data.episodes import Dataset
from rlyard.evaluation.noise import lead_of
from rlyard.evaluation.scoring import validation_sample
from rlyard.tasks.gymnasium.env import GymBatch, env_maker
from rlyard.tasks.loading import has_simulator, load_task, scorer_for
from rlyard.tasks.logs import prepare
from rlyard.tasks.logs.config import ModelConfig
from rlyard.tasks.logs.preparing import add_model
from rlyard.tasks.logs.steps import steps_of
from rlyard.tasks.rollout import mean_score, play


class Acting:
    def __init__(self, act):
        self._act = act

    def reset(self, context):
        self.rng = np.random.default_rng(context.seed)

    def act(self, observations, rewards):
        return self._act(observations, self.rng)


def homing(gain):
    return Acting(lambda seen, rng: 3 - gain * seen)


def logs_of(make, policy, episodes):
    context = (env := GymBatch(make, episodes)).context
    return Dataset(record(env, policy), context.observation_space, context.action_space)


def modelled(logs, folder, **config):
    prepare("plant", folder)
    add_model(logs, ModelConfig(**{"width": 32, "layers": 2, "updates": 400} | config), folder)
    return load_task(folder) if has_simulator(folder) else None


def estimate(task, policy):
    return scorer_for(task).play(task.make_scoring_env("test"), policy, "test").measures


@pytest.fixture(scope="module")
def drift(tmp_path_factory):
    logs = logs_of(Drift, make_policy("random"), 150)
    return modelled(logs, tmp_path_factory.mktemp("logs") / "task", updates=1200)


def test_estimates_are_near_the_true_returns_of_policies_that_are_not_in_the_logs(drift):
    for gain in (0, 0.5, 1, 2):
        found, truth = estimate(drift, homing(gain)), mean_score(GymBatch(Drift, 200), homing(gain))
        assert found["score"] == pytest.approx(truth, abs=0.5)
        assert found["estimate_low"] < found["score"] < found["estimate_high"]
    assert not scorer_for(drift).describe()["warning"]


def test_no_split_is_scored_by_a_member_that_learners_train_in(drift):
    spoiled = {n: a.copy() for n, a in drift.arrays.items()}
    spoiled["dynamics.0"][: drift.make_training_env().model.members] = 0
    other = replace(drift, arrays=spoiled)
    for split in ("train", "validation", "test"):
        scores = (mean_score(each.make_scoring_env(split), homing(1)) for each in (drift, other))
        assert len(set(scores)) == 1
    assert len({mean_score(each.make_training_env(), homing(1)) for each in (drift, other)}) == 2


def test_every_member_can_be_trained_in_where_no_episode_ends_early(drift):
    env = drift.make_training_env()
    returns = {play(env, homing(1), seed=seed).returns.item() for seed in range(12)}
    assert len(returns) == 12


def test_copies_play_the_same_episodes(drift):
    returns = play(drift.make_env("validation", 3), homing(1)).returns.reshape(3, -1)
    alone = play(drift.make_env("validation"), homing(1)).returns
    np.testing.assert_allclose(returns, [alone] * 3, atol=1e-4)


def test_a_policy_that_leaves_the_data_is_known_by_the_members_disagreement(tmp_path):
    timid = Acting(lambda seen, rng: 3 + rng.normal(0, 0.1, seen.shape))
    task = modelled(logs_of(Drift, timid, 100), tmp_path / "task", updates=200)
    assert (
        estimate(task, timid)["outside_data"]
        < 0.1
        < 0.3
        < estimate(task, homing(6))["outside_data"]
    )


def test_a_model_that_can_t_predict_gets_a_warning(tmp_path, caplog):
    logs, rng = logs_of(Drift, make_policy("random"), 50), np.random.default_rng(0)
    noise = [replace(each, rewards=rng.normal(size=len(each))) for each in logs.episodes]
    task = modelled(replace(logs, episodes=noise), tmp_path / "task", updates=50)
    assert (
        "badly: its error in the rewards" in scorer_for(task).describe()["warning"] in caplog.text
    )


def test_episodes_end_where_the_logs_did(tmp_path):
    def balancing(share):
        def act(seen, rng):
            wanted = seen[:, 2] + 0.3 * seen[:, 3] > 0
            return np.where(rng.random(len(seen)) < share, wanted, rng.integers(2, size=len(seen)))

        return Acting(act)

    make = env_maker("CartPole-v1")
    task = modelled(logs_of(make, balancing(0.3), 100), tmp_path / "task", updates=900)
    for policy in (make_policy("no_control"), balancing(0), balancing(0.3)):
        truth = mean_score(GymBatch(make, 100), policy)
        assert estimate(task, policy)["score"] == pytest.approx(truth, rel=0.35)


def test_a_time_limit_marked_as_done_and_a_missing_last_observation_are_not_learned():
    logs = logs_of(Drift, make_policy("random"), 20)
    cut = [
        replace(e, observations=e.observations[[*range(8), 7]], terminated=True)
        for e in logs.episodes
    ]
    steps = steps_of(cut, logs.action_space, np.random.default_rng(0))
    assert not steps.terminals.any() and np.flatnonzero(~steps.has_next).tolist() == [
        *range(7, 160, 8)
    ]
    assert steps.held_out.reshape(20, 8).all(axis=1).sum() == 2 == steps.held_out.sum() / 8


def test_too_few_steps_leave_the_task_unscored(tmp_path, caplog):
    assert modelled(logs_of(Drift, make_policy("random"), 5), tmp_path / "task") is None
    assert "it needs 200 steps, and the logs have 40" in caplog.text


def test_the_validation_score_comes_in_parts_for_each_member_and_episode(drift):
    good, bad = (validation_sample(drift, homing(gain)) for gain in (1, 0))
    env = drift.make_scoring_env("validation")
    found = scorer_for(drift).play(env, homing(1), "validation").measures
    members = good.parts.mean(axis=1)
    assert good.parts.shape == (env.model.members, drift.facts["episodes"])
    assert [good.score, members.min(), members.max()] == pytest.approx(
        [found["score"], found["estimate_low"], found["estimate_high"]]
    )
    better, worse = sorted((good, bad), key=lambda each: -each.score)
    assert lead_of(better, worse, lower_is_better=False).is_clear
    assert not lead_of(good, good, lower_is_better=False).is_clear
