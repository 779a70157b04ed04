"""`rlyard gc`, on a workspace whose one stage copies a meter file that `dvc add` tracks."""

import contextlib
import json
import shutil
import socket
import sqlite3
import time

import pytest
from commands import call, started, wait_until
from in_process import run_command
from mlflow import MlflowClient

from rlyard.pipeline.dvc.hashes import md5_of
from rlyard.pipeline.dvc.repository import open_repo
from rlyard.pipeline.lock_file import LockFile, hashes_in
from rlyard.pipeline.nightly.cleaning import steps
from rlyard.pipeline.nightly.cleaning.plan import clean_up
from rlyard.pipeline.nightly.records import list_records, record_run
from rlyard.pipeline.params.file import ParamsEdit
from rlyard.pipeline.workspace import create_workspace, exclusive
from rlyard.tracking import store
from rlyard.tracking.delivery import JournalUploader
from rlyard.tracking.journal import Journal

STAGE = {
    "cmd": "mkdir -p models/m results/_loaded && touch results/_loaded/m.json"
    " && sed s/rows/weights/ inputs/meter.csv > models/m/weights",
    "deps": ["inputs/meter.csv"],
    "outs": ["models/m", "results/_loaded/m.json"],
}


def git(root, *arguments):
    identity = ["-c", "user.name=A", "-c", "user.email=a@example.org"]
    return call(root, "git", *identity, *arguments).strip()


def train(root, number):
    (root / "inputs/meter.csv").write_text(f"rows {number}")
    with open_repo(root) as repo:
        repo.add("inputs/meter.csv")
        repo.reproduce()


def log_run(root, number):
    """Send the stage's run to MLflow as a stage does, and return its id."""
    inputs = hashes_in(LockFile(root).entries["train"], "deps")
    tags = {f"dvc.hash.{path}": md5 for path, md5 in inputs.items()}
    journal = Journal(root, "train", f"night-{number}", {"night": number}, tags)
    journal.add_artifact(root / "models/m/weights", "weights")
    journal.end("FINISHED")
    (uploader := JournalUploader(root)).deliver()
    return uploader.client.search_runs([uploader.experiment], f"params.night = '{number}'")[0]


def night(root, number, is_registered=False):
    train(root, number)
    run, commit = log_run(root, number).info.run_id, record_run(root).record.commit
    if is_registered:
        tags = {"git_commit": commit, store.WORKSPACE_TAG: store.workspace_name(root)}
        own = client(root)
        model = own.create_logged_model(own.get_run(run).info.experiment_id, "m", run, tags)
        own.log_model_artifacts(model.model_id, str(root / "models/m"))
        own.create_model_version("m", model.artifact_location, run, tags, model_id=model.model_id)


def client(root):
    return MlflowClient(store.tracking_uri(root))


def cached(root, word):
    """Return the nights whose rows, or weights, are in DVC's cache."""
    hashes = {number: md5_of(f"{word} {number}".encode()) for number in range(20)}
    folder = root / ".dvc/cache/files/md5"
    return [number for number, md5 in hashes.items() if (folder / md5[:2] / md5[2:]).exists()]


def recorded(root):
    pointers = [git(root, "show", f"{r.commit}:inputs/meter.csv.dvc") for r in list_records(root)]
    return [n for n in range(20) if md5_of(f"rows {n}".encode()) in "".join(pointers)]


def tracked(root):
    experiment = client(root).get_experiment_by_name(store.experiment_name(root)).experiment_id
    params = (run.data.params for run in client(root).search_runs([experiment]))
    return sorted(int(each["night"]) for each in params if "night" in each)


def files(root):
    kept = (
        file for top in (".dvc/cache", ".git/refs", "mlruns") for file in (root / top).rglob("*")
    )
    return {file: file.read_bytes() for file in kept if file.is_file()}


