"""What each command does in a workspace of an earlier release, until that is upgraded."""

import os
import shutil

import pytest
from commands import call
from released_2 import STORED, TASKS, unpack_workspace
from test_released_workspace import released_workspace

from rlyard.migrations.old_scripts import UPGRADE_IS_DUE
from rlyard.migrations.workspace import (
    UPDATE_IS_OFFERED,
    is_due,
    refuse_old_workspace,
    upgrade_before_run,
    upgrade_workspace,
)
from rlyard.pipeline.params.file import read_params
from rlyard.pipeline.workspace import create_workspace
from rlyard.system.errors import UserError
from rlyard.system.files import files_in, folder_hash
from rlyard.system.locations import PACKAGE

LINE = f"error: {UPGRADE_IS_DUE}\n"


@pytest.fixture
def root(tmp_path):
    return released_workspace(tmp_path / "old", "2")


def edit(file, old, new):
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new, 1))


@pytest.mark.parametrize("release", ["1", "2"])
def test_every_old_script_stops_with_one_line(release):
    root = STORED.with_name(release) / "workspace"
    for script in root.glob("stages/*.py"):
        assert call(root, "python", "-B", script.relative_to(root), code=1) == LINE


@pytest.mark.system
def test_an_old_flow_stops_when_a_scheduler_imports_it(root):
    assert call(root, "python", "-c", "import flows.pipeline", code=1) == LINE


def test_a_script_of_the_user_s_own_still_runs(root):
    (root / "stages/mine.py").write_text("import rlyard\ndef run_stage(): print(1)\nrun_stage()")
    assert call(root, "python", "stages/mine.py") == "1\n"


@pytest.mark.parametrize("command", [["status"], ["tune", "dt"], ["serve"]], ids=str)
def test_a_command_that_needs_the_pipeline_says_that_an_upgrade_is_due(root, command):
    assert call(root, "rlyard", *command, code=2) == LINE
    assert not call(root, "git", "status", "--porcelain")


def test_a_run_upgrades_around_edits_that_are_not_to_scripts(root):
    edit(root / "params.yaml", "seeds: [0]", "seeds: [7]")
    edit(root / "dvc.yaml", "- stages/report.py\n", "- stages/report.py\n      - logo\n")
    edit(root / "stages/collect.py", "\nimport", "\n# Slow.\nimport")
    (root / "presets/site.yaml").write_text("seeds: [1]\n")
    printed = "\n".join(upgrade_before_run(root))
    assert "Upgrading this workspace" in printed and "stages/train.py" in printed
    assert read_params(root).seeds == (7,) and "- logo\n" in (root / "dvc.yaml").read_text()
    assert (root / "presets/site.yaml").read_text().endswith("seeds: [1]\n")
    assert "# Slow.\n" in (root / "stages/collect.py").read_text()
    assert refuse_old_workspace(root) == list(upgrade_before_run(root))
    assert set(refuse_old_workspace(root)) <= {UPDATE_IS_OFFERED}


@pytest.mark.parametrize("name", ["stages/evaluate.py", "flows/pipeline.py"])
def test_a_run_changes_nothing_if_a_script_was_edited(root, name):
    edit(root / name, "\nfrom rlyard", "\nimport my_hooks\nfrom rlyard")
    printed = call(root, "rlyard", "run", "-S", "seeds=[3]", code=2)
    assert f"you have edited {name}. Type `rlyard upgrade`" in printed
    assert call(root, "git", "status", "--porcelain") == f" M {name}\n"
    assert "+import my_hooks" in "\n".join(upgrade_workspace(root))
    assert call(root, "git", "status", "--porcelain") == f" M {name}\n?? {name}.new\n"
    edit(root / f"{name}.new", "\nfrom rlyard", "\nimport my_hooks\nfrom rlyard")
    (root / f"{name}.new").rename(root / name)
    assert list(upgrade_before_run(root)) and not is_due(root)
    assert "import my_hooks" in (root / name).read_text()


