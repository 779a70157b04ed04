"""A schema's reward class and its cars, in the real pipeline."""

import json

import numpy as np
import pytest
from commands import call
from made_up import edit_json
from with_cars import write_district_with_cars

from rlyard.data.storage import load_dataset
from rlyard.pipeline.params.file import ParamsEdit
from rlyard.pipeline.workspace import create_workspace

REWARD = """
from citylearn.reward_function import RewardFunction

class Hours(RewardFunction):
    def calculate(self, observations):
        return [o["hour"] * float(open("../factor" + ".txt").read()) for o in observations]
"""


@pytest.mark.system
def test_a_class_beside_the_schema_reaches_the_data_and_cars_reach_the_report(tmp_path):
    create_workspace(root := tmp_path / "study", "tiny")
    car = {"building": 1, "capacity": 40, "power": 4}
    schema = write_district_with_cars(root / "inputs" / "homes", [car], days=10)
    edit_json(schema, lambda values: values.update(reward_function={"type": "mine.Hours"}))
    (schema.parent / "mine.py").write_text(REWARD)
    (tmp_path / "factor.txt").write_text("2")
    settings = {"district.data": "inputs/homes", "district.rules": "citylearn-3"}
    ParamsEdit(
        root, settings | {"district.days": 2, "compute.device": "cpu", "collect.episodes": 3}
    ).write()
    output = call(root, "rlyard", "run")
    assert "names the reward mine:Hours" in output and "Cars left short on test" in output

    data = load_dataset(root / "data/district/offline")
    hour = data.observation_names.index("hour")
    for episode in data.episodes:
        np.testing.assert_array_equal(episode.rewards, 2 * episode.observations[:-1, hour])
    rows = json.loads((root / "reports/leaderboard.json").read_text())
    assert "oracle" not in {row["agent"] for row in rows}
    idle = next(row for row in rows if (row["agent"], row["split"]) == ("no_control", "test"))
    assert idle["cars_short"] >= 2 and idle["score"] > 1 + idle["kwh_short"] / 100
    assert 'id="shortfalls"' in (root / "reports/report.html").read_text()

    assert "collect@district" not in call(root, "rlyard", "status")
    (tmp_path / "factor.txt").write_text("3")
    status = call(root, "rlyard", "status")
    assert "factor.txt has changed" in status and "collect@district" in status
