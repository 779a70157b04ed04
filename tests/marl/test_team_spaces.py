"""Teams with every action space that one agent may have, and Gymnasium teams in each form."""

from types import SimpleNamespace

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, MultiBinary, MultiDiscrete
from pydantic import ValidationError
from team_toys import ACTION_SPACES, Menagerie

from rlyard.agents.marl import MultiAgentPPO
from rlyard.agents.marl.config import RLlibConfig, TaskTeamConfig
from rlyard.agents.marl.params import MarlOwn
from rlyard.agents.marl.rllib.policy import TeamPolicy
from rlyard.api.teams import TeamPlayer
from rlyard.system.errors import UserError
from rlyard.system.plugins import portable_factory
from rlyard.tasks.multi_agent import try_environment
from rlyard.tasks.parallel import ParallelTeam, environment_factory
from rlyard.tasks.teams import episode_returns, random_actions


def untrained_player(env):
    return TeamPlayer(TeamPolicy(ParallelTeam(env).roles, RLlibConfig(width=4)), None, env)


def test_every_kind_of_action_reaches_the_environment_within_its_space():
    team = ParallelTeam(Menagerie())
    acts = [random_actions(role, np.random.default_rng(0)) for role in team.roles]
    played = [episode_returns(team, acts, seed) for seed in range(60)]
    earned = {
        name: {abs(each[f"agent_{n}"]) for each in played} for n, name in enumerate(ACTION_SPACES)
    }
    assert all(len(own) > 1 for own in earned.values())
    assert earned["flags"] == earned["open_counts"] == {0, 0.5, 1}
    env = Menagerie()
    assert untrained_player(env).predict(env.reset(seed=0)[0], None, None) in env.action_space


class InRows(gymnasium.Env):
    """Each of three agents has a row of the arrays, and earns the sum of its own action."""

    observation_space = Box(0, 9, (3, 2))

    def __init__(self, actions, pays=list):
        self.action_space, self.pays = actions, pays

    def reset(self, *, seed=None, options=None):
        return np.arange(6, dtype=np.float32).reshape(3, 2), {}

    def step(self, actions):
        assert isinstance(actions, np.ndarray) and actions in self.action_space
        self.earned = actions.reshape(3, -1).sum(axis=1).tolist()
        return self.reset()[0], self.pays(self.earned), True, False, None


@pytest.mark.parametrize(
    "actions",
    [
        MultiDiscrete([2, 3, 4], start=[0, 10, 20]),
        MultiDiscrete([[2, 3]] * 3),
        MultiBinary(3),
        Box(np.float32([0, 2, 4]), np.float32([1, 3, 5])),
        Box(0, 5, (3, 2), int),
    ],
)
def test_arrays_with_a_row_for_each_agent_are_a_team(actions):
    team = ParallelTeam(env := InRows(actions), share=False)
    assert [each.observations.ravel().tolist() for each in team.reset()] == [[0, 1], [2, 3], [4, 5]]
    acts = [random_actions(role, np.random.default_rng(r)) for r, role in enumerate(team.roles)]
    assert list(episode_returns(team, acts, 0).values()) == pytest.approx(env.earned)
    env.step(untrained_player(env).predict(env.reset()[0], None, None))


@pytest.mark.parametrize(
    "make", [lambda: InRows(MultiBinary(3), pays=sum), lambda: InRows(MultiBinary(2))]
)
def test_one_agent_s_arrays_are_not_taken_for_a_team_s(make):
    with pytest.raises(UserError, match="environment with one agent"):
        try_environment("InRows", make=make)


def test_lbforaging_s_episodes_follow_their_seed_alone():
    class Foraging(InRows):
        """As in lbforaging, a reset avoids the cell where the player stood."""

        def __init__(self):
            super().__init__(MultiBinary(3))
            self.players = [SimpleNamespace(position=None)]

        def reset(self, *, seed=None, options=None):
            self.players[0].position = 2 if self.players[0].position == 1 else 1
            return np.full((3, 2), self.players[0].position, np.float32), {}

    def starts():
        team = ParallelTeam(Foraging())
        return [team.reset(0)[0].observations[0, 0, 0] for _ in range(2)]

    assert starts() == [1, 2]
    Foraging.__module__ = "lbforaging.foraging.environment"
    assert starts() == [1, 1]


def test_a_team_is_named_by_its_gymnasium_id(recwarn):
    name = MarlOwn(environment="team_toys:Menagerie-v0").environment
    assert len(try_environment(name)) == len(ACTION_SPACES) and not recwarn
    assert isinstance(portable_factory(name, environment_factory)().unwrapped, Menagerie)
    with pytest.raises(UserError, match="Nothing-v0 is not a Gymnasium environment"):
        try_environment("team_toys:Nothing-v0")
    with pytest.raises(ValidationError, match="should be a module:factory"):
        MarlOwn(environment="my_games.py")


@pytest.mark.parametrize(("steps", "iterations"), [(1, 1), (600, 9), (601, 10)])
def test_a_budget_counts_the_first_sample_too(steps, iterations):
    config = TaskTeamConfig(environments=2, steps=10)
    assert MultiAgentPPO("mappo").settings_for_steps(config, steps, 3) == {"iterations": iterations}
