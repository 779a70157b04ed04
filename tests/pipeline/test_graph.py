"""dvc.yaml's dependencies, and the running of its stages."""

import ast
import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grimp
import pytest
from commands import call
from dvc.repo import Repo
from ruamel.yaml import YAML

from rlyard.pipeline.graph import check_targets, stages_to_run
from rlyard.pipeline.runner import Runner, StageFailed
from rlyard.pipeline.workspace import create_workspace
from rlyard.system.errors import UserError

ROOT = Path(__file__).parents[2]
STAGES = YAML().load(ROOT / "dvc.yaml")["stages"]
# These import every learner's settings and every rule, but only to check params.yaml.
CHECKERS = {"rlyard.pipeline.params", "rlyard.pipeline.marl_params", "rlyard.pipeline.inputs"}
CHECKERS |= {"rlyard.pipeline.needs", "rlyard.pipeline.teacher_params"}


@pytest.fixture(scope="module")
def imports():
    return grimp.build_graph("rlyard", cache_dir=None)


@pytest.mark.parametrize("stage", STAGES)
def test_a_stage_depends_on_all_the_code_that_it_imports(imports, stage):
    deps = STAGES[stage].get("do", STAGES[stage])["deps"]
    script = ast.parse((ROOT / deps[0]).read_text())
    pending = {node.module for node in ast.walk(script) if isinstance(node, ast.ImportFrom)}
    texts = [node.value for node in ast.walk(script) if isinstance(node, ast.Constant)]
    pending |= {
        str(text).partition(":")[0] for text in texts
    }  # What it calls in a side environment.
    pending, reached = pending & imports.modules, set()
    while pending:
        reached.add(module := pending.pop())
        if module not in CHECKERS:
            pending |= imports.find_modules_directly_imported_by(module) - reached
    files = [Path("src", *module.split(".")).with_suffix(".py") for module in reached]
    files = [file for file in files if (ROOT / file).exists()]  # Packages hold only a docstring.
    assert len(files) > 10 and "envs/core" in deps
    assert [file for file in files if not any(file.is_relative_to(dep) for dep in deps)] == []


def test_targets_bring_what_they_need(tmp_path):
    create_workspace(tmp_path / "new")
    teachers = ["fit_mpc@district", "train_apg@district-0", "tune_rules@district"]
    assert stages_to_run(tmp_path / "new", ["collect"]) == {
        "prepare@district": [],
        **{teacher: ["prepare@district"] for teacher in teachers},
        "collect@district": sorted(["prepare@district", *teachers]),
    }
    with pytest.raises(UserError, match="Did you mean train_"):
        stages_to_run(tmp_path / "new", ["train"])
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
    with Runner(tmp_path, jobs, total=3) as runner, ThreadPoolExecutor(2) as pool:
        list(pool.map(runner.run, "ab"))
        with pytest.raises(StageFailed, match=r"ended by signal 9.* memory .*--jobs"):
            runner.run("dies")
    assert [(tmp_path / name).read_text() for name in "ab"] == [f"{jobs == 2} 1"] * 2


def test_training_stages_side_by_side_get_different_gpus(tmp_path, monkeypatch):
    create_workspace(tmp_path)
    (tmp_path / "meet.py").write_text(MEET.replace("OMP_NUM_THREADS", "CUDA_VISIBLE_DEVICES"))
    stages = {f"train_{x}": {"cmd": f"python meet.py {x} {y} 120"} for x, y in ("ab", "ba")}
    (tmp_path / "dvc.yaml").write_text(json.dumps({"stages": stages}))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "2,5")
    with Runner(tmp_path, jobs=2, total=2) as runner, ThreadPoolExecutor(2) as pool:
        list(pool.map(runner.run, stages))
    assert {(tmp_path / name).read_text() for name in "ab"} == {"True 2", "True 5"}


def test_a_lock_whose_process_id_another_program_has_is_dropped(tmp_path):
    create_workspace(tmp_path)
    (tmp_path / ".dvc/tmp").mkdir()
    held = {"write": {"data/district/prepared": {"pid": 1, "cmd": "dvc repro"}}}
    (tmp_path / ".dvc/tmp/rwlock").write_text(json.dumps(held))
    assert stages_to_run(tmp_path, ["prepare"]) == {"prepare@district": []}
    assert "dvc repro" not in "".join(f.read_text() for f in tmp_path.glob(".dvc/tmp/rwlock"))
    (tmp_path / "dvc.lock").write_text("<<<<<<< HEAD\nschema: '2.0'\n=======\n")
    with pytest.raises(UserError, match=r"dvc\.lock"):
        stages_to_run(tmp_path)


def test_remembering_parsed_yaml_gives_plain_dvc_s_lock_and_sees_each_edit(tmp_path):
    stages = {x: {"cmd": f"echo ${{n}} > {x}", "params": ["n", "odd"], "outs": [x]} for x in "ab"}
    locks = []
    for module in ("dvc", "rlyard.pipeline.quick_dvc"):
        (root := tmp_path / module).mkdir()
        Repo.init(str(root), no_scm=True).close()
        (root / "dvc.yaml").write_text(json.dumps({"stages": stages}))
        for n, target in enumerate("ab"):
            (root / "params.yaml").write_text(f"n: {n}\nodd: {{7: 1e-6, 8: b:c, 9: [no, '1', ~]}}")
            call(root, "python", "-m", module, "repro", target)
        locks.append((root / "dvc.lock").read_text())
    assert locks[0] == locks[1] and (root / "b").read_text() == "1\n"
    assert "'b'" in (root / ".dvc/tmp/parsed-dvc.lock.txt").read_text()