@pytest.mark.parametrize("named", ["src/rlyard/tasks", "${train_own.learners[0]}"])
def test_a_stage_of_the_user_s_that_names_what_goes_holds_up_the_upgrade(root, named):
    with (root / "dvc.yaml").open("a") as graph:
        graph.write(f"\n  mine:\n    cmd: echo\n    deps:\n      - {named}\n")
    with pytest.raises(UserError, match=r"you have edited dvc\.yaml"):
        list(upgrade_before_run(root))
    assert "which is gone after the upgrade" in "\n".join(upgrade_workspace(root))
    edit(root / "dvc.yaml", f"echo\n    deps:\n      - {named}\n", "echo\n")
    assert list(upgrade_before_run(root)) and "  mine:\n" in (root / "dvc.yaml").read_text()


@pytest.mark.parametrize("target", [PACKAGE, "/no/such/install"], ids=["installed", "gone"])
def test_the_link_leaves_the_folder_and_the_index_and_staged_work_stays(root, target):
    (root / "src/rlyard").unlink()
    (root / "src/rlyard").symlink_to(target)
    (root / "notes.txt").write_text("Staged.")
    call(root, "git", "add", "notes.txt")
    (root / "notes.txt").write_text("Not yet staged.")
    list(upgrade_workspace(root))
    staged = call(root, "git", "diff", "--cached", "--name-status")
    assert staged == "A\tnotes.txt\nD\tsrc/rlyard\n" and not os.path.lexists(root / "src")
    assert call(root, "git", "show", ":notes.txt") == "Staged."


def test_a_real_folder_in_the_link_s_place_stays(root):
    (root / "src/rlyard").unlink()
    (root / "src/rlyard").mkdir()
    (root / "src/rlyard/mine.py").touch()
    list(upgrade_workspace(root))
    assert (root / "src/rlyard/mine.py").exists() and not is_due(root)


def test_a_new_workspace_commits_no_path_of_the_machine(tmp_path):
    create_workspace(tmp_path, "site")
    entries = call(tmp_path, "git", "ls-files", "--stage").splitlines()
    assert len(entries) > 40 and {each.split()[0] for each in entries} == {"100644"}
    for path in (tmp_path, PACKAGE.parents[1]):
        call(tmp_path, "git", "grep", "--fixed-strings", path, "HEAD", code=1)


@pytest.mark.system
def test_a_clone_of_a_workspace_runs_under_plain_dvc(tmp_path):
    create_workspace(tmp_path / "mine", "tiny")
    call(tmp_path, "git", "clone", "mine", "theirs")
    shutil.rmtree(tmp_path / "mine")
    call(tmp_path / "theirs", "dvc", "repro", "tune_rules")
    assert files_in(tmp_path / "theirs/models/district/hourly_rule")


@pytest.mark.system
def test_stored_policies_are_used_with_no_upgrade(tmp_path):
    root = unpack_workspace(tmp_path / "study")
    shutil.copytree(TASKS / "site/policies/mpc", root / "models/site/mpc")
    before = folder_hash(root / "stages"), (root / "params.yaml").read_bytes()
    call(root, "rlyard", "export", "dt", "--task", "district", "--to", tmp_path / "dt.onnx")
    readings = STORED / "control/next-readings.jsonl"
    printed = call(root, "sh", "-c", f"rlyard control mpc < {readings}")
    assert printed.count("\n{") >= len(readings.read_text().splitlines()) - 1
    assert (folder_hash(root / "stages"), (root / "params.yaml").read_bytes()) == before


@pytest.mark.system
def test_plain_dvc_stops_with_the_line_and_the_upgrade_restores_what_it_deleted(tmp_path):
    root = unpack_workspace(tmp_path / "study")
    call(root, "git", "init")
    stages = ("train_dt@district-0", "configure")
    call(root, "dvc", "commit", "--force", *stages)  # The stored workspace has no cache.
    before = {name: folder_hash(root / name) for name in ("data", "models", "reports")}
    for target in stages:
        assert LINE in call(root, "dvc", "repro", "--force", "--single-item", target, code=255)
    assert not (root / "models/district/dt/seed-0").exists()
    assert "Restored " in call(root, "rlyard", "upgrade")
    assert {name: folder_hash(root / name) for name in before} == before