def gc(root, *options, code=0):
    return run_command(root, "gc", "--keep-days", "0", *options, code=code)


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    """Five nights, of which 1 and 2 were registered. Version 1 is the champion."""
    create_workspace(root := tmp_path_factory.mktemp("gc") / "original")
    (root / "dvc.yaml").write_text(json.dumps({"stages": {"train": STAGE}}))
    git(root, "commit", "-am", "One stage")
    owner = {store.WORKSPACE_TAG: store.workspace_name(root)}
    JournalUploader(root).client.create_registered_model("m", owner)
    for number in range(5):
        night(root, number, is_registered=number in (1, 2))
    client(root).set_registered_model_alias("m", "champion", "1")
    return root


@pytest.fixture
def root(original, tmp_path):
    return shutil.copytree(original, tmp_path / "copy")


def test_only_what_versions_and_the_workspace_need_stays(root, original):
    before, others = files(root), files(original)
    shown = gc(root)
    assert (
        "Would remove 2 old records" in shown and "Would remove 4 MLflow runs (18 bytes)" in shown
    )
    assert files(root) == before

    assert gc(root, "--yes").count("Removed") == shown.count("Would remove")
    assert cached(root, "rows") == cached(root, "weights") == [1, 2, 4]
    assert recorded(root) == tracked(root) == [1, 2, 4]
    assert len(list(root.glob("mlruns/artifacts/*/artifacts/weights"))) == 3
    assert len(list(root.glob(".dvc/cache/runs/*/*"))) == 3
    with contextlib.closing(sqlite3.connect(store.database(root))) as database:
        assert database.execute("SELECT count(*) FROM runs").fetchone() == (6,)
    assert files(original) == others  # The copy's store still has the original's paths.
    assert "nothing to remove" in gc(root, "--yes")

    with open_repo(root) as repo:
        assert not repo.status()
        git(root, "checkout", "--force", list_records(root)[0].commit)
    with open_repo(root) as repo:
        repo.checkout(force=True)
    assert (root / "models/m/weights").read_text() == "weights 1"


def test_recent_runs_stay_even_without_a_record(root):
    time.sleep(1.1)
    since = time.time()
    time.sleep(1.1)  # git's times are whole seconds.
    night(root, 5)
    train(root, 6)
    train(root, 7)
    list(clean_up(root, keep_days=(time.time() - since) / 86400))
    assert cached(root, "rows") == cached(root, "weights") == [1, 2, 5, 6, 7]
    assert recorded(root) == tracked(root) == [1, 2, 5]


def test_the_users_refs_keep_their_results_and_every_commit_keeps_its_data(root):
    def commit(number):
        train(root, number)
        git(root, "add", ".")
        git(root, "commit", "-m", str(number))

    commit(5)  # Only history has it.
    commit(6)
    git(root, "tag", "-a", "-m", "A tag", "paper")
    commit(7)
    git(root, "update-ref", "refs/exps/ab/cdef/trial", "HEAD")
    commit(8)
    git(root, "commit", "--allow-empty", "-m", "The same files")
    git(root, "branch", "idea")
    commit(9)
    git(root, "reset", "--soft", "HEAD~")  # Only the reflog has it.
    commit(10)
    for number in (11, 12):
        train(root, number)
        git(root, "stash")
    train(root, 13)
    git(root, "add", ".")
    train(root, 14)  # Nothing has it.
    train(root, 15)
    gc(root, "--yes")
    assert cached(root, "rows") == [1, 2, *range(4, 14), 15]
    assert cached(root, "weights") == [1, 2, 4, 6, 7, 8, 10, 11, 12, 13, 15]


def test_the_results_from_before_an_upgrade_stay(root):
    (folder := root / ".rlyard/earlier-files").mkdir(parents=True)
    first = list_records(root)[0].commit
    (folder / "dvc.lock.2de54b85").write_text(git(root, "show", f"{first}:dvc.lock"))
    gc(root, "--yes")
    assert cached(root, "weights") == [0, 1, 2, 4]


def test_a_worktree_that_uses_this_cache_keeps_its_uncommitted_results(root, tmp_path):
    for name in ("other", "gone"):
        git(root, "worktree", "add", "--detach", str(tmp_path / name))
    shutil.rmtree(tmp_path / "gone")
    (tmp_path / "other/.dvc/config.local").write_text(f"[cache]\ndir = {root / '.dvc/cache'}\n")
    train(tmp_path / "other", 5)
    gc(root, "--yes")
    assert cached(root, "rows") == cached(root, "weights") == [1, 2, 4, 5]


