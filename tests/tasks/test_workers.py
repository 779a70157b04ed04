"""Slow environments step in worker processes, and give the results that they give without."""

from functools import partial

import numpy as np
import psutil
import pytest
from slow_envs import Drift

from rlyard.agents.baselines.sb3_env import TaskVecEnv
from rlyard.agents.rules.simple import RandomActions
from rlyard.data.collection import Behaviour, collect
from rlyard.data.storage import load_dataset
from rlyard.learning.scaling import Interface
from rlyard.system.cores import IdleCores
from rlyard.tasks.gymnasium import workers
from rlyard.tasks.gymnasium.config import GymnasiumConfig
from rlyard.tasks.gymnasium.env import GymBatch
from rlyard.tasks.gymnasium.task import GymnasiumTask
from rlyard.tasks.rollout import play


@pytest.fixture(autouse=True)
def a_free_core(monkeypatch):
    monkeypatch.setattr(IdleCores, "count", lambda self: 1)
    monkeypatch.setattr(workers, "SECONDS_BETWEEN_CHECKS", 0.03)


def batch(may_use_workers=True, **options):
    return GymBatch(partial(Drift, **options), 4, may_use_workers=may_use_workers)


def here(env):
    return [each.unwrapped for each in env.streams.copies.envs.values()]


@pytest.mark.parametrize("luck", ["own", "global"])
def test_a_worker_takes_over_in_mid_episode_and_changes_no_result(luck):
    before = set(psutil.Process().children())
    with batch(luck=luck) as shared, batch(False, luck=luck) as alone:
        for seed in (0, 7):
            ours, expected = (play(env, RandomActions(), seed) for env in (shared, alone))
            np.testing.assert_array_equal(ours.actions, expected.actions)
            assert (ours.results, ours.env_steps) == (expected.results, expected.env_steps)
        assert shared.restart(1, 5) == alone.restart(1, 5)
        assert len(shared.streams.workers) == 1 and not alone.streams.workers
        assert here(shared)[1].steps < 15 <= here(shared)[0].steps
    assert set(psutil.Process().children()) <= before


def test_one_that_would_not_repeat_in_a_worker_stays_here(caplog):
    with batch(luck="process") as env:
        play(env, RandomActions())
        assert not env.streams.workers and all(each.steps >= 15 for each in here(env))
    assert "gives other results in a worker" in caplog.text


def test_no_worker_starts_for_a_quick_one_or_on_a_busy_machine(monkeypatch):
    with batch() as quick, batch() as slow:
        with monkeypatch.context() as patch:
            patch.setattr(workers, "SLOW_STEP_SECONDS", 10)
            play(quick, RandomActions())
        monkeypatch.setattr(IdleCores, "count", lambda self: 0)
        play(slow, RandomActions())
        assert not quick.streams.workers and not slow.streams.workers


def test_a_worker_s_error_or_death_reaches_the_caller():
    with batch(fails_at=14) as env:
        with pytest.raises(RuntimeError, match=r"the pump has stalled'\), in a worker"):
            play(env, RandomActions())
        (worker,) = (
            each for each in psutil.Process().children() if "m.serve" in str(each.cmdline())
        )
        worker.kill()
        with pytest.raises(RuntimeError, match="worker ended with exit code -9"):
            env.reset(0)


def quick_task(**options):
    return GymnasiumTask("slow_envs:Drift", GymnasiumConfig(kwargs={"seconds": 0}, **options))


def test_episodes_of_unlike_lengths_are_recorded_side_by_side(tmp_path):
    task = quick_task()
    behaviours = {"random": Behaviour(RandomActions(), 7, task.make_training_batch, 4)}
    summary = collect(task.make_training_env(), behaviours, tmp_path / "data", tmp_path / "work")
    data = load_dataset(tmp_path / "data")
    assert len({each.observations[0, 0] for each in data.episodes}) == 7
    assert len(set(map(len, data.episodes))) > 1 and all(e.terminated for e in data.episodes)
    assert (summary["random"]["steps"], summary["random"]["sequences"]) == (data.steps, 7)


def test_a_stream_of_ppo_s_starts_again_alone():
    env = quick_task(workers=False).make_training_batch(3)  # On a busy machine, one would start.
    vectorised, lengths = TaskVecEnv([env], Interface.in_context(env.context), 0), np.zeros(3)
    vectorised.reset()
    for _ in range(60):
        expected = np.array([each.length for each in here(env)])
        _, _, dones, infos = vectorised.step(np.zeros(3, int))
        lengths += 1
        assert dones.tolist() == (lengths == expected).tolist() == [*map(bool, infos)]
        lengths[dones] = 0
    assert len(vectorised.returns) >= 6
