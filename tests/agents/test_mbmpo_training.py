"""MB-MPO as a library: learning, what it refuses, and resuming."""

import re
from functools import partial

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete
from safetensors.numpy import load_file
from toys import Drift, match_data, tiny_mbmpo

import rlyard
from rlyard.agents.mbmpo.meta import adapt
from rlyard.agents.mbmpo.training import MBMPO
from rlyard.agents.rules.simple import RandomActions
from rlyard.data.collection import record
from rlyard.data.episodes import Dataset
from rlyard.learning.validation import Judge
from rlyard.system.errors import UnsupportedSpaceError, UserError
from rlyard.tasks.formulas import Formulas
from rlyard.tasks.gymnasium.env import GymBatch
from rlyard.tasks.rollout import mean_score


class Ledge(Drift):
    """Pays 1 a step, and slopes outwards: the episode ends when the point falls off at ±1.5."""

    def step(self, action):
        self.place *= 1.2
        observation, _, _, over, _ = super().step(action)
        return observation, 1.0, bool(abs(self.place) > 1.5), over, {}


def with_actions(space):
    env = Drift()
    env.action_space = space
    return env


def random_data(make, episodes=20):
    env = GymBatch(make, episodes)
    spaces = env.context.observation_space, env.context.action_space
    return Dataset(record(env, RandomActions()), *spaces)


@pytest.mark.parametrize(
    ("make", "changes", "enough"),
    [
        (Drift, {}, -2),
        (partial(Drift, discrete=True), {}, -2),
        (partial(Drift, formulas=True), {"first_order": True}, -2),
        (Ledge, {"iterations": 3}, 7.7),
    ],
    ids=["continuous", "discrete", "first order, with the task's reward", "termination"],
)
def test_it_learns_what_random_actions_cannot_reach(tmp_path, make, changes, enough):
    logged = []
    learner = MBMPO(make(), tiny_mbmpo(**changes))
    learner.train(lambda steps, metrics: logged.append((steps, metrics))).save(tmp_path / "policy")
    test = GymBatch(make, 30, first_seed=2**31)
    assert mean_score(test, rlyard.load_policy(tmp_path / "policy")) > enough
    assert mean_score(test, RandomActions()) < enough - 2
    steps, metrics = logged[1]
    assert steps == 300 and np.isfinite(list(metrics.values())).all()
    assert {"real/return", "model/disagreement", "imagined/return_after"} < set(metrics)
    assert len({metrics[f"model/error_{k}"] for k in range(3)}) == 3
    assert ("model/reward_error" in metrics) != hasattr(make(), "reward")
    assert ("model/termination_error" in metrics) == (make is Ledge)


def test_each_member_s_adapted_policy_takes_a_turn_in_the_real_environment(monkeypatch):
    learner = MBMPO(Drift(), tiny_mbmpo(steps=30, meta_steps=1), random_data(Drift), device="cpu")
    learner.iterate()
    assert learner.env_steps == 160 + 30

    def adapt_to_constants(actor, before, second_order=False):
        if second_order:  # The meta-update needs the real gradient.
            return adapt(actor, before, second_order)
        weights = [torch.zeros_like(each) for each in actor.weights(3)]
        weights[-2] += torch.tensor([-0.5, 0.0, 0.5]).view(3, 1, 1)
        return [*weights[:-1], weights[-1] - 12]

    monkeypatch.setattr("rlyard.agents.mbmpo.meta.adapt", adapt_to_constants)
    monkeypatch.setattr(learner, "meta_step", lambda draw: {})
    learner.iterate()
    taken = learner.data.actions[190:].ravel().tolist()
    assert taken == pytest.approx([-0.5] * 10 + [0] * 10 + [0.5] * 10, abs=1e-3)


@pytest.mark.parametrize(
    "space", [Box(-1, 1, (2, 3)), MultiDiscrete([2, 2]), MultiBinary(2), Dict(a=Discrete(2))]
)
def test_other_action_spaces_are_refused_by_name(space):
    with pytest.raises(UnsupportedSpaceError, match=re.escape(str(space))) as refusal:
        MBMPO(with_actions(space))
    cure = re.search("Flatten .* multi-agent stage", str(refusal.value))
    assert bool(cure) == isinstance(space, Box)


