from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from made_up import OBSERVATIONS, edit_json, read_csv, write_csv, write_district

from rlyard.agents.rules.simple import GreedyRule, NoControl, RandomActions
from rlyard.data.collection import record
from rlyard.system.errors import UserError
from rlyard.tasks.district.env import DistrictEnv
from rlyard.tasks.district.equipment import Equipment
from rlyard.tasks.district.physics import Batteries
from rlyard.tasks.district.rules import rules_named
from rlyard.tasks.rollout import Replay, play, transitions

RULES = ("challenge-2022", "citylearn-3")
both_rules = pytest.mark.parametrize("rules", RULES)


@both_rules
def test_wear_does_not_survive_a_reset(schema, rules):
    env = DistrictEnv(schema, rules)
    first = play(env, RandomActions())
    net = env.net_consumption().copy()
    play(env, Replay(first.actions))
    np.testing.assert_array_equal(env.net_consumption(), net)


def test_copies_are_independent(schema):
    pair, single = DistrictEnv(schema, copies=2), DistrictEnv(schema)
    outcome = play(pair, RandomActions())
    assert outcome.results[0] != outcome.results[1]
    assert play(single, Replay(outcome.actions[:, 3:])).results == outcome.results[1:]


@pytest.mark.parametrize(("rules", "row"), [("challenge-2022", 1), ("citylearn-3", 0)])
def test_the_first_action_falls_on_the_row_that_the_rules_say(tmp_path, rules, row):
    battery = {"capacity": 10.0, "nominal_power": 4.0}
    env = DistrictEnv(write_district(tmp_path / "one", [battery]), rules)
    actions = np.zeros((env.steps, 1, 1))
    actions[0] = 0.25
    play(env, Replay(actions))
    expected = np.zeros(env.steps + 1)
    expected[row] = 0.25 * (10.0 if rules == "challenge-2022" else 4.0)
    drawn = env.net_consumption()[:, 0, 0] - env.scorer.idle_net[:, 0]
    np.testing.assert_allclose(drawn, expected, atol=1e-6)


@both_rules
def test_the_future_changes_nothing_that_a_controller_has_seen(tmp_path, rules):
    def seen(folder, later_load):
        schema = write_district(folder)
        header, rows = read_csv(folder / "Building_1.csv")
        for row in rows[50:]:
            row[header.index("non_shiftable_load")] = later_load
        write_csv(folder / "Building_1.csv", header, rows)
        env = DistrictEnv(schema, rules)
        steps = [each.step for each in transitions(env, GreedyRule())]
        return env.context, np.array([np.c_[s.observations, s.rewards] for s in steps])

    (context, low), (other_context, high) = seen(tmp_path / "a", 0), seen(tmp_path / "b", 90)
    assert context == other_context
    np.testing.assert_array_equal(low[:49], high[:49])
    assert (low[49] != high[49]).any()


def test_the_end_is_a_time_limit_and_needs_a_reset(schema):
    env = DistrictEnv(schema)
    assert env.context.observation_names == tuple(OBSERVATIONS)
    steps = [each.step for each in transitions(env, NoControl())]
    assert not any(step.terminated.any() for step in steps)
    assert [step.truncated.all() for step in steps] == [False] * 94 + [True]
    with pytest.raises(RuntimeError, match="reset"):
        env.step(np.zeros((3, 1)))


@pytest.mark.parametrize(
    ("actions", "message"),
    [
        ([[0.0], [np.nan], [0.0]], "Building_2 is .*nan"),
        ([0.0, 0.0], r"shape \(3, 1\)"),
        ("charge", "array of numbers"),
    ],
)
def test_bad_actions_are_named(schema, actions, message):
    env = DistrictEnv(schema)
    env.reset()
    with pytest.raises(UserError, match=message):
        env.step(actions)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rules": "challenge2022"}, "Did you mean challenge-2022"),
        ({"engine": "fst"}, "Did you mean fast"),
        ({"reward": "mine"}, "'score' or 'citylearn'"),
        ({"copies": 0}, "at least 1"),
    ],
)
def test_bad_options_are_named(schema, options, message):
    with pytest.raises(UserError, match=message):
        DistrictEnv(schema, **options)


def test_an_inactive_battery_stays_idle(schema):
    inactive = ["electrical_storage"]
    edit_json(schema, lambda s: s["buildings"]["Building_1"].update(inactive_actions=inactive))
    env = DistrictEnv(schema)
    play(env, RandomActions())
    moved = (env.net_consumption()[:, 0] != env.scorer.idle_net).any(axis=0)
    assert moved.tolist() == [False, True, True]


sizes = partial(st.floats, 0.5, 200)


@given(
    rules=st.sampled_from(RULES),
    capacity=sizes(),
    power=sizes(),
    loss=st.floats(0, 0.05),
    wear=st.floats(0, 1e-3),
    actions=st.lists(st.floats(-1, 1), min_size=1, max_size=60),
)
def test_a_battery_keeps_its_limits_and_makes_no_energy(
    rules, capacity, power, loss, wear, actions
):
    curves = [(0.0, 0.8), (0.7, 0.95), (1.0, 0.85)], [(0.0, 1.0), (0.8, 1.0), (1.0, 0.2)]
    equipment = Equipment(capacity, power, loss, wear, 0.0, 0.0, 0.5, *curves, 0.0)
    batteries = Batteries.of([equipment], rules_named(rules))
    state, bought, slack = batteries.new_state(), 0.0, 1e-6 * capacity
    for action in actions:
        worn = state[1].item()
        drawn = batteries.step(state, np.array([[action]]))[0].item()
        bought += drawn
        assert abs(drawn) <= power + slack
        assert 0 <= state[0].item() <= min(capacity, bought + len(actions) * slack)
        assert 0 < state[1].item() <= worn


@pytest.mark.parametrize("rules", ["challenge-2022", "citylearn-3"])
@pytest.mark.parametrize("reward", ["score", "citylearn"])
def test_the_reward_s_formula_is_that_of_a_building_with_no_neighbours(schema, rules, reward):
    edit_json(schema, lambda s: s.update(buildings=dict(list(s["buildings"].items())[:1])))
    env = DistrictEnv(schema, rules, reward=reward)

    def errors(seed):
        (episode,) = record(env, RandomActions(), seed)
        steps = episode.observations[:-1], episode.actions, episode.next_observations
        # Release 3 has no row before its first action, and no observation after its last.
        return (env.formulas.reward(*steps) - episode.rewards)[1:-1]

    exact = rules == "challenge-2022" or reward == "citylearn"
    assert errors(0) == pytest.approx(0 if exact else errors(1), abs=1e-4)
