"""Under citylearn-3 rules, leaving a home cold or hot counts in the score and in the reward."""

import json
import shutil
import subprocess

import numpy as np
import pytest
import torch
from made_up import BATTERIES, device, edit_json, in_parts, read_csv, write_csv, write_district
from with_cars import write_district_with_cars

from rlyard.agents.rules.district.hourly import HourlyRule
from rlyard.agents.rules.simple import GreedyRule, NoControl
from rlyard.evaluation.leaderboard import rank
from rlyard.evaluation.report.page import Origin, TaskResults, render
from rlyard.system.errors import UserError
from rlyard.system.side_envs import side_python
from rlyard.tasks.contract import SPLITS
from rlyard.tasks.district.columns import COOLING_SET_POINT, HEATING_SET_POINT
from rlyard.tasks.district.env import DistrictEnv
from rlyard.tasks.district.report.sections import DistrictReport
from rlyard.tasks.district.reward import Reward
from rlyard.tasks.district.rooms import Hvac, Rooms
from rlyard.tasks.district.savings import setting_of
from rlyard.tasks.district.schema import read_district
from rlyard.tasks.district.scoring import DistrictScorer
from rlyard.tasks.district.sets import as_one
from rlyard.tasks.district.task import DistrictTask
from rlyard.tasks.rollout import play

TEMPERATURE = "indoor_dry_bulb_temperature"
# Plays with everything off, and prints CityLearn's own temperatures and measure of discomfort.
IN_CITYLEARN = """
import json, sys
from citylearn.citylearn import CityLearnEnv
from citylearn.cost_function import CostFunction
env = CityLearnEnv(sys.argv[1], offline=True)
env.reset()
while not env.terminated:
    env.step([[0.0] * len(b.active_actions) for b in env.buildings])
data, name = env.buildings[0].energy_simulation, "indoor_dry_bulb_temperature"
columns = name, name + "_cooling_set_point", name + "_heating_set_point", "comfort_band"
columns = [getattr(data, each)[:-1] for each in (*columns, "occupant_count")]
share = CostFunction.discomfort(*columns)[0][-1]
print(json.dumps({"temperatures": columns[0].tolist(), "share": share}))
"""


def with_lstm(schema, use="heating", action=None, without=(), degrees=10):
    """Give the first building an LSTM: 21 °C at 3 kWh of demand, and `degrees` off with none."""
    header, rows = read_csv(file := schema.with_name("Building_1.csv"))
    columns = dict(zip(header, np.array(rows, float).T, strict=True))
    columns |= {TEMPERATURE: 21, f"{use}_demand": 3, COOLING_SET_POINT: 21, HEATING_SET_POINT: 21}
    columns |= {"hvac_mode": 2 if use == "heating" else 1, "occupant_count": columns["hour"] > 6}
    columns = {name: values for name, values in columns.items() if name not in without}
    write_csv(file, columns, np.transpose(np.broadcast_arrays(*columns.values())).tolist())
    layers = {"l_lstm": torch.nn.LSTM(2, 1), "l_linear": torch.nn.Linear(1, 1)}
    weights = {k: 0 * v for k, v in torch.nn.ModuleDict(layers).state_dict().items()}
    # With these gates, the output is nearly linear in the latest demand.
    weights["l_lstm.bias_ih_l0"] += torch.tensor([10, -10, 0, 10])
    weights["l_lstm.weight_ih_l0"][2, 0] = 0.1
    weights["l_linear.weight"] += degrees * (10 if use == "heating" else -10)
    torch.save(weights, schema.with_name("home.pth"))
    model = {"input_size": 2, "hidden_size": 1, "num_layers": 1, "lookback": 2}
    model |= {"filename": "home.pth", "input_observation_names": [f"{use}_demand", TEMPERATURE]}
    model |= {"input_normalization_minimum": [3, 21], "input_normalization_maximum": [6, 22]}

    def change(values):
        values["buildings"]["Building_1"] |= {
            "type": "citylearn.building.LSTMDynamicsBuilding",
            "dynamics": {"type": "citylearn.dynamics.LSTMDynamics", "attributes": model},
            f"{use}_device": device("ElectricHeater", {"nominal_power": 4, "efficiency": 1})
            if use == "heating"
            else device("HeatPump", {"nominal_power": 4, "efficiency": 0.2}),
        }
        values["actions"][action or f"{use}_device"] = {"active": True}

    edit_json(schema, change)
    return schema


def home(folder, **options):
    return with_lstm(write_district(folder, BATTERIES[:1], days=2), **options)


def observing(schema, *names):
    on = {name: {"active": True} for name in names}
    edit_json(schema, lambda values: values["observations"].update(on))
    return schema


def played(env, policy, reward="score"):
    """Return the results, and the sum of the rewards."""
    env.reward = Reward(name=reward)
    policy.reset(env.context)
    observations, total = env.reset(), 0.0
    for _ in range(env.steps):
        observations, rewards, *_ = env.step(policy.act(observations, None))
        total += rewards.sum()
    return env.results()[0], total


