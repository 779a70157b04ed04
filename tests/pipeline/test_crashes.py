"""Finished training outlives a kill, a damaged checkpoint and a full disk."""

import os
import shutil

import psutil
import pytest
from commands import assert_all_ended, call, mlflow_runs, started, wait_until
from ruamel.yaml import YAML

from rlyard.pipeline.params.file import ParamsEdit
from rlyard.pipeline.workspace import create_workspace
from rlyard.system.files import folder_hash

pytestmark = pytest.mark.system
SETTINGS = {"train_dt.updates": 600, "train_dt.log_every": 20, "train_dt.evaluate_every": 600}


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    create_workspace(root := tmp_path_factory.mktemp("unbroken"), "tiny")
    ParamsEdit(root, SETTINGS).write()
    call(root, "rlyard", "run", "train_dt")
    assert not list(root.glob(".rlyard/resume/*"))
    return root


@pytest.fixture
def root(tmp_path, unbroken):
    """With the collected data, but nothing of the training."""
    root = shutil.copytree(unbroken, tmp_path / "study", symlinks=True)
    for made in ("models/district/dt", ".dvc/cache/runs"):
        shutil.rmtree(root / made)
    lock = YAML().load(root / "dvc.lock")
    del lock["stages"]["train_dt@district-0"]
    YAML().dump(lock, root / "dvc.lock")
    return root


def checkpoints(root, pattern="checkpoint.*"):
    return list(root.glob(f".rlyard/resume/train_dt*/*/{pattern}"))


def assert_as_unbroken(root, unbroken):
    assert folder_hash(root / "models") == folder_hash(unbroken / "models")
    assert "RUNNING" not in {run.info.status for run in mlflow_runs(root)[1]}


def test_a_kill_takes_the_stages_along_and_a_cut_off_checkpoint_costs_one_interval(root, unbroken):
    with started(root, "rlyard", "run", "train_dt") as run:
        wait_until(lambda: checkpoints(root, ".earlier-*"), run)
        family = psutil.Process(run.pid).children(recursive=True)
        run.kill()
        assert_all_ended(family)
    assert not (root / "models/district/dt/seed-0").exists()
    (file,) = checkpoints(root)
    content = file.read_bytes()
    file.unlink()
    file.write_bytes(content[: len(content) // 2])
    printed = call(root, "rlyard", "run", "train_dt")
    assert "Going back to the checkpoint before it." in printed and "Going on from" in printed
    assert_as_unbroken(root, unbroken)


@pytest.mark.skipif(os.geteuid(), reason="a small disk needs root")
@pytest.mark.parametrize("full", ["models", ".dvc/cache"])
def test_a_disk_that_is_full_for_the_outputs_loses_no_training(root, unbroken, full):
    """The first is the stage's own failure, and the second is DVC's, after the stage has ended."""
    script = (
        f"cp -r {full} ../kept && mount -t tmpfs -o size=4m none {full} && cp -r ../kept/. {full}"
    )
    script += (
        f" && (cat /dev/zero > {full}/.partial-filler; rlyard run train_dt) 2>&1; echo code $?"
    )
    printed = call(root, "unshare", "--mount", "sh", "-c", script)
    assert "code 0" not in printed and "Traceback" not in printed
    assert "train_dt@district-0 failed" in printed
    assert "Going on from update 600." in call(root, "rlyard", "run", "train_dt")
    assert_as_unbroken(root, unbroken)


def test_dvc_s_own_files_cut_off_cost_no_training(unbroken, tmp_path):
    root = shutil.copytree(unbroken, tmp_path / "study", symlinks=True)
    (root / ".dvc/tmp/rwlock").write_text("")
    text = (root / "dvc.lock").read_text()
    (root / "dvc.lock").write_text(text[: text.rindex("path: ") + 2])
    printed = call(root, "rlyard", "run", "train_dt")
    ran = {line for line in printed.splitlines() if line.startswith("•")}
    assert "dvc.lock was damaged" in printed and ran == {"• configure"}  # It is never cached.
    assert_as_unbroken(root, unbroken)


def test_a_failed_stage_is_named_and_stops_no_independent_one(root):
    (root / "stages/solve_oracle.py").write_text("raise OSError('a passing fault')")
    printed = call(root, "rlyard", "run", code=1)
    assert "✓ train_dt@district-0" in printed and "• evaluate" not in printed
    assert printed.count("a passing fault')") == 2  # It was tried again.
    summary = "solve_oracle@district failed: OSError: a passing fault"
    assert f"{summary} (log: .rlyard/logs/solve_oracle@district.log)" in printed