def test_imagined_actions_stay_within_a_box_that_lacks_a_bound():
    seen = []
    env = with_reward(lambda obs, action, _: seen.append(action) or -abs(obs))
    env.action_space = Box(0.0, np.inf, (1,), np.float32)
    MBMPO(env, tiny_mbmpo(iterations=1, meta_steps=1, warm_up=1)).train()
    assert seen[-1].min() == 0 and seen[-1].max() > 1


def with_reward(formula):
    env = Drift()
    env.reward = formula
    return env


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((Drift(), tiny_mbmpo(steps=0)), "needs data to start from"),
        ((Drift(), tiny_mbmpo(), match_data(discrete=True, episodes=2)), "other observations or"),
        ((Drift(), tiny_mbmpo(predicted=["place"])), "no observation place"),
        ((with_actions(Box(0, 3, (1,), np.int64)),), "a Box of floats"),
        (("Pendulum-v9",), "not a Gymnasium environment"),
        ((with_reward(lambda o, a, n: -abs(n[0])), None, random_data(Drift)), "must take batches"),
        ((with_reward(lambda o, a, n: float(n)), None, random_data(Drift)), "raised TypeError"),
    ],
)
def test_a_mistake_is_named_before_any_training(arguments, message):
    with pytest.raises(UserError, match=message):
        MBMPO(*arguments)


def test_a_formula_gets_the_task_s_own_units_and_a_wrong_one_is_pointed_out(caplog):
    data = random_data(Drift)
    MBMPO(with_reward(lambda obs, action, _: -abs(obs + 0.15 * (action - 3))), data=data)
    assert not caplog.text
    MBMPO(with_reward(lambda obs, action, _: 1 + abs(obs)), data=data)
    assert "reward() differs from what step() gave in 160 of 160 steps" in caplog.text


def test_no_formula_is_taken_from_inside_a_wrapper_that_may_change_its_meaning():
    env = Drift(formulas=True)
    assert Formulas.of(gymnasium.wrappers.TimeLimit(env, 5)) == Formulas(env.reward)
    assert Formulas.of(gymnasium.wrappers.ClipReward(env, -1, 0)) == Formulas()


RESUMED = {"iterations": 3, "steps": 35, "meta_steps": 2, "ensemble": {"max_updates": 10}}


def test_a_run_that_is_stopped_mid_episode_ends_as_an_unbroken_one(tmp_path):
    def run(name, log=lambda steps, metrics: None, seed=0, data=None):
        judge = Judge(partial(mean_score, GymBatch(Ledge, 3)), lower_is_better=False)
        learner = MBMPO(GymBatch(Ledge, 2), tiny_mbmpo(**RESUMED), data, judge, seed, "cpu")
        learner.train(log, tmp_path / name)
        return load_file(tmp_path / name)

    def stop_in_the_last_iteration(steps, metrics):
        if steps >= data.steps + 70:
            raise KeyboardInterrupt

    data = random_data(Ledge, 4)
    unbroken = run("unbroken", data=data)
    with pytest.raises(KeyboardInterrupt):
        run("broken", stop_in_the_last_iteration, data=data)
    assert len(load_file(tmp_path / "broken")["extras/episode_actions"])
    resumed = run("broken", seed=1)  # With no data and another seed: the checkpoint holds all.
    np.testing.assert_equal(resumed, unbroken)
    other = run("other", seed=1, data=data)
    assert not np.array_equal(other["model/actor.layers.0"], unbroken["model/actor.layers.0"])


def test_a_nan_from_the_environment_stops_training_and_the_last_checkpoint_loads(tmp_path):
    class Faulty(Drift):
        taken = 0

        def step(self, action):
            observation, reward, *rest = super().step(action)
            self.taken += 1
            return observation, np.nan if self.taken > 40 else reward, *rest

    with pytest.raises(UserError, match="Faulty gave nan as its reward"):
        MBMPO(Faulty(), tiny_mbmpo(**RESUMED)).train(checkpoint=tmp_path / "checkpoint")
    learner = MBMPO(Drift(), tiny_mbmpo(**RESUMED))
    learner.restore(tmp_path / "checkpoint")
    assert learner.position == 1 and len(learner.data.rewards) == 35
    with pytest.raises(UserError, match="not a checkpoint of MB-MPO on these"):
        MBMPO(with_actions(Box(0, 1, (1,))), learner.config).restore(tmp_path / "checkpoint")
