"""Journals into a real MLflow store."""

import json
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from commands import call
from mlflow import MlflowClient
from mlflow.exceptions import MlflowException

from rlyard.tracking import store
from rlyard.tracking.delivery import PARENT_TAG, JournalUploader
from rlyard.tracking.journal import Journal, journals_folder
from rlyard.tracking.relay import relay

pytestmark = pytest.mark.xdist_group("mlflow")


@pytest.fixture(scope="module")
def empty_store(tmp_path_factory):
    """Made once, as MLflow's migrations take seconds."""
    root = tmp_path_factory.mktemp("store")
    JournalUploader(root)
    return root / "mlruns"


@pytest.fixture
def root(tmp_path, empty_store):
    return shutil.copytree(empty_store, tmp_path / "workspace" / "mlruns").parent


def runs(root):
    client = MlflowClient(store.tracking_uri(root))
    found = client.search_runs([client.get_experiment_by_name("rlyard").experiment_id])
    return client, {run.info.run_name.partition(" ")[0]: run for run in found}


def test_a_running_stage_is_delivered_bit_by_bit_and_only_once(root):
    uploader, journal = (
        JournalUploader(root),
        Journal(root, "train", "one", {"a.b": 2}, {"dvc.hash.x": "h"}),
    )
    for step in range(3):
        journal(step, {"loss": 1 / (step + 1), "my rule?/score": 1.0})
        uploader.deliver()
    assert runs(root)[1]["train"].info.status == "RUNNING"
    journal.end("FINISHED")
    Journal(root, "evaluate", "one", {}, {}).end("FAILED")
    uploader.deliver()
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
    JournalUploader(root).deliver()
    found = runs(root)[1]
    assert [run.info.status for run in found.values()] == ["KILLED"] * 2
    assert found["train"].data.metrics == {"loss": 2.0}


def test_a_moved_workspace_opens_old_artifacts_and_saves_new_ones(root, tmp_path):
    def keep(where, stage):
        (tmp_path / "note.txt").write_text(stage)
        journal = Journal(where, stage, stage, {}, {})
        journal.add_artifact(tmp_path / "note.txt", "note.txt")
        journal.end("FINISHED")
        JournalUploader(where).deliver()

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
    JournalUploader(root).deliver()
    assert runs(root)[1]["train"].info.status == "FINISHED"


def test_a_line_that_a_full_disk_cut_off_costs_that_event_alone(root):
    journal = Journal(root, "train", "one", {}, {})
    journal(0, {"loss": 3.0})
    (events,) = journals_folder(root).glob("*/events.jsonl")
    events.write_bytes(events.read_bytes()[:-9])
    journal(1, {"loss": 2.0})
    journal.end("FINISHED")
    JournalUploader(root).deliver()
    client, found = runs(root)
    assert [m.value for m in client.get_metric_history(found["train"].info.run_id, "loss")] == [2]


def undelivered(root):
    return sorted(root.glob("mlruns/undelivered/*"))


def history(root, stage, name="loss"):
    client, found = runs(root)
    return [m.value for m in client.get_metric_history(found[stage].info.run_id, name)]


def open_journal(root):
    """A uploader, and the journal of a running stage whose first metric it has delivered."""
    uploader, journal = JournalUploader(root), Journal(root, "train", "one", {}, {})
    journal(0, {"loss": 3.0})
    uploader.deliver()
    return uploader, journal


def finish(root, uploader, journal):
    """The stage logs on and ends, and another follows it. Each step is delivered twice."""
    for step in (
        lambda: journal(1, {"loss": 2.0}),
        lambda: Journal(root, "evaluate", "one", {}, {}).end("FINISHED"),
        lambda: journal.end("FINISHED"),
    ):
        step()
        uploader.deliver()
        uploader.deliver()
    JournalUploader(root).deliver()
    found = runs(root)[1]
    assert found["evaluate"].info.status == found["pipeline"].info.status == "FINISHED"
    assert not list(journals_folder(root).iterdir())


def test_a_deleted_run_stops_no_other_and_its_journal_can_be_sent_again(root, capsys):
    uploader, journal = open_journal(root)
    uploader.client.delete_run(runs(root)[1]["train"].info.run_id)
    finish(root, uploader, journal)
    assert "train" not in runs(root)[1]
    assert capsys.readouterr().err.count("train is incomplete: its run was deleted") == 1

    (kept,) = undelivered(root)
    assert "its run was deleted" in (kept / "reason.txt").read_text()
    kept.rename(journals_folder(root) / kept.name)
    uploader.deliver()
    assert history(root, "train") == [3, 2]


def test_a_run_that_is_restored_while_its_stage_runs_misses_nothing(root):
    uploader, journal = open_journal(root)
    uploader.client.delete_run(run := runs(root)[1]["train"].info.run_id)
    journal(5, {"other": 1.0})
    uploader.deliver()
    uploader.client.restore_run(run)
    finish(root, uploader, journal)
    assert history(root, "train", "other") == [1] and not undelivered(root)


@pytest.mark.parametrize("deleted", ["parent run", "experiment"])
def test_a_stage_outlives_its_deleted_parent_or_experiment(root, capsys, deleted):
    uploader, journal = open_journal(root)
    if deleted == "experiment":
        uploader.client.delete_experiment(uploader.experiment)
    else:
        uploader.client.delete_run(runs(root)[1]["pipeline"].info.run_id)
    finish(root, uploader, journal)
    assert history(root, "train") == [3, 2] and runs(root)[1]["train"].info.status == "FINISHED"
    (told,) = [line for line in capsys.readouterr().err.splitlines() if "was deleted" in line]
    assert deleted in told and not undelivered(root)


