"""The task: its score, its splits, and what a defender sees and may do."""

import threading

import numpy as np
import onnxruntime
import pytest

import rlyard
from rlyard.agents.loading import make_policy
from rlyard.agents.rules.simple import RandomActions
from rlyard.api.episodes import Episode
from rlyard.export.onnx_graph import export_policy
from rlyard.tasks.cage2.action_set import FEWER_MOVES
from rlyard.tasks.cage2.config import Cage2Config
from rlyard.tasks.cage2.env import Duel, ScoringEnv, TrainingEnv
from rlyard.tasks.cage2.scenario import CASE_NAMES, CASES, RED_MOVES
from rlyard.tasks.cage2.scoring import Cage2Scorer
from rlyard.tasks.cage2.state import OUTSIDER
from rlyard.tasks.cage2.task import Cage2Task
from rlyard.tasks.rollout import mean_score, play, transitions

USUAL, PLAIN = Cage2Config(), Cage2Config(memory=False, all_actions=True)


def returns_of(name, config=USUAL, split="test", rounds=20, seed=0, copies=1):
    env = ScoringEnv(config, split, rounds, copies)
    play(env, make_policy(name), seed)
    return env.returns_by_case()


@pytest.mark.parametrize(
    ("name", "known", "margin"),
    [("sleep", -3118, 15), ("random", -2042, 60), ("restore_rule", -197, 4)],
)
def test_the_baselines_get_their_known_scores_in_the_challenge_s_own_spaces(name, known, margin):
    score = mean_score(ScoringEnv(PLAIN, "test", 1000), make_policy(name))
    assert score == pytest.approx(known, abs=margin)


def test_a_round_has_each_case_once_in_a_drawn_order_and_its_score_is_their_sum():
    env = ScoringEnv(USUAL, "test", 30)
    lengths = sum(each.running for each in transitions(env, make_policy("sleep")))
    assert lengths.tolist() == [CASES[case][1] for case in env.cases]
    rounds = env.cases.reshape(30, -1)
    assert (np.sort(rounds) == np.arange(9)).all() and len(set(rounds[:, 0])) > 5
    for result in env.results():
        assert result["score"] == pytest.approx(sum(result[name] for name in CASE_NAMES))
        assert result["b_line_100"] < result["b_line_50"] < result["sleep_100"] == 0


def test_an_episode_depends_on_its_split_and_number_and_not_on_its_batch():
    whole = returns_of("restore_rule")
    assert (returns_of("restore_rule", rounds=5, seed=15) == whole[15:]).all()
    assert (returns_of("restore_rule", copies=2) == np.tile(whole, (2, 1))).all()
    assert (returns_of("restore_rule", split="validation") != whole).mean() > 0.5


def test_a_policy_is_told_no_reward_and_nothing_of_its_opponent_or_length():
    class Spy(RandomActions):
        def reset(self, context):
            super().reset(context)
            self.seen, self.rewards = [], []

        def act(self, observations, rewards):
            self.seen.append(observations)
            self.rewards.append(rewards)
            return np.zeros(len(observations))

    outcome = play(env := ScoringEnv(USUAL, "test", 3), spy := Spy())
    assert outcome.returns.min() < -1000 and not np.any(spy.rewards)
    assert all((each == each[0]).all() for each in spy.seen[:2])
    quiet = np.array(spy.seen)[:30, [CASES[case][0] == "sleep" for case in env.cases]]
    assert (quiet == quiet[:, :1]).all()


