"""Rewards that come late or through `last()`, and the other habits of users' team environments."""

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete, MultiDiscrete, Tuple
from pettingzoo import ParallelEnv
from pettingzoo.utils import turn_based_aec_to_parallel
from team_toys import Auction

from rlyard.agents.marl.config import TeamConfig
from rlyard.agents.marl.sampling import Sampler
from rlyard.system.errors import UserError
from rlyard.tasks import multi_agent
from rlyard.tasks.parallel import ParallelTeam
from rlyard.tasks.teams import episode_returns, random_actions

CLOCK = Box(0, 9, (1,), np.float32)


def returns_of(env, seed=0):
    team = ParallelTeam(env)
    acts = [random_actions(role, np.random.default_rng(0)) for role in team.roles]
    return episode_returns(team, acts, seed)


class Harvest(ParallelEnv):
    """The sower leaves after two steps. Both agents are paid 16 at the fifth."""

    possible_agents, actions = ("sower", "reaper"), Discrete(2)

    def observation_space(self, agent):
        return CLOCK

    def action_space(self, agent):
        return self.actions

    def pay(self, actions):
        return dict.fromkeys(self.possible_agents, 16.0 * (self.time == 5))

    def reset(self, seed=None, options=None):
        self.agents, self.time = list(self.possible_agents), 0
        return dict.fromkeys(self.agents, np.array([0])), {}

    def step(self, actions):
        self.time += 1
        done = {"sower": self.time >= 2, "reaper": self.time == 5}
        self.agents = [agent for agent in self.agents if not done[agent]]
        return dict.fromkeys(actions, (self.time / 2,)), self.pay(actions), done, {}, {}


def harvest_with(**members):
    return type("Variant", (Harvest,), members)


def test_a_reward_after_an_agent_has_left_is_in_its_score():
    assert returns_of(Harvest()) == {"sower": 16, "reaper": 16}


class Blank:
    """Networks that act at random, and value every state at 0."""

    def features(self, observations):
        return observations

    def distribution(self, features, masks):
        return np.zeros(masks.shape)

    def values(self, states):
        return np.zeros(states.shape[:-1])


@pytest.mark.parametrize("steps", [2, 3, 5, 15])
def test_a_late_reward_is_learned_from_even_if_it_comes_in_a_later_sample(steps):
    config = TeamConfig(algorithm="ippo", steps=steps, discount=0.5, gae_lambda=0.5)
    sampler = Sampler([ParallelTeam(Harvest(), share=False)], [0], config, [0])
    samples = [sampler.sample([Blank(), Blank()]).rows[0] for _ in range(30 // steps)]
    times, returns = (
        np.concatenate([getattr(s, n) for s in samples]) for n in ("features", "returns")
    )
    last = returns[times[:, 0] == 0.5]
    # The payment comes three steps after the sower's last action. The first one may be unforeseen.
    assert len(returns) == 12 and last[1:].tolist() == [16 * 0.5**3] * 5
    if steps % 5 == 0:
        assert returns.tolist() == [2 * 0.5 * 0.5, 2] * 6


@pytest.mark.parametrize("style", ["by the rules", "tally alone", "rewards alone", "never cleared"])
def test_a_game_of_turns_pays_the_same_however_it_keeps_its_books(style):
    in_rounds = Auction(style)
    in_rounds.metadata = {"is_parallelizable": True}
    for env in (Auction(style), in_rounds, turn_based_aec_to_parallel(Auction(style))):
        assert returns_of(env) == {"a": 3, "b": -2}


@pytest.mark.parametrize("counts", [[3, 2], [9, 9, 9]])
def test_agents_take_compound_actions_within_their_masks(counts):
    def pay(self, actions):
        assert all(action in self.actions for action in actions.values())
        return {agent: float(action.sum()) for agent, action in actions.items()}

    only_ones = np.concatenate([np.arange(n) == 1 for n in counts])
    members = {"actions": MultiDiscrete(counts), "action_masks": lambda self, agent: only_ones}
    returns = returns_of(harvest_with(pay=pay, **members)())
    assert returns == {"sower": 2 * len(counts), "reaper": 5 * len(counts)}


def test_a_gymnasium_environment_with_a_reward_for_each_agent_is_a_team():
    class Foragers(gymnasium.Env):
        observation_space, action_space = Tuple([CLOCK] * 2), Tuple([Discrete(2, start=4)] * 2)

        def action_masks(self):
            return [[1, 0], [0, 1]]

        def reset(self, *, seed=None, options=None):
            return ([0], [0]), {}

        def step(self, actions):
            return ([1], [1]), list(actions), True, False, {}

    assert returns_of(Foragers()) == {"agent_0": 4, "agent_1": 5}


def test_a_team_s_draws_from_the_global_generators_follow_the_seed():
    lucky = harvest_with(pay=lambda self, actions: dict.fromkeys(actions, np.random.random()))
    assert returns_of(lucky(), 1) == returns_of(lucky(), 1) != returns_of(lucky(), 2)


def pay_loosely(self, actions):
    return dict.fromkeys(actions, np.random.default_rng().random())


@pytest.mark.parametrize(
    ("members", "words"),
    [
        ({"pay": pay_loosely}, "different episodes from one seed"),
        ({"pay": lambda *_: [1, 2]}, "five dicts by agent"),
        ({"pay": lambda *_: __import__("a_package_that_nobody_has")}, "not installed"),
        ({"observation_space": lambda *_: Box(0, 9, (1,), int)}, "int64 can't hold 0.5"),
        ({"actions": Box(0, 1, (1,)), "action_masks": lambda _: [1]}, "can't be obeyed"),
    ],
)
def test_a_faulty_team_stops_before_training(members, words, monkeypatch):
    monkeypatch.setattr("team_toys.Faulty", harvest_with(**members), raising=False)
    with pytest.raises(UserError, match=words):
        multi_agent.try_environment("team_toys:Faulty")


def test_a_team_s_caveat_names_a_single_episode_or_results_that_will_not_repeat(monkeypatch):
    monkeypatch.setattr("team_toys.Fixed", Harvest, raising=False)
    monkeypatch.setattr("team_toys.Loose", harvest_with(pay=pay_loosely), raising=False)
    assert multi_agent.try_environment("team_toys:Loose", seedable=False) == ["sower", "reaper"]
    assert "won't repeat" in multi_agent.caveat_of("team_toys:Loose", 2, seedable=False)
    assert "one episode, which training has seen" in multi_agent.caveat_of(
        "team_toys:Fixed", 2, True
    )
