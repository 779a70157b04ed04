"""The `heat` preset, cut to a few days and two learners."""

import json

import pytest
from browser import opened
from in_process import run_command, run_stages
from made_up import edit_json

from rlyard.agents.loading import make_policy
from rlyard.pipeline.running.launch import ready_params
from rlyard.tasks.district.action_files import write_actions
from rlyard.tasks.district.env import DistrictEnv
from rlyard.tasks.district.schema import read_district
from rlyard.tasks.district.sources import find_schema
from rlyard.tasks.rollout import play

pytestmark = pytest.mark.xdist_group("heat")
TEST = "citylearn_challenge_2023_phase_3_1"
SMALL = {
    "district.days": 4,
    "district.test": ["inputs/1", "inputs/2"],
    "tune_rules.generations": 4,
    "train_apg.updates": 2,
    "train_apg.batch_size": 6,
    "train_dt.enabled": False,
    "train_world_model.enabled": False,
    "train_mbmpo.enabled": False,
    "train_marl.tasks": [],
}


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    parent = tmp_path_factory.mktemp("heat")
    run_command(parent, "init", "study", "--preset", "heat")
    for seed in (1, 2):

        def more_outages(schema, seed=seed):
            schema["simulation_end_time_step"] = 4 * 24 - 1
            for building in schema["buildings"].values():
                model = building["power_outage"]["stochastic_power_outage_model"]
                model["attributes"] |= {"saifi": 365, "random_seed": seed}

        folder = parent / "study/inputs" / str(seed)
        edit_json(read_district(find_schema(TEST)).write(folder), more_outages)
    ready_params(parent / "study", SMALL).write()
    run_stages(parent / "study")
    return parent / "study"


def rows_of(root, split):
    rows = json.loads((root / "reports/leaderboard.json").read_text())
    return {row["agent"]: row for row in rows if row["split"] == split}


def test_the_test_score_is_the_refereed_mean_of_what_simulate_gives(root):
    rows = rows_of(root, "test")
    assert {*rows} == {"thermostat", "hourly_rule", "apg"}
    assert rows["apg"]["citylearn_score"] == pytest.approx(rows["apg"]["score"], abs=1e-5)
    arguments = "--policy", "hourly_rule", "--json"
    each = [json.loads(run_command(root, "simulate", f"inputs/{n}", *arguments)) for n in (1, 2)]
    assert each[0]["rules"] == "challenge-2023" and each[0]["score"] != each[1]["score"]
    for term in ("score", "discomfort", "unserved_energy"):
        assert rows["hourly_rule"][term] == pytest.approx((each[0][term] + each[1][term]) / 2)


def test_simulate_takes_a_column_for_each_building_s_action(root, tmp_path):
    env = DistrictEnv(root / "inputs/1", "challenge-2023")
    outcome = play(env, make_policy("thermostat"))
    write_actions(file := tmp_path / "actions.csv", outcome.actions, env)
    assert "Building_3.cooling_device" in file.read_text().partition("\n")[0]
    result = json.loads(run_command(root, "simulate", "inputs/1", "--actions", file, "--json"))
    assert result["score"] == pytest.approx(outcome.results[0]["score"])


def test_the_report_shows_comfort_unserved_energy_and_an_outage(root):
    row = rows_of(root, "test")[next(iter(rows_of(root, "validation")))]
    with opened(root / "reports/report.html", width=400) as page:
        for term in ("outage_discomfort", "unserved_energy"):
            assert page.inner_text(f"#{term} b") == f"{row[term]:.0%}"
        assert page.inner_text(".week figcaption") == "A week with an outage"
        assert page.locator("#buildings tbody tr").count() == 6
        assert "Tuned thermostat" in page.inner_text("#terms")
