"""DVC's own commands in a workspace."""

import json
import shutil

import pytest
from commands import call, mlflow_runs

from rlyard.pipeline.params.file import ParamsEdit
from rlyard.pipeline.workspace import create_workspace

pytestmark = pytest.mark.system


@pytest.fixture(scope="module")
def committed(tmp_path_factory):
    create_workspace(root := tmp_path_factory.mktemp("habits"), "tiny")
    ParamsEdit(root, {"evaluate.referee": False}).write()
    for setting in (("user.name", "rlyard"), ("user.email", "rlyard@localhost")):
        call(root, "git", "config", *setting)
    call(root, "rlyard", "run")
    call(root, "git", "add", ".")
    call(root, "git", "commit", "-m", "Run")
    return root


@pytest.fixture
def root(tmp_path, committed):
    return shutil.copytree(committed, tmp_path / "study", symlinks=True)


def test_experiments_of_each_kind_reach_dvc_s_tables_and_the_workspace_s_store(root):
    call(root, "dvc", "exp", "run", "--temp", "-n", "temp", "-S", "train_dt.updates=21")
    call(root, "dvc", "exp", "run", "--queue", "-n", "queued", "-S", "train_dt.updates=22")
    call(root, "dvc", "exp", "run", "--run-all")
    call(root, "dvc", "queue", "stop")
    call(root, "dvc", "exp", "run", "-n", "here", "-S", "train_dt.updates=23")
    shown = json.loads(call(root, "dvc", "exp", "show", "--json"))[1]["experiments"]
    client, runs = mlflow_runs(root)
    trained = {r.data.params.get("train_dt.updates"): r.info for r in runs}
    for experiment in shown:
        data = experiment["revs"][0]["data"]
        info = trained[str(data["params"]["params.yaml"]["data"]["train_dt"]["updates"])]
        assert info.status == "FINISHED" and client.list_artifacts(info.run_id, "policy")
        assert data["metrics"]["reports/metrics.json"]["data"]["district"]["dt"]["test"] > 0
    assert {experiment["name"] for experiment in shown} == {"temp", "queued", "here"}
    changed = json.loads(call(root, "dvc", "metrics", "diff", "--json"))["reports/metrics.json"]
    assert {name.split(".")[1] for name in changed} == {"dt"}
    call(root, "dvc", "plots", "show")
    assert "Validation score by target return" in (root / "dvc_plots/index.html").read_text()
    assert "dvc_plots" not in call(root, "git", "status", "--short")


def test_a_clone_that_pulls_has_nothing_to_retrain(root, tmp_path):
    call(root, "dvc", "remote", "add", "--default", "shelf", tmp_path / "shelf")
    call(root, "git", "commit", "-am", "Add a remote")
    call(root, "dvc", "push")
    call(tmp_path, "git", "clone", root, "clone")
    call(tmp_path / "clone", "dvc", "pull")
    assert "Everything is up to date." in call(tmp_path / "clone", "rlyard", "run")