class ColdGreedyRule(GreedyRule):
    def reset(self, context):
        super().reset(context)
        self.kept = np.array([not name.endswith("_device") for name in context.action_names])

    def act(self, observations, rewards):
        return super().act(observations, rewards) * self.kept


@pytest.mark.system
def test_a_thermostat_beats_a_cold_home_beside_a_car_and_an_unheated_building(tmp_path):
    car = {"building": 2, "capacity": 40, "power": 4}
    schema = with_lstm(write_district_with_cars(tmp_path / "district", [car]))
    with DistrictEnv(observing(schema, TEMPERATURE, HEATING_SET_POINT), "citylearn-3") as env:
        assert env.formulas.reward is None
        assert not env.context.buildings[0].ideal_load
        for reward in ("score", "citylearn"):
            warm, warm_return = played(env, GreedyRule(), reward)
            cold, cold_return = played(env, ColdGreedyRule(), reward)
            assert warm_return > cold_return
        off = play(env, NoControl()).results[0]
        (tmp_path / "copy").mkdir()
        written = env.district.write(tmp_path / "copy")
    assert cold["price"] < warm["price"] and warm["score"] < cold["score"] < off["score"]
    assert warm["cars"] == cold["cars"] == 0 < off["cars"]
    assert warm["time_outside_band"] < 0.2
    energy = np.mean([off[term] for term in ("price", "emission", "grid")])
    assert off["score"] == pytest.approx(energy + off["cars"] + off["comfort"])

    command = [side_python("citylearn-lstm"), "-c", IN_CITYLEARN, written]
    real = json.loads(subprocess.check_output(command, text=True).splitlines()[-1])
    occupied = np.array(real["temperatures"])[np.arange(47) % 24 >= 6]
    assert off["degree_hours"] == pytest.approx(np.maximum(19 - occupied, 0).sum(), rel=1e-5)
    assert off["time_outside_band"] == pytest.approx(real["share"])


@pytest.mark.system
def test_with_no_temperature_observed_the_rules_follow_the_recorded_load(tmp_path):
    schema = home(tmp_path / "district", use="cooling", action="cooling_or_heating_device")
    with DistrictEnv(schema, "citylearn-3") as env:
        scorer = DistrictScorer(DistrictTask(tmp_path, "citylearn-3", "fast", Reward()))
        policies = {"hourly_rule": HourlyRule(np.zeros(24)), "no_control": NoControl()}
        plays = {agent: scorer.play(env, policy, "test") for agent, policy in policies.items()}
        amounts = setting_of(env)
    recorded, off = (each.measures for each in plays.values())
    assert recorded["score"] == pytest.approx(1, abs=1e-5)
    assert recorded["degree_hours"] == 0
    assert off["price"] < 1 < off["score"]

    runs = [({"agent": agent, "seed": None}, each) for agent, each in plays.items()]
    records = [key | each.measures | {"split": split} for key, each in runs for split in SPLITS]
    amounts["outcomes"] = [key | each.details for key, each in runs]
    rows = rank("district", records, lambda agent, seed: None)
    assert "band on test: no_control 100.0%." in DistrictReport().table_notes(rows)[-1]
    page = render([TaskResults("district", rows, {}, amounts)], Origin(None, False, "", []), "€")
    assert "kept every occupied building within its comfort band" in page
    assert "than with the recorded heating and cooling:" in page
    assert f"<td>{off['comfort']:.3f}</td>" in page.partition('id="discomfort"')[2]


def test_discomfort_is_counted_in_degree_hours_at_any_length_of_row(tmp_path):
    schema = home(tmp_path / "district", without=(COOLING_SET_POINT, "occupant_count"))
    edit_json(schema, lambda values: values.update(solar_generation_unit="Wh/kW"))
    rooms = Rooms(read_district(in_parts(schema, 4)), [Hvac(0, power=10, ideal_load=[])])
    rooms.reset(copies=1)
    indoors = [np.reshape([degrees, 0, 21], (3, 1, 1)) for degrees in (15, 19, 35, 18)]
    assert [rooms.step(row, each).item() for row, each in enumerate(indoors)] == [2, 0, 0, 0.5]
    assert rooms.discomfort(0) == (1.25, 0.5, 2.5)


@pytest.mark.parametrize("column", [HEATING_SET_POINT, "hvac_mode"])
def test_controlled_heating_needs_its_set_point_and_its_mode(tmp_path, column):
    with pytest.raises(
        UserError, match=rf"buildings\.Building_1: Building_1\.csv has no.*{column}"
    ):
        DistrictEnv(home(tmp_path / "district", without=[column]), "citylearn-3")


def test_joined_training_sets_keep_their_own_lstms(tmp_path):
    sets = [read_district(home(tmp_path / f"set{n}", degrees=n)) for n in (5, 10)]
    (tmp_path / "joined").mkdir()
    written = as_one(sets).write(tmp_path / "joined")
    shutil.rmtree(tmp_path / "set10")
    joined = read_district(written)
    files = [each["dynamics"]["attributes"]["filename"] for each in joined.buildings.values()]
    assert [joined.weights_in(file)["l_linear.weight"].item() for file in files] == [50, 100]
