"""Gymnasium's normalisers change no score, and no policy depends on their statistics."""

from contextlib import closing

import gymnasium
import numpy as np
import pytest
from env_toys import Boiler, Thermometer, prepared
from gymnasium import wrappers
from gymnasium.wrappers import NormalizeObservation, NormalizeReward

import rlyard
from rlyard.agents.registry import find_algorithm
from rlyard.learning.fit import fit
from rlyard.learning.job import TrainingJob
from rlyard.system.errors import UserError
from rlyard.tasks.gymnasium.env import GymBatch
from rlyard.tasks.rollout import play


def clipped(env, function=lambda values: np.clip(values, -10, 10)):
    return wrappers.TransformObservation(env, function, env.observation_space)


def as_in_cleanrl():
    env = clipped(NormalizeObservation(wrappers.RecordEpisodeStatistics(Boiler())))
    return wrappers.TransformReward(NormalizeReward(env), lambda reward: np.clip(reward, -10, 10))


class ClippedObservations(NormalizeObservation):
    def observation(self, observation):
        return super().observation(observation).clip(-5, 5)


class ClippedRewards(NormalizeReward):
    def step(self, action):
        observation, reward, *rest = super().step(action)
        return observation, min(reward, 5), *rest


def registered():
    specs = (
        NormalizeObservation.wrapper_spec(epsilon=1e-8),
        NormalizeReward.wrapper_spec(gamma=0.9, epsilon=1e-8),
    )
    spec = gymnasium.envs.registration.EnvSpec("Boiler-v0", Boiler, additional_wrappers=specs)
    return gymnasium.make(spec)


STACK = {"FrameStackObservation": {"stack_size": 2}}
CHAINS = {
    "listed": (Boiler, {"wrappers": ["NormalizeObservation", "NormalizeReward"]}),
    "cleanrl": (as_in_cleanrl, {}),
    "repeated": (as_in_cleanrl, {"action_repeat": 2}),
    "stacked above": (as_in_cleanrl, {"wrappers": [STACK, "FlattenObservation"]}),
    "stacked beneath": (Boiler, {"wrappers": [STACK, "NormalizeObservation"]}),
    "twice": (as_in_cleanrl, {"wrappers": ["NormalizeObservation", "NormalizeReward"]}),
    "subclasses": (lambda: ClippedRewards(ClippedObservations(Boiler())), {}),
    "registered": (registered, {}),
}


@pytest.mark.parametrize(("factory", "options"), CHAINS.values(), ids=CHAINS)
def test_controllers_get_raw_observations_and_the_own_rewards(factory, options, tmp_path):
    task, _ = prepared(tmp_path, factory, **options)
    assert play(task.make_env("test"), Thermometer()).returns.tolist() == [100] * 8
    assert task.conditions["raw_observations"]


def test_a_stored_policy_plays_as_well_with_and_without_the_normalisers(tmp_path):
    (task, _), ppo = prepared(tmp_path, as_in_cleanrl), find_algorithm("ppo")
    settings = {"steps": 384, "environments": 4, "rollout_steps": 32, "learning_rate": 0.01}
    config = ppo.Config(**settings, discount=0.0, validations=1)
    with closing(TrainingJob(0, "cpu", task, None, tmp_path, tmp_path)) as job:
        fit(ppo.trainer(config, job), job.judge).save(tmp_path / "policy")
    for factory in (Boiler, as_in_cleanrl):
        assert (
            play(GymBatch(factory, 20), rlyard.load_policy(tmp_path / "policy")).returns.min()
            == 100
        )


def test_a_frozen_normaliser_is_a_fixed_scale_and_stays(tmp_path):
    def frozen(is_training=False):
        env = NormalizeObservation(Boiler())
        env.obs_rms.mean[:], env.obs_rms.var[:], env.update_running_mean = 50, 100, is_training
        return env

    task, _ = prepared(tmp_path, frozen)
    assert np.abs(task.make_env("test").reset(0)) == pytest.approx(1, abs=0.1)
    with pytest.raises(UserError, match="normalise observations differently"):
        prepared(tmp_path, frozen, split_kwargs={"train": {"is_training": True}})


class ClippedSteps(gymnasium.Wrapper):
    def step(self, action):
        observation, *rest = self.env.step(action)
        return observation.clip(-5, 5), *rest


class RunningScale(gymnasium.RewardWrapper):
    largest = 1.0

    def reward(self, reward):
        self.largest += reward
        return reward / self.largest


@pytest.mark.parametrize(
    ("factory", "words"),
    [
        (lambda: clipped(NormalizeObservation(Boiler()), np.tanh), "TransformObservation.*beneath"),
        (lambda: wrappers.TransformReward(NormalizeReward(Boiler()), lambda r: -r), "beneath"),
        (lambda: wrappers.TransformReward(NormalizeReward(Boiler()), lambda r: r - 1), "beneath"),
        (lambda: ClippedSteps(NormalizeObservation(Boiler())), "ClippedSteps.*beneath"),
        (lambda: RunningScale(Boiler()), "RunningScale.* keeps state"),
    ],
)
def test_a_chain_that_depends_on_running_statistics_stops_prepare(factory, words, tmp_path):
    with pytest.raises(UserError, match=words):
        prepared(tmp_path, factory)
