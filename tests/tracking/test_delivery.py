"""Journals into a real MLflow store."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from mlflow import MlflowClient

from rlyard.tracking import store
from rlyard.tracking.delivery import PARENT_TAG, Courier
from rlyard.tracking.journal import Journal, journals_folder
from rlyard.tracking.relay import relay

pytestmark = pytest.mark.xdist_group("mlflow")


@pytest.fixture(scope="module")
def empty_store(tmp_path_factory):
    """Made once, as MLflow's migrations take seconds."""
    root = tmp_path_factory.mktemp("store")
    Courier(root)
    return root / "mlruns"


@pytest.fixture
def root(tmp_path, empty_store):
    return shutil.copytree(empty_store, tmp_path / "workspace" / "mlruns").parent


def runs(root):
    client = MlflowClient(store.tracking_uri(root))
    found = client.search_runs([client.get_experiment_by_name("rlyard").experiment_id])
    return client, {run.info.run_name.partition(" ")[0]: run for run in found}


def test_a_running_stage_is_delivered_bit_by_bit_and_only_once(root):
    courier, journal = Courier(root), Journal(root, "train", "one", {"a.b": 2}, {"dvc.hash.x": "h"})
    for step in range(3):
        journal(step, {"loss": 1 / (step + 1), "my rule?/score": 1.0})
        courier.deliver()
    assert runs(root)[1]["train"].info.status == "RUNNING"
    journal.end("FINISHED")
    Journal(root, "evaluate", "one", {}, {}).end("FAILED")
    courier.deliver()
    client, found = runs(root)
    train = found["train"]
    assert [m.step for m in client.get_metric_history(train.info.run_id, "loss")] == [0, 1, 2]
    assert (train.data.params, train.data.tags["dvc.hash.x"]) == ({"a.b": "2"}, "h")
    assert train.data.tags[PARENT_TAG] == found["pipeline"].info.run_id
    statuses = {name: run.info.status for name, run in found.items()}
    assert statuses == {"train": "FINISHED", "evaluate": "FAILED", "pipeline": "FAILED"}
    assert not list(journals_folder(root).iterdir())


def test_a_stage_killed_outright_is_corrected_at_the_next_start(root):
    script = (
        "import os, pathlib, sys; from rlyard.tracking.journal import Journal\n"
        "journal = Journal(pathlib.Path(sys.argv[1]), 'train', 'one', {}, {})\n"
        "journal(5, {'loss': 2.0}); os.kill(os.getpid(), 9)"
    )
    assert subprocess.run([sys.executable, "-c", script, root]).returncode == -9
    Courier(root).deliver()
    found = runs(root)[1]
    assert [run.info.status for run in found.values()] == ["KILLED"] * 2
    assert found["train"].data.metrics == {"loss": 2.0}


def test_a_moved_workspace_opens_old_artifacts_and_saves_new_ones(root, tmp_path):
    def keep(where, stage):
        (tmp_path / "note.txt").write_text(stage)
        journal = Journal(where, stage, stage, {}, {})
        journal.add_artifact(tmp_path / "note.txt", "note.txt")
        journal.end("FINISHED")
        Courier(where).deliver()

    keep(root, "before")
    moved = root.rename(tmp_path / "moved")
    keep(moved, "after")
    client, found = runs(moved)
    for stage in ("before", "after"):
        copy = client.download_artifacts(found[stage].info.run_id, "note.txt", str(tmp_path))
        assert Path(copy).read_text() == stage
    assert not root.exists()


def test_a_store_that_is_out_of_reach_loses_nothing(root, monkeypatch, capfd):
    with monkeypatch.context() as patch:
        patch.setenv("MLFLOW_TRACKING_URI", "unreachable://store")
        with relay(root):
            Journal(root, "train", "one", {}, {}).end("FINISHED")
    assert "The next run will send it" in capfd.readouterr().err
    Courier(root).deliver()
    assert runs(root)[1]["train"].info.status == "FINISHED"


def test_a_line_that_a_full_disk_cut_off_costs_that_event_alone(root):
    journal = Journal(root, "train", "one", {}, {})
    journal(0, {"loss": 3.0})
    (events,) = journals_folder(root).glob("*/events.jsonl")
    events.write_bytes(events.read_bytes()[:-9])
    journal(1, {"loss": 2.0})
    journal.end("FINISHED")
    Courier(root).deliver()
    client, found = runs(root)
    assert [m.value for m in client.get_metric_history(found["train"].info.run_id, "loss")] == [2]


@pytest.mark.system
def test_relays_that_open_a_new_store_together_do_not_race(tmp_path):
    for name in "abc":
        Journal(tmp_path, name, name, {}, {}).end("FINISHED")
    with relay(tmp_path), relay(tmp_path), relay(tmp_path):
        pass
    client = MlflowClient(store.tracking_uri(tmp_path))
    found = client.search_runs([client.get_experiment_by_name("rlyard").experiment_id])
    assert sorted(run.info.run_name for run in found if PARENT_TAG in run.data.tags) == [*"abc"]