def test_tracking_goes_on_after_mlflow_gc_has_removed_the_experiment(root, capsys):
    uploader, journal = open_journal(root)
    uploader.client.delete_experiment(uploader.experiment)
    uri = store.tracking_uri(root)
    call(root, "mlflow", "gc", "--backend-store-uri", uri, "--tracking-uri", uri)
    assert uploader.client.get_experiment_by_name("rlyard") is None
    finish(root, uploader, journal)
    assert capsys.readouterr().err.count("its run was deleted") == len(undelivered(root)) == 1


@pytest.mark.parametrize(
    ("file", "old", "new", "told"),
    [
        ("events.jsonl", '"format_version": 2', '"format_version": 3', "needs a newer rlyard"),
        ("events.jsonl", '"stage"', "\0\0", "first line is damaged"),
        ("events.jsonl", '"tags"', '"tabs"', "first line is damaged"),
        ("events.jsonl", '"one"', "\"it's' one\"", "refused to create its run"),
        ("delivered.json", "", "", "delivered.json is damaged"),
    ],
)
def test_an_unreadable_journal_is_kept_and_stops_no_other(root, capsys, file, old, new, told):
    journal = Journal(root, "train", "one", {}, {})
    (folder,) = journals_folder(root).iterdir()
    (folder / file).touch()
    (folder / file).write_text((folder / file).read_text().replace(old, new))
    finish(root, JournalUploader(root), journal)
    assert capsys.readouterr().err.count(told) == 1
    assert '"loss": 2.0' in (undelivered(root)[0] / "events.jsonl").read_text()


@pytest.mark.parametrize(
    ("event", "told"),
    [
        ({"kind": "metrics", "step": 0}, "a damaged line"),
        ({"kind": "metrics", "time": 1, "step": 2**70, "metrics": {"a": 1}}, "a damaged line"),
        ({"kind": "end", "time": 1, "status": "FINISHEX"}, "a damaged line"),
        ({"kind": "metrics", "time": 1, "step": 0, "metrics": {"a": "high"}}, "a value of a,"),
        ({"kind": "metrics", "time": 1, "step": 0, "metrics": {"a": None}}, "a value of a,"),
        ({"kind": "artifact", "time": 1, "name": "gone.txt"}, "the artifact gone.txt"),
    ],
)
def test_a_bad_event_costs_that_event_alone(root, capsys, event, told):
    uploader, journal = open_journal(root)
    (events,) = journals_folder(root).glob("*/events.jsonl")
    journal(0, {"before": 1.0})
    events.write_text(f"{events.read_text()}{json.dumps(event)}\n")
    finish(root, uploader, journal)
    assert history(root, "train") == [3, 2] and history(root, "train", "before") == [1]
    assert runs(root)[1]["train"].info.status == "FINISHED"
    assert capsys.readouterr().err.count(told) == len(undelivered(root)) == 1


def test_awkward_names_and_values_cost_no_other(root, capsys):
    params = {"a?": 1, "a!": 2, "file": "caf\udce9.csv"}  # The first two become one name.
    journal = Journal(root, "train", "one", params, {"my tag?": "x"})
    journal(0, {"nan": float("nan"), "inf": float("inf")})
    finish(root, JournalUploader(root), journal)
    train = runs(root)[1]["train"].data
    assert train.params == {"a_": "1", "file": "caf\\udce9.csv"} and train.tags["my tag_"] == "x"
    assert train.metrics.keys() == {"nan", "inf", "loss"}
    assert capsys.readouterr().err.count("a value of a_,") == 1


def test_a_server_that_goes_down_during_a_stage_loses_nothing(root, monkeypatch):
    uploader, journal = open_journal(root)
    journal(1, {"loss": 2.0})
    journal.end("FINISHED")
    with socket.socket() as closed, monkeypatch.context() as patch:
        closed.bind(("127.0.0.1", 0))  # It doesn't listen, so it refuses every connection.
        patch.setenv("no_proxy", "127.0.0.1")
        patch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
        patch.setattr(
            uploader, "client", MlflowClient(f"http://127.0.0.1:{closed.getsockname()[1]}")
        )
        with pytest.raises(MlflowException, match="refused"):
            uploader.deliver()
    uploader.deliver()
    assert history(root, "train") == [3, 2] and not undelivered(root)


def test_a_journal_that_must_wait_for_the_artifact_store_holds_up_no_other(root, tmp_path):
    uploader, journal = open_journal(root)
    (tmp_path / "note.txt").write_text("kept")
    journal.add_artifact(tmp_path / "note.txt", "note.txt")
    journal.end("FINISHED")
    Journal(root, "evaluate", "one", {}, {}).end("FINISHED")
    (obstacle := Path(store.artifact_location(root))).write_text("not a folder")
    with pytest.raises(OSError):
        uploader.deliver()
    assert runs(root)[1]["evaluate"].info.status == "FINISHED"
    obstacle.unlink()
    uploader.deliver()
    assert [file.read_text() for file in obstacle.rglob("note.txt")] == ["kept"]
    assert history(root, "train") == [3] and not undelivered(root)


@pytest.mark.system
def test_relays_that_open_a_new_store_together_do_not_race(tmp_path):
    for name in "abc":
        Journal(tmp_path, name, name, {}, {}).end("FINISHED")
    with relay(tmp_path), relay(tmp_path), relay(tmp_path):
        pass
    client = MlflowClient(store.tracking_uri(tmp_path))
    found = client.search_runs([client.get_experiment_by_name("rlyard").experiment_id])
    assert sorted(run.info.run_name for run in found if PARENT_TAG in run.data.tags) == [*"abc"]
