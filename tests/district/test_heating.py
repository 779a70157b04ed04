"""Buildings with one LSTM each, as CityLearn 2.2 and later describe them."""

import os
import pickle
import shutil

import numpy as np
import pytest
from made_up import edit_json, read_csv, write_csv
from whole_buildings import TRAIN

from rlyard.system.errors import UserError
from rlyard.tasks.district.env import DistrictEnv
from rlyard.tasks.district.schema import read_district
from rlyard.tasks.district.sources import find_schema


def heated(folder, action="heating_device"):
    """A 2023 set's first building, heated in place of cooled. Its LSTM's file is elsewhere."""
    shutil.copytree(find_schema(TRAIN), folder)
    (folder / "Building_1.pth").rename(folder.parent / "model.pth")
    header, rows = read_csv(folder / "Building_1.csv")
    table, cooling = np.array(rows, float), header.index("Cooling Load (kWh)")
    table[:, cooling + 1], table[:, cooling], table[:, -1] = table[:, cooling] / 2, 0, 2
    write_csv(folder / "Building_1.csv", header, table.tolist())

    def change(values):
        building = values["buildings"]["Building_1"]
        building["dynamics"] = building["dynamics"]["heating"]
        building["dynamics"]["attributes"]["filename"] = "../model.pth"
        building["heating_device"] = building["cooling_device"]
        values |= {"buildings": {"Building_1": building}, "simulation_end_time_step": 35}
        values["actions"] = {action: {"active": True}}

    edit_json(folder / "schema.json", change)
    return folder / "schema.json"


@pytest.mark.system  # The first run builds a side environment with torch.
@pytest.mark.parametrize("action", ["heating_device", "cooling_or_heating_device"])
def test_heating_takes_its_power_and_moves_the_temperature(tmp_path, action):
    (tmp_path / "copy").mkdir()
    prepared = read_district(heated(tmp_path / "district", action)).write(tmp_path / "copy")
    with DistrictEnv(prepared, "citylearn-3", copies=2) as env:
        env.reset()
        steps = [env.step(np.array([[0.0], [0.5]])) for _ in range(env.steps)]
        column = env.context.observation_names.index("indoor_dry_bulb_temperature")
        off, on = env.net_consumption()[20:-1, :, 0].T
    np.testing.assert_allclose(on - off, 0.5 * 4.1096, rtol=1e-3)
    assert np.ptp(steps[-2].observations[:, column]) > 0.5


@pytest.mark.parametrize("rules", ["challenge-2022", "challenge-2023"])
def test_the_other_rules_point_to_those_that_run_it(tmp_path, rules):
    with pytest.raises(UserError, match=r"buildings\.Building_1\.dynamics.* Use the citylearn-3"):
        DistrictEnv(heated(tmp_path / "district"), rules)


class Payload:
    def __init__(self, folder):
        self.folder = folder

    def __reduce__(self):
        return os.mkdir, (str(self.folder),)


def test_a_file_of_weights_runs_no_code(tmp_path):
    schema = heated(tmp_path / "district")
    (tmp_path / "model.pth").write_bytes(pickle.dumps(Payload(tmp_path / "made"), 2))
    with pytest.raises(UserError, match=r"attributes\.filename: .* not a file of torch weights"):
        DistrictEnv(schema, "citylearn-3")
    assert not (tmp_path / "made").exists()


@pytest.mark.system
def test_the_side_environment_too_loads_weights_alone(tmp_path, monkeypatch):
    district = read_district(heated(tmp_path / "district"))
    district.weights_in("../model.pth")  # So the file that passed our own check is another.
    (tmp_path / "model.pth").write_bytes(pickle.dumps(Payload(tmp_path / "made"), 2))
    monkeypatch.setenv("TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD", "1")
    with pytest.raises(UserError, match=r"[Ww]eights.only"):
        DistrictEnv(district, "citylearn-3")
    assert not (tmp_path / "made").exists()


def test_an_occupant_s_model_runs_no_code(schema):
    schema.with_name("tree.pkl").write_bytes(pickle.dumps(Payload(schema.with_name("made"))))
    names = ["a_increase", "b_increase", "a_decrease", "b_decrease"]
    write_csv(schema.with_name("occupant.csv"), names, [[0, 0, 0, 0]] * 96)
    attributes = {f"setpoint_{way}_model_filename": "tree.pkl" for way in ("increase", "decrease")}
    occupant = {
        "type": "citylearn.occupant.LogisticRegressionOccupant",
        "parameters_filename": "occupant.csv",
        "attributes": attributes | {"delta_output_map": {"0": 0.5}},
    }
    edit_json(schema, lambda values: values["buildings"]["Building_1"].update(occupant=occupant))
    with pytest.raises(UserError, match=r"occupant.*tree\.pkl is not a file of decision trees"):
        DistrictEnv(schema, "citylearn-3")
    assert not schema.with_name("made").exists()
