"""Whole runs with `--register` on a meter file that `dvc add` tracks."""

import json

import pytest
from commands import call
from made_up_sites import write_home
from recorded_runs import dvc_add

from rlyard.pipeline.nightly.records import list_records, versions_by_commit
from rlyard.pipeline.params.file import ParamsEdit
from rlyard.pipeline.workspace import create_workspace

pytestmark = pytest.mark.system
QUICK_HOME = {
    "site.data": "inputs/home.csv",
    "site.battery": {"capacity": 6, "power": 3},
    "site.import_price": {"00:00": 0.1, "17:00": 0.4},
    "train_apg.enabled": False,
    "fit_mpc.enabled": False,
    "tune_rules.generations": 3,
    "tune_rules.population": 8,
}


def test_new_rows_retrain_a_bad_file_registers_nothing_and_a_version_is_restored(tmp_path):
    create_workspace(root := tmp_path / "home", "site")
    ParamsEdit(root, QUICK_HOME).write()
    write_home(meter := root / "inputs/home.csv", days=24)
    rows = meter.read_text().splitlines(keepends=True)
    meter.write_text("".join(rows[:400]))
    dvc_add(root, "inputs/home.csv")
    meter.write_text(first_rows := "".join(rows[:481]))
    call(root, "rlyard", "run", "--register")
    versions = versions_by_commit(root)

    meter.write_text("<html>Service unavailable</html>\n")
    assert "inputs/home.csv" in call(root, "rlyard", "run", "--register", code=2)
    assert len(list_records(root)) == 1 and versions_by_commit(root) == versions

    meter.write_text("".join(rows))
    call(root, "rlyard", "run", "--register")
    first, second = (record.commit for record in list_records(root))
    changed = json.loads(call(root, "dvc", "metrics", "diff", "--json", first, second))
    assert list(changed) == ["reports/metrics.json"]
    assert changed["reports/metrics.json"]["site.hourly_rule.validation"]["diff"]

    assert "warning" not in call(root, "rlyard", "restore", versions[first][0], tmp_path / "new")
    assert (tmp_path / "new/inputs/home.csv").read_text() == first_rows
    assert call(tmp_path / "new", "rlyard", "status") == "Everything is up to date.\n"