def test_the_memory_and_the_mask_follow_the_defender_s_own_moves_and_sightings():
    env = Duel(USUAL, "test", 1, OUTSIDER, 100)
    env.reset()
    decoy, other = ("DecoyFemitter", "User2"), ("DecoySSHD", "User2")

    def step(blue, red=("sleep", "")):
        moves = np.array([FEWER_MOVES.index(blue)]), np.array([RED_MOVES.index(red)])
        seen = zip(env.context.observation_names, env.step(*moves).observations[0], strict=True)
        return {name.removeprefix("User2."): round(float(x), 2) for name, x in seen if x}

    def forbidden():
        return [FEWER_MOVES[action] for action in np.flatnonzero(~env.context.action_mask()[0])]

    assert step(decoy, ("sweep", "User")) == {"DecoyFemitter.placed": 1, "clock": 0.1}
    seen = step(("Sleep", ""), ("scan", "User2"))
    assert seen["activity"] == seen["recent_scan"] == seen["unchecked"] == 1
    seen = step(other)
    assert seen["recent_scan"] == 0.6 and seen["DecoyFemitter.shown"] == 1
    assert "DecoySSHD.shown" not in seen and forbidden() == [decoy, other]
    remembered = {"ever_active", "recent_scan", "ever_restored", "DecoyFemitter.shown", "clock"}
    assert step(("Restore", "User2")).keys() == remembered and not forbidden()


@pytest.mark.parametrize("seed", range(3))
def test_restarted_streams_play_as_new_ones_and_stay_within_their_spaces(seed):
    env, rule, streams = TrainingEnv(USUAL, 40), make_policy("restore_rule"), 40
    play(env, make_policy("random"), seed)
    observations, returns = env.restart_ended(seed + 1000), np.zeros(streams)
    rule.reset(env.context)
    for _ in range(100):
        observations, rewards, *_ = env.step(rule.act(observations, None))
        returns += rewards
        for each in (observations, env.true_state()):
            assert each.min() >= 0 and each.max() <= 1
    assert (returns == play(TrainingEnv(USUAL, streams), rule, seed + 1000).returns).all()
    assert set(env.engine.games["length"]) == {30, 50, 100} and returns.min() < -20
    assert not env.restart(3, 7).any() and env.engine.games["step"].tolist().count(0) == 1


@pytest.mark.parametrize("actions", [[42], [-1], [0, 0]])
def test_a_move_that_does_not_exist_is_refused(actions):
    (env := TrainingEnv(USUAL, 1)).reset()
    with pytest.raises(ValueError, match="each from 0 to 41"):
        env.step(np.array(actions))


def test_the_referee_replays_a_sample_of_the_test_episodes():
    task = Cage2Task(Cage2Config.parse({"episodes": {"test": 2}}, "test"))
    played = Cage2Scorer(task).play(task.make_env("test"), make_policy("restore_rule"), "test")
    assert played.referee(threading.Event()) == 18
    restores = {
        red: sum(n for kind, _, n in moves if kind == "Restore")
        for red, moves in played.details["moves"].items()
    }
    assert restores["sleep"] == 0 < restores["b_line"]


def test_the_api_s_return_of_a_round_is_its_score():
    env = rlyard.make_env("cage2", episodes={"test": 20})
    assert rlyard.evaluate("restore_rule", env) == pytest.approx(returns_of("restore_rule").sum(1))


def test_predict_withholds_the_rewards_as_evaluate_does():
    class Spy(RandomActions):
        def act(self, observations, rewards):
            self.fed = rewards
            return super().act(observations, rewards)

    (env := ScoringEnv(USUAL, "test", 1)).reset()
    episode = Episode(spy := Spy(), env.context, seed=0)
    for _ in range(2):
        episode.predict(env.view.observations(), np.full(9, -1.0), None)
    assert not spy.fed.any()


def test_an_exported_defender_obeys_the_mask(tmp_path):
    sizes = {"steps": 64, "environments": 2, "batch_size": 32, "validations": 1}
    task = rlyard.make_env("cage2", episodes={"validation": 1})
    rlyard.train("ppo", task, progress=False, **sizes).save(tmp_path / "policy")
    export_policy(tmp_path / "policy", tmp_path / "policy.onnx")
    inputs = {"observations": np.zeros((42, 152), np.float32), "masks": np.eye(42, dtype=bool)}
    (actions,) = onnxruntime.InferenceSession(tmp_path / "policy.onnx").run(None, inputs)
    assert actions.tolist() == list(range(42))