def test_old_challengers_go_only_when_asked(root):
    for number in (5, 6, 7):
        night(root, number, is_registered=True)
    client(root).set_model_version_tag("m", "3", "was_champion", "true")
    assert "Kept 3 old versions" in gc(root, "--yes")
    ParamsEdit(root, {"nightly.keep_challengers": 1}).write()
    assert "Removed 2 old challengers (m 2, 4)" in gc(root, "--yes")
    assert sorted(int(each.version) for each in client(root).search_model_versions()) == [1, 3, 5]
    assert cached(root, "weights") == recorded(root) == tracked(root) == [1, 5, 7]
    served = sorted(file.read_text() for file in root.glob("mlruns/artifacts/models/*/*/weights"))
    assert served == ["weights 1", "weights 5", "weights 7"]


@pytest.mark.parametrize("fault", ["dead", "missing", "damaged"])
def test_nothing_goes_while_the_registry_cannot_be_read(root, monkeypatch, fault):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        if fault == "dead":
            monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{closed.getsockname()[1]}")
        elif fault == "missing":
            store.database(root).unlink()
        else:
            store.database(root).write_bytes(b"Not a database." * 100)
        before = files(root)
        assert "left alone" in gc(root, "--yes")
    assert files(root) == before


def test_a_lock_file_that_is_cut_off_is_refused(root):
    (root / "dvc.lock").write_text((root / "dvc.lock").read_text().partition("uts:")[0])
    before = files(root)
    assert "dvc.lock" in gc(root, "--yes", code=2)
    assert files(root) == before


