"""The order of dvc.yaml's stages, and running them."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from commands import call

from rlyard.pipeline.dvc.graph import check_targets, stages_to_run
from rlyard.pipeline.running.job_order import JobQueue, PlannedJob
from rlyard.pipeline.running.runner import Runner, StageFailed
from rlyard.pipeline.workspace import create_workspace
from rlyard.system.errors import UserError


def test_targets_bring_what_they_need(tmp_path):
    create_workspace(tmp_path / "new")
    teachers = ["fit_mpc@district", "train_apg@district-0", "tune_rules@district"]
    assert stages_to_run(tmp_path / "new", ["collect"]) == {
        "configure": [],
        "prepare@district": ["configure"],
        **{teacher: ["configure", "prepare@district"] for teacher in teachers},
        "collect@district": sorted(["configure", "prepare@district", *teachers]),
    }
    with pytest.raises(UserError, match="Did you mean train_"):
        stages_to_run(tmp_path / "new", ["train_td"])
    with pytest.raises(UserError, match="gives best_response nothing to do"):
        stages_to_run(tmp_path / "new", ["best_response"])
    check_targets(tmp_path / "new", ["best_response"])  # A preset may be about to give it some.


MEET = """
import os, pathlib, sys, time
here, other, patience = sys.argv[1:]
pathlib.Path(here + ".running").touch()
deadline = time.monotonic() + float(patience)
while not (met := os.path.exists(other + ".running")) and time.monotonic() < deadline:
    time.sleep(0.05)
pathlib.Path(here).write_text(f"{met} {os.environ['OMP_NUM_THREADS']}")
if not met:
    os.remove(here + ".running")
"""


@pytest.mark.parametrize(("jobs", "patience"), [(2, 120), (1, 3)])
def test_stages_run_side_by_side_up_to_the_limit(tmp_path, jobs, patience):
    call(tmp_path, "dvc", "init", "--no-scm")
    (tmp_path / "meet.py").write_text(MEET)
    pairs = ("ab", "ba")
    stages = {x: {"cmd": f"python meet.py {x} {y} {patience}", "outs": [x]} for x, y in pairs}
    stages["dies"] = {"cmd": "kill -9 $$"}
    (tmp_path / "dvc.yaml").write_text(json.dumps({"stages": stages}))
    queue = JobQueue(dict.fromkeys("ab", PlannedJob([])), jobs)
    with Runner(tmp_path) as runner, ThreadPoolExecutor(2) as pool:
        while names := queue.take("here"):
            list(pool.map(runner.run, names))
            for name in names:
                queue.finish(name)
        with pytest.raises(StageFailed, match=r"ended by signal 9.* memory .*--jobs"):
            runner.run("dies")
    assert [(tmp_path / name).read_text() for name in "ab"] == [f"{jobs == 2} 1"] * 2


def test_training_stages_side_by_side_get_different_gpus(tmp_path, monkeypatch):
    create_workspace(tmp_path)
    (tmp_path / "meet.py").write_text(MEET.replace("OMP_NUM_THREADS", "CUDA_VISIBLE_DEVICES"))
    stages = {f"train_{x}": {"cmd": f"python meet.py {x} {y} 120"} for x, y in ("ab", "ba")}
    (tmp_path / "dvc.yaml").write_text(json.dumps({"stages": stages}))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "2,5")
    with Runner(tmp_path) as runner, ThreadPoolExecutor(2) as pool:
        list(pool.map(runner.run, stages))
    assert {(tmp_path / name).read_text() for name in "ab"} == {"True 2", "True 5"}


def test_a_lock_whose_process_id_another_program_has_is_dropped(tmp_path):
    create_workspace(tmp_path)
    (tmp_path / ".dvc/tmp").mkdir()
    held = {"write": {"data/district/prepared": {"pid": 1, "cmd": "dvc repro"}}}
    (tmp_path / ".dvc/tmp/rwlock").write_text(json.dumps(held))
    assert list(stages_to_run(tmp_path, ["prepare"])) == ["configure", "prepare@district"]
    assert "dvc repro" not in "".join(f.read_text() for f in tmp_path.glob(".dvc/tmp/rwlock"))
    (tmp_path / "dvc.lock").write_text("<<<<<<< HEAD\nschema: '2.0'\n=======\n")
    with pytest.raises(UserError, match=r"dvc\.lock"):
        stages_to_run(tmp_path)
