"""No consumer of random numbers draws the ones that another has drawn."""

from functools import partial

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete
from pettingzoo import ParallelEnv
from toys import Drift, tiny_dreamer, tiny_mbmpo

from rlyard.agents.dreamer import standalone as dreamer
from rlyard.agents.marl.config import RLlibConfig
from rlyard.agents.marl.cross_play_agents import line_ups
from rlyard.agents.marl.rllib.policy import TeamPolicy
from rlyard.agents.mbmpo.training import MBMPO
from rlyard.agents.own import Job
from rlyard.agents.rules.noise import Perturbed
from rlyard.agents.rules.simple import RandomActions
from rlyard.data.collection import record
from rlyard.tasks.gymnasium.env import GymBatch
from rlyard.tasks.parallel import ParallelTeam
from rlyard.tasks.rollout import play

ROLLS = 60


class HiddenDie(gymnasium.Env):
    """Pays 1 for naming a face of four, which nothing shows. Anyone earns a quarter."""

    observation_space, action_space = Box(0, 1, (1,)), Discrete(4)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.rolls = 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.rolls += 1
        hit = action == self.np_random.integers(4)
        return np.zeros(1, np.float32), float(hit), self.rolls == ROLLS, False, {}


class Guesser:
    """A user's controller, which seeds itself in the obvious way."""

    def reset(self, context):
        self.rng = np.random.default_rng(context.seed)

    def act(self, observations, rewards):
        return self.rng.integers(4, size=1)


class SpaceSampler:
    def reset(self, context):
        self.space = context.action_space

    def act(self, observations, rewards):
        return [self.space.sample()]


@pytest.mark.parametrize(
    "policy", [RandomActions(), Guesser(), SpaceSampler(), Perturbed(Guesser(), noise=1.0)]
)
def test_a_random_policy_cannot_guess_the_environment_s_die_and_repeats_from_a_seed(policy):
    outcomes = [play(GymBatch(HiddenDie), policy, seed) for seed in range(20)]
    assert np.mean([each.returns for each in outcomes]) / ROLLS == pytest.approx(0.25, abs=0.04)
    assert (play(GymBatch(HiddenDie), policy, 0).actions == outcomes[0].actions).all()


def test_recorded_first_actions_do_not_follow_pendulum_s_start_angle():
    env = GymBatch(partial(gymnasium.make, "Pendulum-v1", max_episode_steps=1))
    episodes = [record(env, RandomActions(), seed)[0] for seed in range(200)]
    angles = [np.arctan2(each.observations[0, 1], each.observations[0, 0]) for each in episodes]
    assert abs(np.corrcoef(angles, [each.actions[0, 0] for each in episodes])[0, 1]) < 0.2


def test_noise_does_not_draw_the_random_policy_s_own_actions():
    plain = play(GymBatch(HiddenDie), RandomActions()).actions
    noisy = play(GymBatch(HiddenDie), Perturbed(RandomActions(), noise=1.0)).actions
    assert np.mean(plain == noisy) < 0.5


def test_a_user_s_learner_may_give_its_own_seed_to_the_environment(tmp_path):
    job = Job(3, "cpu", False, print, tmp_path, None, lambda split, copies: GymBatch(HiddenDie))
    env, rng = job.make_env(), np.random.default_rng(job.seed)
    env.reset(job.seed)
    assert sum(env.step(rng.integers(4, size=1)).rewards[0] for _ in range(ROLLS)) < ROLLS / 2


class HiddenPoint(ParallelEnv):
    """Pays minus the distance from a hidden point in (-1, 1): -2/3 a step on average."""

    metadata, possible_agents = {}, ["only"]

    def observation_space(self, agent):
        return Box(0, 1, (1,))

    def action_space(self, agent):
        return Box(-1, 1, (1,))

    def reset(self, seed=None, options=None):
        self.rng, self.steps, self.agents = np.random.default_rng(seed), 0, ["only"]
        return {"only": np.zeros(1)}, {}

    def step(self, actions):
        self.steps += 1
        reward = -abs(actions["only"][0] - self.rng.uniform(-1, 1))
        return {"only": np.zeros(1)}, {"only": reward}, {"only": self.steps == ROLLS}, {}, {}


def test_random_agents_in_cross_play_cannot_guess_the_environment_s_draws(tmp_path, monkeypatch):
    monkeypatch.setattr("team_toys.HiddenPoint", HiddenPoint, raising=False)
    TeamPolicy(ParallelTeam(HiddenPoint()).roles, RLlibConfig()).save(tmp_path / "policy")
    matches = line_ups("team_toys:HiddenPoint", [(0, str(tmp_path / "policy"))], episodes=1)
    returns = [match["returns"][0] for match in matches if match["learned"] == "none"]
    assert np.mean(returns) / ROLLS == pytest.approx(-2 / 3, abs=0.15)


class Watched(Drift):
    def __init__(self):
        super().__init__()
        self.seeds, self.actions = [], []

    def reset(self, *, seed=None, options=None):
        self.seeds.append(seed)
        return super().reset(seed=seed)

    def step(self, action):
        self.actions.append(float(action[0]))
        return super().step(action)


def test_mbmpo_meets_the_same_episodes_whatever_its_model_draws():
    envs = Watched(), Watched()
    for env, width in zip(envs, (4, 8), strict=True):
        ensemble = {"width": width, "max_updates": 2}
        config = tiny_mbmpo(steps=24, meta_steps=1, warm_up=1, ensemble=ensemble)
        MBMPO(env, config, device="cpu").train()
    assert envs[0].seeds == envs[1].seeds and len(set(envs[0].seeds)) == 6
    assert envs[0].actions[:24] == envs[1].actions[:24]


def test_dreamer_explores_alike_whatever_its_sampler_draws(tmp_path):
    envs = Watched(), Watched()
    for env, batch in zip(envs, (2, 4), strict=True):
        config = tiny_dreamer(steps=24, expl_behavior="random", dataset={"batch": batch})
        dreamer.train(GymBatch(lambda env=env: env), config, tmp_path / str(batch), device="cpu")
    assert envs[0].actions == envs[1].actions and len(envs[0].actions) == 24
