import multiprocessing
import os
import runpy
import signal

import numpy as np
import pytest
from safetensors.numpy import load_file
from toys import Match, match_data, tiny_dreamer

from rlyard.agents.dreamer.standalone import CHECKPOINT, train
from rlyard.agents.dreamer.training import Judge
from rlyard.system.errors import UserError
from rlyard.tasks.gymnasium.env import GymBatch
from rlyard.tasks.rollout import mean_score

SETTINGS = {
    "steps": 120,
    "prefill": 40,
    "pretrain": 6,
    "train_every": 4,
    "eval_every": 50,
    "log_every": 14,
    "expl_behavior": "Plan2Explore",
    "expl_until": 80,
    "replay": {"capacity": 50, "piece": 4, "ongoing": True, "online_share": 0.9},
}


def run(folder, make=Match, seed=0, log=lambda clock, metrics: None, **changes):
    judge = Judge(lambda policy: mean_score(GymBatch(Match, 3), policy), lower_is_better=False)
    config, data = tiny_dreamer(**SETTINGS | changes), match_data(episodes=3)
    return train(GymBatch(make, 2), config, folder, data, judge, seed, "cpu", log)


def contents(folder):
    episodes = {file.name: dict(np.load(file)) for file in folder.glob("*/episode-*")}
    return load_file(folder / CHECKPOINT), episodes


def dies_at(step, how):
    taken = iter(range(1, 10**6))

    class Mortal(Match):
        def step(self, action):
            if next(taken) == step:
                how()
            return super().step(action)

    return Mortal


def interrupt():
    raise KeyboardInterrupt


if __name__ == "to_be_killed":
    run(globals()["folder"], dies_at(75, lambda: os.kill(os.getpid(), signal.SIGKILL)))


@pytest.fixture(scope="module")
def uninterrupted(tmp_path_factory):
    folder = tmp_path_factory.mktemp("whole")
    return run(folder), contents(folder)


def test_killed_and_resumed_equals_uninterrupted(tmp_path, uninterrupted):
    # Not a fork, in which autograd fails if an earlier test has started its threads.
    arguments = __file__, {"folder": tmp_path}, "to_be_killed"
    child = multiprocessing.get_context("spawn").Process(target=runpy.run_path, args=arguments)
    child.start()
    child.join()
    assert child.exitcode == -signal.SIGKILL
    clocks = []
    resumed = run(tmp_path, log=lambda clock, metrics: clocks.append(clock))
    assert clocks[0].frames > 60
    assert (resumed.env_steps, resumed.score) == (18 + 120, uninterrupted[0].score)
    np.testing.assert_equal(contents(tmp_path), uninterrupted[1])


@pytest.mark.parametrize("step", [5, 19, 23, 110])
def test_an_interruption_anywhere_changes_nothing(tmp_path, uninterrupted, step):
    with pytest.raises(KeyboardInterrupt):
        run(tmp_path, dies_at(step, interrupt))
    run(tmp_path)
    np.testing.assert_equal(contents(tmp_path), uninterrupted[1])


def test_the_seed_is_used_and_the_best_policy_is_kept(tmp_path, uninterrupted):
    logs = []
    trained = run(tmp_path, seed=1, log=lambda clock, metrics: logs.append(metrics))
    scores = [each["validation/score"] for each in logs if "validation/score" in each]
    assert len(set(scores)) == 3 and trained.score != uninterrupted[0].score
    assert mean_score(GymBatch(Match, 3), trained.policy) == trained.score == max(scores)
    explored = ["expl_actor_loss" in each for each in logs if "actor_loss" in each]
    assert explored[0] and not explored[-1]


def test_an_environment_that_does_not_repeat_itself_starts_a_new_episode(tmp_path, caplog):
    class Drifting(Match):
        def _show(self):
            return super()._show() / 2

    run(tmp_path, steps=64)
    assert run(tmp_path, Drifting).env_steps == 18 + 120
    assert "a new episode starts" in caplog.text


def test_divergence_fails_and_leaves_the_last_good_checkpoint(tmp_path):
    class Exploding(Match):
        def step(self, action):
            observation, _, *rest = super().step(action)
            return observation, 1e30, *rest

    run(tmp_path, steps=60)
    with pytest.raises(FloatingPointError, match="diverged"):
        run(tmp_path, Exploding)
    assert run(tmp_path).env_steps == 18 + 120
    with pytest.raises(UserError, match="model with other settings"):
        run(tmp_path, rssm={"deter": 9})


@pytest.mark.parametrize(("before", "after", "updates"), [(20, 2, 30), (2, 20, 3)])
def test_a_new_training_rate_counts_from_the_resume_on(tmp_path, before, after, updates):
    clocks = []
    for steps, rate in [(62, before), (122, after)]:  # Random play ends at step 22.
        logged = []
        run(
            tmp_path,
            log=lambda clock, _, into=logged: into.append(clock),
            steps=steps,
            train_every=rate,
        )
        clocks.append(logged[-1])
    assert clocks[1].updates - clocks[0].updates == updates


def test_a_replay_whose_checkpoint_is_gone_is_kept_and_used(tmp_path):
    train(GymBatch(Match), tiny_dreamer(steps=60), tmp_path)
    before = contents(tmp_path)[1]
    (tmp_path / CHECKPOINT).unlink()
    with pytest.raises(UserError, match="other observations or actions"):
        train(GymBatch(lambda: Match(discrete=True)), tiny_dreamer(), tmp_path)
    trained = train(GymBatch(Match), tiny_dreamer(steps=72, rssm={"deter": 9}), tmp_path)
    after = contents(tmp_path)[1]
    np.testing.assert_equal({name: after[name] for name in before}, before)
    assert trained.env_steps == 72 and len(after) == len(before) + 2
