"""A served policy refuses a bad request by name, and keeps each caller's state apart."""

import base64
import zlib
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from gymnasium.spaces import Box
from released_2 import TASKS
from served import as_json, player_of, stored_task, training_context

from rlyard.agents import own
from rlyard.agents.loading import load_policy
from rlyard.learning.policy_folders import policy_folder
from rlyard.serving import states
from rlyard.system.errors import UserError
from rlyard.tasks.district.env import DistrictEnv
from rlyard.tasks.interface import BuildingInfo, Context
from rlyard.tasks.site.observations import context_of

DT = TASKS / "district/policies/dt"


@pytest.fixture(scope="module")
def env():
    return stored_task("district").make_env("train")


@pytest.fixture
def player(env, tmp_path):
    return player_of(DT, env.context, tmp_path)


def second_request(player, env):
    first = player.predict({"observations": env.reset(), "reset": True}, is_served=True)
    step = env.step(first["actions"])
    return as_json(
        {"observations": step.observations, "rewards": step.rewards, "state": first["state"]}
    )


@pytest.mark.parametrize(
    ("column", "value", "message"),
    [
        ("non_shiftable_load", None, "non_shiftable_load must be a finite number, not null"),
        ("solar_generation", float("inf"), "solar_generation must be a finite number, not inf"),
        ("solar_generation", 1e39, "solar_generation must be a finite number"),
        ("hour", "7", "hour must be a finite number, not '7'"),
        ("electrical_storage_soc", 55, r"electrical_storage_soc must be from 0 to 1 .*not 55"),
        ("carbon_intensity", 240, "carbon_intensity must be from 0 to 3"),
    ],
)
def test_a_bad_reading_is_named_and_changes_no_memory(column, value, message, player, env):
    good = {key: second_request(player, env)[key] for key in ("observations", "rewards")}
    bad = as_json(good)
    bad["observations"][1][env.context.observation_names.index(column)] = value
    player.predict(first := {"observations": env.reset(), "reset": True})
    expected = player.predict(good)
    player.predict(first)
    for request in (bad, bad | {"reset": True}):
        with pytest.raises(UserError, match=f"row 1: {message}"):
            player.predict(request)
    for changes in ({"rewards": None}, {"reset": True, "batteries": [[1, 1]]}):
        with pytest.raises(UserError):
            player.predict(good | changes)
    np.testing.assert_array_equal(player.predict(good), expected)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"state": None}, "has no state"),
        ({"state": 7}, "not one that a model of rlyard has made"),
        ({"stat": ""}, "no key stat. Did you mean state"),
        ({"rewards": None}, "needs `rewards`"),
        ({"rewards": [0.0]}, "one number for each of the"),
        ({"reset": "false"}, "reset must be true or false"),
        ({"observations": []}, "a list of 1 to"),
        ({"observations": [[1, 2], [3]]}, "The columns are month"),
        ({"observations": [{"hour": 1}]}, "row 0: month is missing"),
        ({"seed": 3}, "seed can't change within an episode"),
        ({"reset": True, "batteries": [[6, None]] * 3}, "batteries"),
        ({"masks": [[1]] * 3}, "masks"),
    ],
)
def test_a_bad_request_is_refused(changes, message, player, env):
    with pytest.raises(UserError, match=message):
        player.predict(second_request(player, env) | changes, is_served=True)


def test_a_state_must_be_whole_and_fit_the_model_and_the_rows(player, env, tmp_path):
    request = second_request(player, env)
    text, state = request["state"], states.decode(request["state"], "first")
    with pytest.raises(UserError, match="another model"):
        player_of(DT, env.context, tmp_path, "second").predict(request, True)
    fewer = {key: request[key][:1] for key in ("observations", "rewards")}
    with pytest.raises(UserError, match="rows can't change"):
        player.predict(request | fewer, True)

    middle = len(text) // 2
    altered = text[:middle] + ("B" if text[middle] == "A" else "A") + text[middle + 1 :]
    not_arrays = f"1.first.{base64.b64encode(zlib.compress(b'text')).decode()}"
    for damaged in (text[:-8], altered, not_arrays):
        with pytest.raises(UserError, match="state is damaged"):
            player.predict(request | {"state": damaged}, True)
    for name, array in state.memory.items():
        wider = state._replace(memory=state.memory | {name: np.zeros((2, *array.shape))})
        with pytest.raises(UserError, match="doesn't fit the policy"):
            player.predict(request | {"state": states.encode(wider, "first")}, True)


def test_a_state_is_bounded(player, env, monkeypatch):
    request = second_request(player, env)
    monkeypatch.setattr(states, "MOST_BYTES", 100)
    for changes, message in (({}, "damaged"), ({"reset": True}, "Send fewer rows")):
        with pytest.raises(UserError, match=message):
            player.predict(request | changes, True)


def test_callers_in_threads_get_what_each_would_get_alone(player, env):
    def episode(caller):
        request, answers = {"reset": True}, []
        for step in range(6):
            given = {"observations": first * (1 - caller / 9), "rewards": [step] * len(first)}
            answers.append(as_json(player.predict(request | given, True)))
            assert as_json(player.predict(request | given, True)) == answers[-1]  # A retry.
            request = {"state": answers[-1]["state"]}
        return answers

    first = env.reset()
    alone = [episode(caller) for caller in range(4)]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(episode, range(4))) == alone
    assert alone[0][-1]["actions"] != alone[1][-1]["actions"]