def test_records_stay_if_their_store_is_not_the_one_in_this_shell(root, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("MLFLOW_TRACKING_URI", "http://name:secret@127.0.0.1:1/")
        for name in ("MLFLOW_TRACKING_USERNAME", "MLFLOW_TRACKING_PASSWORD"):
            patch.setenv(name, "")  # rlyard moves the login there.
        for number in (5, 6):
            train(root, number)
            record_run(root)
    night(root, 7)
    assert "Kept 2 records whose versions are in http://127.0.0.1:1," in gc(root, "--yes")
    assert cached(root, "weights") == recorded(root) == [1, 2, 4, 5, 6, 7]
    gc(root, "--yes", "--former-store", "http://127.0.0.1:1")
    assert cached(root, "weights") == recorded(root) == [1, 2, 7]


def test_records_stay_until_they_are_pushed(root, tmp_path):
    git(root, "remote", "add", "origin", str(tmp_path / "away.git"))
    ParamsEdit(root, {"nightly.git_remote": "origin"}).write()
    gc(root, "--yes")
    assert cached(root, "weights") == recorded(root) == [0, 1, 2, 3, 4]


@pytest.mark.parametrize("way", ["setting", "link"])
def test_a_cache_outside_the_workspace_is_left_alone(root, tmp_path, way):
    shared = (root / ".dvc/cache").rename(tmp_path / "shared")
    if way == "link":
        (root / ".dvc/cache").symlink_to(shared)
    else:
        (root / ".dvc/config.local").write_text(f"[cache]\ndir = {shared}\n")
    before = sorted(shared.rglob("*"))
    assert "other repositories may use it" in gc(root, "--yes")
    assert sorted(shared.rglob("*")) == before


def test_a_clean_up_that_stops_anywhere_leaves_all_that_is_named(root, monkeypatch):
    """After each deletion, each record, result and folder's listing must have all its files."""
    checks = []

    def check():
        objects = {f.parent.name + f.name: f for f in root.glob(".dvc/cache/files/md5/*/*")}
        assert set(recorded(root)) <= set(cached(root, "rows")) & set(cached(root, "weights"))
        for folder in root.glob(".dvc/cache/runs/*/*"):
            (entry,) = folder.iterdir()
            assert any(md5 in entry.read_text() for md5 in objects if md5.endswith(".dir"))
        for listing in (file for md5, file in objects.items() if md5.endswith(".dir")):
            assert all(item["md5"] in objects for item in json.loads(listing.read_text()))
        checks.append(True)

    is_folder = steps._is_folder
    lines = clean_up(root, 0)
    next(lines)  # All has been decided by now.
    monkeypatch.setattr(steps, "_is_folder", lambda path: check() or is_folder(path))
    for _ in lines:
        check()
    assert len(checks) > 8


def test_state_goes_only_for_stages_that_are_gone(root):
    kept = ["logs/train.log", "logs/train/usage.json", "resume/train/key/checkpoint", "studies.db"]
    kept += ["logs/own/dvc.yaml:fit.log", "resume/own/dvc.yaml:fit/key/checkpoint"]
    (root / "own").mkdir()
    (root / "own/dvc.yaml").write_text(json.dumps({"stages": {"fit": {"cmd": "true"}}}))
    gone = [
        "logs/old@1.log",
        "logs/old@1/usage.json",
        "resume/old@1/key/checkpoint",
        "scores/a/1.json",
    ]
    for name in kept + gone:
        (file := root / ".rlyard" / name).parent.mkdir(parents=True, exist_ok=True)
        file.touch()
    assert "nothing to remove" in run_command(root, "gc", "--yes")
    gc(root, "--yes")
    assert [name for name in kept + gone if (root / ".rlyard" / name).exists()] == kept


def test_it_is_refused_during_a_run(root):
    with exclusive(root):
        assert "Another run" in call(root, "rlyard", "gc", "--yes", code=2)


@pytest.mark.system
def test_on_a_server_only_this_workspaces_runs_and_their_artifacts_go(root, tmp_path, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    monkeypatch.setenv("MLFLOW_SERVER_ENABLE_JOB_EXECUTION", "false")
    command = ["mlflow", "server", "--port", str(port), "--workers", "1"]
    command += ["--backend-store-uri", "sqlite:///server.db", "--artifacts-destination", "files"]
    with started(tmp_path, *command) as server:
        wait_until(lambda: "startup complete" in server.printed(), server)
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{port}")
        monkeypatch.setenv("MLFLOW_EXPERIMENT_NAME", "shared")
        client(root).create_registered_model("m")
        other = shutil.copytree(root, tmp_path / "other")
        ParamsEdit(other, {"nightly.name": "other"}).write()
        log_run(other, 19)
        for number in (5, 6, 7):
            night(root, number, is_registered=number == 6)
        assert "Removed 2 MLflow runs (9 bytes)" in gc(root, "--yes")
        assert tracked(root) == [6, 7, 19]
        assert len(list(tmp_path.glob("files/**/weights"))) == 4  # One is the version's.
        assert cached(root, "weights") == [1, 2, 6, 7]  # The store in mlruns/ still counts.
        client(root).delete_model_version("m", "1")  # As a person can in MLflow's UI.
        assert "Removed 1 logged model (9 bytes)" in gc(root, "--yes")
        assert tracked(root) == [7, 19] and cached(root, "weights") == [1, 2, 7]
        assert len(list(tmp_path.glob("files/**/weights"))) == 2
        assert "nothing to remove" in gc(root, "--yes")


@pytest.mark.system
def test_prefects_old_runs_go_with_their_tasks(tmp_path):
    create_workspace(root := tmp_path / "workspace", "tiny")
    for seed in (0, 1):
        call(root, "rlyard", "run", "-S", f"seeds=[{seed}]")
    scores = len(list(root.glob(".rlyard/scores/*/*")))
    assert "Removed 1 Prefect run." in gc(root, "--yes")
    assert len(list(root.glob(".rlyard/scores/*/*"))) == scores - 1
    with contextlib.closing(sqlite3.connect(root / ".rlyard/prefect/prefect.db")) as database:
        assert len(database.execute("SELECT DISTINCT flow_run_id FROM task_run").fetchall()) == 1
        assert not database.execute("PRAGMA foreign_key_check").fetchall()
    assert "Everything is up to date" in call(root, "rlyard", "run")
    assert "✓ train_dt@district-0" in call(root, "rlyard", "run", "-S", "seeds=[0]")
