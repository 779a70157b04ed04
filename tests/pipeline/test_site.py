"""A home from `rlyard init` to its report, and on to its inverter."""

import json
import sys
from pathlib import Path

import pytest
from commands import call
from in_process import run_command, run_stages
from made_up_sites import write_home, write_prices

from rlyard.pipeline.running.launch import ready_params

pytestmark = pytest.mark.xdist_group("site_oracle")
EXAMPLE = Path(__file__).parents[2] / "examples/replay_on_site.py"
SITE = """
site:
  data: inputs/home.csv
  battery: {capacity: 6, power: 3}
  import_price: {file: inputs/prices.csv, markup: 0.05}
  export_price: {"00:00": 0.02, "17:30": 0.04}
  split: {validation: 2024-01-09, test: 2024-01-12, end: 2024-01-15}
  sizing: {capacities: [3, 9], cost_per_kwh: 300}
"""


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("site") / "study"
    run_command(root.parent, "init", "study", "--preset", "site")
    write_home(root / "inputs/home.csv", minutes=30)
    write_prices(root / "inputs/prices.csv")
    before, _, after = (root / "params.yaml").read_text().partition("\nsite:")
    (root / "params.yaml").write_text(before + SITE + after[after.index("\n\n") :])
    assert "Put it in quotes" in run_command(root, "status", code=2)
    ready_params(root, {"train_apg.updates": 10, "train_apg.batch_size": 16}).write()
    run_stages(root)
    return root


def scores(root):
    rows = json.loads((root / "reports/leaderboard.json").read_text())
    return {row["agent"]: row["score"] for row in rows if row["split"] == "test"}


def test_every_controller_is_ranked_and_the_report_has_the_sizes(root):
    found = scores(root)
    assert found.keys() == {"oracle", "mpc", "apg", "hourly_rule", "self_consumption", "no_battery"}
    assert found["oracle"] < found["mpc"] < found["self_consumption"] < found["no_battery"]
    assert "Which battery pays" in (root / "reports/report.html").read_text()


def test_replaying_the_test_through_control_gives_the_leaderboard_s_bill(root):
    printed = json.loads(call(root, sys.executable, str(EXAMPLE), "mpc"))
    assert printed["score"] == pytest.approx(scores(root)["mpc"], abs=1e-9)
    assert "knows the future" in run_command(root, "control", "oracle", code=2)