def test_a_table_is_read_by_its_names_or_else_by_position(player, env):
    first, names = env.reset(), list(env.context.observation_names)
    table = pd.DataFrame(first, columns=names)[names[::-1]].assign(note="spare")
    expected = player.predict(first)
    for given in (table, pd.DataFrame(first), table.to_dict("records"), first.tolist()):
        np.testing.assert_array_equal(
            player.predict({"observations": given, "reset": True}), expected
        )
    with pytest.raises(UserError, match="hour is missing"):
        player.predict(table.rename(columns={"hour": "Hour"}))


@pytest.mark.parametrize("name", ["apg", "mpc"])
def test_unlike_buildings_must_be_named_or_described(name, schema, tmp_path):
    env, folder = DistrictEnv(schema), TASKS / "district/policies" / name
    player, request = player_of(folder, env.context, tmp_path), {"observations": env.reset()}
    names = [each.name for each in env.context.buildings]
    for buildings, message in [
        (None, f"must be told the size.*knows {names[0]}"),
        ([*names[1:], "elsewhere"], "doesn't know elsewhere"),
        (names[:1] * len(names), "another name"),
    ]:
        with pytest.raises(UserError, match=message):
            player.predict(request | {"buildings": buildings})
    (policy := load_policy(folder)).reset(env.context)
    expected = policy.act(env.reset(), np.zeros(len(names)))
    np.testing.assert_allclose(player.predict(request | {"buildings": names}), expected, atol=1e-6)


def test_the_site_takes_its_own_homes_and_other_batteries(tmp_path):
    env, folder = stored_task("site").make_env("train"), TASKS / "site/policies/hourly_rule"
    player, first, found = player_of(folder, env.context, tmp_path), env.reset(), []
    first[:, 0] = 3  # An hour at which the rule sets a bound.
    for sizes in (None, [[2.0, 1.0]] * len(first)):
        site = env.context.site
        if sizes:
            site = site.with_batteries([each.battery.resized(2, 1) for each in site.homes])
        (policy := load_policy(folder)).reset(context_of(site))
        found.append(player.predict({"observations": first, "reset": True, "batteries": sizes}))
        np.testing.assert_allclose(found[-1], policy.act(first, np.zeros(len(first))))
    other = [{"name": each.name, "battery_capacity": 99} for each in env.context.buildings]
    with pytest.raises(UserError, match="give other sizes as `batteries`"):
        player.predict({"observations": first, "reset": True, "buildings": other})


class Still(own.Learner):
    def train(self, job):
        return {}

    def load(self, weights):
        self.scale = torch.ones(1)

    def reset(self, context):
        self.context, self.count = context, 0

    def act(self, observations, rewards):
        return (self.scale * self.count / 10).expand(len(observations), 1).numpy()


class Counter(Still):
    def act(self, observations, rewards):
        self.count += 1
        return super().act(observations, rewards)


class DeclaredCounter(Counter):
    remembers = ("count",)


def test_a_learner_of_one_s_own_must_declare_any_memory(tmp_path):
    context = replace(training_context(stored_task("district")), batch_size=1)
    given = {"observations": np.zeros((1, len(context.observation_names)))}

    def player_for(learner):
        own.save_policy(folder := tmp_path / learner.__name__, own.offer_class(learner), {}, {}, {})
        return player_of(folder, context, tmp_path)

    def second_action(player):
        state = player.predict(given | {"reset": True}, True)["state"]
        return player.predict(given | {"state": state}, True)["actions"].item()

    assert second_action(player_for(Still)) == 0
    assert second_action(player_for(DeclaredCounter)) == pytest.approx(0.2)
    with pytest.raises(UserError, match=r"Counter\.act changes count"):
        second_action(undeclared := player_for(Counter))
    assert [undeclared.predict(given).item() for _ in range(2)] == pytest.approx([0.1, 0.2])


def test_a_policy_that_goes_by_each_building_s_devices_must_be_told_which_it_has(tmp_path):
    env = stored_task("heat").make_env("train")
    first = env.context.buildings[0]
    fewer = replace(first, name="fewer", action_names=first.action_names[:1])
    context = replace(env.context, buildings=(first, fewer))
    player = player_of(TASKS / "heat/policies/mappo", context, tmp_path)
    with pytest.raises(
        UserError, match=r"trained on no building.*give `batteries`, or `buildings`"
    ):
        player.predict(env.reset())
    assert player.predict({"observations": env.reset()[:1], "buildings": [first.name]}).any()


def test_a_rule_s_thermostats_travel_and_never_replay_a_recorded_demand(tmp_path):
    names = ("non_shiftable_load", "solar_generation", "indoor_dry_bulb_temperature_cooling_delta")
    home = BuildingInfo("home", 1, 1, 1, 1, names, ("cooling_device",), controls_temperature=True)
    spaces = Box(-np.inf, np.inf, (3,)), Box(0, 1, (1,))
    context = Context(*spaces, 1, 0, names, home.action_names, buildings=(home,))
    with policy_folder(folder := tmp_path / "rule", "greedy_rule", {"conditions": {}}):
        pass
    player, request, actions = player_of(folder, context, tmp_path), {"reset": True}, []
    for _ in range(3):
        answer = player.predict(request | {"observations": [[0, 0, 2]]}, True)
        request = {"state": answer["state"]}
        actions.append(answer["actions"].item())
    assert actions == pytest.approx([0.3, 0.4, 0.5])  # 0.1 a degree, and 0.05 a degree hour.

    blind = replace(home, observation_names=names[:2], ideal_load=(0.5,))
    with pytest.raises(UserError, match="observes too little to run a thermostat"):
        player_of(folder, replace(context, buildings=(blind,)), tmp_path).warm_up()
