"""Environments as teams, and their steps as rows."""

import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete, Text
from hypothesis import given
from hypothesis import strategies as st
from made_up import edit_json
from team_toys import Crew

from rlyard.agents.marl.config import TeamConfig
from rlyard.agents.marl.progress import Moments
from rlyard.agents.marl.sampling import FORBIDDEN, Sampler, advantages
from rlyard.system.errors import UserError
from rlyard.tasks.district.adapters import DistrictParallelEnv
from rlyard.tasks.district.env import DistrictEnv
from rlyard.tasks.district.team import DistrictTeam
from rlyard.tasks.parallel import ParallelTeam
from rlyard.tasks.teams import Role, episode_returns, is_over, random_actions


class Constant:
    """Networks that act at random, and value every state at 10."""

    def __init__(self, role):
        self.role = role

    def features(self, observations):
        return observations

    def distribution(self, features, masks):
        if self.role.choices:
            return np.where(masks, 0.0, FORBIDDEN)
        return np.zeros((*features.shape[:-1], 2 * len(self.role.action_bounds)))

    def values(self, states):
        return np.full(states.shape[:-1], 10.0)


def sample(team, **settings):
    sampler = Sampler([team], [0], TeamConfig(**settings), [0])
    return sampler.sample([Constant(role) for role in team.roles])


def test_like_agents_share_a_role_unless_each_learns_alone():
    assert [r.agents for r in ParallelTeam(Crew()).roles] == [("early", "late"), ("dial",)]
    assert [r.name for r in ParallelTeam(Crew(), share=False).roles] == Crew.possible_agents


def test_agents_that_share_a_role_are_told_which_they_are():
    pickers, dial = ParallelTeam(Crew()).reset(0)
    assert pickers.observations[0, :, 2:].tolist() == [[1, 0], [0, 1]]
    assert dial.observations.shape == (1, 1, 1)


def test_a_reward_in_an_array_and_a_mask_that_the_space_omits_are_understood():
    class Loose(Crew):
        def observation_space(self, agent):
            return Crew().observation_space(agent) if agent == "dial" else Discrete(2)

        def observe(self):
            seen, infos = super().observe()
            for agent in set(seen) - {"dial"}:
                seen[agent] = {"observation": seen[agent]["sign"]} | infos[agent]
            return seen, {}

        def step(self, actions):
            seen, rewards, *rest = super().step(actions)
            return seen, rewards | {"late": np.array([rewards["late"]])}, *rest

    np.testing.assert_equal(sample(ParallelTeam(Loose())), sample(ParallelTeam(Crew())))


def test_actions_are_scaled_to_finite_bounds_and_clipped_to_any():
    role = Role(observation_size=1, action_bounds=[(2, 6), (0, None), (None, None)])
    vectors = np.array([[0.5, 0.5, 0.5], [-3, -3, -3]])
    assert role.to_action(vectors).tolist() == [[5, 0.5, 0.5], [2, 0, -3]]


def test_advantages_match_a_sum_worked_out_by_hand():
    errors, goes_on = np.array([1.0, 2, 4, 8]), np.array([True, False, True, True])
    assert advantages(errors, goes_on, 0.5, 0.5).tolist() == [1.5, 2, 6, 8]


def test_only_a_true_end_stops_bootstrapping_and_a_leaver_gives_no_more_rows():
    (early, late, _), ended = sample(
        ParallelTeam(Crew(), share=False), algorithm="ippo", steps=16, discount=0.5, gae_lambda=0
    )
    assert (early.returns - early.rewards).tolist() == [5, 5, 5, 0] * 2
    assert (late.returns - late.rewards).tolist() == [5] * 16
    assert ended[0] == early.rewards.reshape(2, 4).sum(1).tolist()
    assert early.states.shape == early.features.shape


def test_a_huge_reward_in_the_second_episode_leaves_the_first_s_targets_alone():
    class Windfall(Crew):
        episodes = 0

        def step(self, actions):
            seen, rewards, *rest = super().step(actions)
            rewards["dial"] += 1e6 * self.episodes
            self.episodes += not self.agents
            return seen, rewards, *rest

    plain, paid = (sample(ParallelTeam(env()), steps=16).rows[1] for env in (Crew, Windfall))
    assert paid.returns[:8].tolist() == plain.returns[:8].tolist() and paid.returns[8] > 1e6


