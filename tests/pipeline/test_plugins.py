"""A new algorithm and a new kind of task, each one folder in a copy of the library."""

import json
import shutil
from pathlib import Path

import pytest
from browser import opened
from commands import call, mlflow_runs
from ruamel.yaml import YAML

from rlyard.pipeline.workspace import create_workspace
from rlyard.system.locations import PACKAGE

pytestmark = pytest.mark.xdist_group("plugins")

PLUGINS = Path(__file__).parents[1] / "plugins"
SETTINGS = {
    "tasks": "[heater]",
    "heater.right_setting": 0.5,
    "train_dt.enabled": "false",
    "train.learners": "[climb, timid]",
    "train.timid": "{algorithm: climb, stride: 0.01, steps: 2}",
}


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    create_workspace(root := tmp_path_factory.mktemp("plugins"), "tiny")
    library = shutil.copytree(PACKAGE, root / "src/rlyard")
    for name in (".dvc/config", ".dvc/.gitignore", "pyproject.toml"):
        shutil.copy(PACKAGE.parents[1] / name, root / name)
    shutil.copytree(PLUGINS / "climb", library / "agents/climb")
    shutil.copytree(PLUGINS / "heater", library / "tasks/heater")

    def rlyard(*arguments):
        return call(root, "env", f"PYTHONPATH={library.parent}", "rlyard", *arguments)

    settings = (f"-S{key}={value}" for key, value in SETTINGS.items())
    return root, rlyard, rlyard("run", "--jobs", "1", *settings)


def test_two_settings_of_it_are_ranked_with_the_lowest_cost_first(study):
    rows = json.loads((study[0] / "reports/leaderboard.json").read_text())
    scores = {row["agent"]: row["score"] for row in rows if row["split"] == "validation"}
    assert list(scores) == ["climb", "timid", "random"]
    # Its last step goes past the best setting, so only the kept policy has no cost.
    assert (scores["climb"], scores["timid"]) == pytest.approx((0, 0.48), abs=1e-6)


def test_nothing_is_collected_or_trained_for_learners_that_are_off(study):
    root, _, printed = study
    assert "collect@" not in printed and "train_dt@" not in printed
    assert not [*(root / "data/heater/offline").iterdir(), *root.glob("models/heater/dt/*/*")]


def test_each_learner_has_its_own_name_and_params_in_mlflow(study):
    params = {run.info.run_name: run.data.params for run in mlflow_runs(study[0])[1]}
    assert params["train_online@climb-heater-0"]["train.climb.stride"] == "0.1"
    assert params["train_online@timid-heater-0"]["train.timid.stride"] == "0.01"


def test_the_report_chooses_it(study):
    with opened(study[0] / "reports/report.html") as page:
        assert "Hill climbing" in page.inner_text("h1")
        assert "Lower is better" in page.inner_text("main")
        assert page.locator("img[alt^='The learning curve']").count() == 2


def test_tuning_searches_its_own_space_for_the_lowest_cost(study):
    root, rlyard, _ = study
    rlyard("tune", "timid", "--trials", "2", "--apply")
    assert YAML().load(root / "params.yaml")["train"]["timid"]["stride"] == 0.1


def test_adding_an_algorithm_makes_no_other_stale(study):
    root, rlyard, _ = study
    shutil.copytree(PLUGINS / "climb", folder := root / "src/rlyard/agents/second")
    source = (folder / "__init__.py").read_text()
    (folder / "__init__.py").write_text(source.replace('"climb"', '"second"'))
    printed = rlyard("status", "train@climb-heater-0")
    assert "configure" in printed and "@" not in printed