def test_a_centralised_critic_sees_all_who_are_present():
    pickers, dial = sample(ParallelTeam(Crew()), steps=8).rows
    both = pickers.features[:8].reshape(4, 2, 4).mean(axis=1)
    assert dial.states[:, 1:5].tolist() == [*both.tolist(), *pickers.features[8:].tolist()]
    assert pickers.states[8:, -1].tolist() == dial.features[4:, 0].tolist()


def test_a_time_limit_ends_an_episode():
    team = ParallelTeam(Crew(), time_limit=2)
    acts = [lambda seen, masks: seen[..., :2].argmax(-1), lambda seen, masks: seen - 96]
    assert episode_returns(team, acts, 0) == {"early": 2, "late": 2, "dial": 0}


@pytest.mark.parametrize(
    ("method", "replacement", "message"),
    [
        ("action_space", lambda *_: Text(2), "early: An action is a Text"),
        ("observe", lambda _: ({}, {}), "no observation for"),
        ("observation_space", lambda *_: Box(0, 1, (3,)), "doesn't fit its space"),
        ("reset", lambda *_, **__: {}, "return two dicts"),
    ],
)
def test_a_faulty_environment_is_named(method, replacement, message):
    with pytest.raises(UserError, match=message):
        sample(ParallelTeam(type("Faulty", (Crew,), {method: replacement})()))


@pytest.mark.parametrize("part", [0, 1])
def test_a_nan_from_the_environment_is_refused(part):
    class Faulty(Crew):
        def step(self, actions):
            answer = super().step(actions)
            answer[part]["dial"] *= np.nan
            return answer

    with pytest.raises(UserError, match="dial"):
        sample(ParallelTeam(Faulty()))


def test_the_district_s_batches_equal_its_parallel_env(schema):
    edit_json(schema, lambda s: s["buildings"]["Building_2"].update(inactive_observations=["hour"]))
    batched = DistrictTeam(DistrictEnv(schema, copies=2))
    plain = ParallelTeam(DistrictParallelEnv(DistrictEnv(schema)))
    assert [r.agents for r in batched.roles] == [("Building_1", "Building_3"), ("Building_2",)]
    acts = [random_actions(role, np.random.default_rng(0)) for role in batched.roles]
    ours, theirs, steps = batched.reset(), plain.reset(), 0
    while not is_over(ours):
        actions = [act(*seen[:2]).astype(np.float32) for act, seen in zip(acts, ours, strict=True)]
        ours, theirs = batched.step(actions), plain.step([each[1:] for each in actions])
        for one, other in zip(ours, theirs, strict=True):
            unnamed = other._replace(observations=other.observations[..., : one[0].shape[-1]])
            for field, expected in zip(one, unnamed, strict=True):
                np.testing.assert_allclose(field[1:], expected, rtol=1e-6)
        steps += 1
    assert steps == 95 and is_over(theirs)


@pytest.mark.parametrize("rules", ["challenge-2022", "citylearn-3"])
def test_a_later_start_equals_idle_steps(tmp_path, rules):
    from made_up import BATTERIES, write_district

    schema = write_district(tmp_path / "district", BATTERIES[:1] * 2)
    idle, late = DistrictEnv(schema, rules), DistrictEnv(schema, rules)
    idle.reset()
    for _ in range(30):
        seen = idle.step(np.zeros((2, 1))).observations
    np.testing.assert_allclose(late.reset_at(30), seen, atol=1e-6)
    for actions in np.random.default_rng(0).uniform(-1, 1, (65, 2, 1)):
        np.testing.assert_allclose(
            late.step(actions).rewards, idle.step(actions).rewards, atol=1e-6
        )
    assert late.results()[0] == pytest.approx(idle.results()[0])


def test_copies_are_measured_against_each_other(schema):
    (rows,) = sample(DistrictTeam(DistrictEnv(schema, copies=3)), steps=5).rows
    gains, targets = (each.reshape(5, 3, 3) for each in (rows.advantages, rows.returns))
    assert gains == pytest.approx(targets - targets.mean(1, keepdims=True), abs=1e-5)
    assert np.abs(gains).max() > 0.1


@given(st.lists(st.lists(st.floats(-1e3, 1e3), min_size=1, max_size=5), min_size=1, max_size=5))
def test_running_moments_equal_those_of_all_the_values(parts):
    moments, values = Moments(1), np.concatenate(parts)
    for part in parts:
        moments.add(np.array(part)[:, None])
    assert [*moments.mean, *moments.variance] == pytest.approx(
        [values.mean(), values.var()], abs=1e-6
    )
