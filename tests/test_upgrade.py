"""`rlyard upgrade` on a workspace that an earlier release made."""

import json
import re

import pytest
from commands import call
from test_released_workspace import released_workspace

from rlyard.compat.release_0_1.functions import read_params as read_as_released
from rlyard.compat.upgrade import (
    DUE,
    KNOWN_FILES,
    fingerprint,
    is_due,
    template_files,
    upgrade_workspace,
)
from rlyard.pipeline.params import by_task
from rlyard.pipeline.params.file import ParamsEdit, read_params
from rlyard.pipeline.params.presets import preset_values
from rlyard.pipeline.params.stage_settings import learner_settings
from rlyard.pipeline.workspace import create_workspace
from rlyard.system.errors import UserError


@pytest.fixture
def root(tmp_path):
    return released_workspace(tmp_path / "old")


def upgrade(root):
    return "\n".join(upgrade_workspace(root))


def contents(root):
    files = (file for file in root.rglob("*") if file.is_file())
    return {file: file.read_bytes() for file in files if not {".git", ".rlyard"} & {*file.parts}}


def append(file, text):
    file.write_text(edited := file.read_text() + text)
    return edited


def test_today_s_files_are_known_so_that_the_next_release_can_replace_them():
    known = json.loads(KNOWN_FILES.read_text())
    unknown = [
        n for n, file in template_files().items() if fingerprint(file) not in known.get(n, ())
    ]
    assert not unknown, "Run `python tests/workspace_files.py`."


def test_unedited_files_become_today_s_and_a_second_upgrade_does_nothing(root):
    assert DUE in call(root, "rlyard", "status")
    printed = call(root, "rlyard", "upgrade")
    assert "Removed stages/fit_mpc.py" in printed and re.search(
        "Added .*stages/configure.py", printed
    )
    assert all((root / n).read_bytes() == file.read_bytes() for n, file in template_files().items())
    assert not (root / "stages/train_dt.py").exists() and not is_due(root)
    before = contents(root)
    assert upgrade(root) == "This workspace is up to date." and contents(root) == before


def test_a_new_workspace_needs_none(tmp_path):
    create_workspace(tmp_path)
    append(tmp_path / "stages/collect.py", "# Mine.\n")
    assert not is_due(tmp_path) and upgrade(tmp_path) == "This workspace is up to date."


@pytest.mark.parametrize("preset", ["default", "tiny", "control", "full"])
def test_every_learner_keeps_its_settings(root, preset):
    edits = {"train_dt.width": 48, "train_mbmpo.horizon": 7, "collect.sequence_length": 100}
    ParamsEdit(root, preset_values(root, preset) | edits).write()
    append(root / "params.yaml", "# My note.\n")
    old, text = read_as_released(root), (root / "params.yaml").read_text()
    upgrade(root)
    new = read_params(root)
    for task in new.tasks:
        assert by_task.collect_config(new, task).sequence_length == 100
        for each in by_task.learners_of(new, task):
            if each.is_trained:
                was = old.train_marl.district if each.name == "mappo" else getattr(old, each.block)
                assert each.config.model_dump() == was.model_dump(exclude={"enabled"})
    assert new.format_version == 2 and "# My note." in (root / "params.yaml").read_text()
    assert (root / ".rlyard/earlier-params/0001.yaml").read_text() == text


def test_after_it_a_second_task_is_free_of_the_district_s_settings(root):
    upgrade(root)
    params = ParamsEdit(root, {"tasks": ["district", "Hopper-v5"]}).params
    dt = next(each for each in by_task.learners_of(params, "Hopper-v5") if each.name == "dt")
    # The list stays, since the district's default now has features. A task that lacks it uses all.
    assert learner_settings(params, dt).facts["borrowed_lists"] == ["observations"]
    assert by_task.collect_config(params, "Hopper-v5").sequence_length is None


def test_an_edited_stage_of_the_release_gets_the_task_s_own_settings(root):
    upgrade(root)
    ParamsEdit(root, {"per_task.district.district.days": 3}).write()
    assert read_as_released(root).district.days == 3


def test_edited_files_are_kept_and_named(root):
    names = ("stages/collect.py", "stages/train_dt.py", "presets/tiny.yaml")
    edited = {name: append(root / name, "# Mine.\n") for name in names}
    windows = root / "stages/report.py"  # Git's line endings are no edit.
    windows.write_bytes(windows.read_bytes().replace(b"\n", b"\r\n"))
    printed = upgrade(root)
    assert {name: (root / name).read_text() for name in names} == edited
    assert all(f"Kept {name}, which you have edited" in printed for name in names)
    new = template_files()
    assert (root / "stages/collect.py.new").read_text() == new["stages/collect.py"].read_text()
    assert windows.read_bytes() == new["stages/report.py"].read_bytes()


def test_an_edited_graph_keeps_all_that_it_needs_until_the_user_has_merged_it(root):
    append(root / "dvc.yaml", "  mine:\n    cmd: echo\n")
    before = contents(root)
    assert "dvc.yaml.new" in upgrade(root)
    assert contents(root).items() >= before.items() and is_due(root)
    merged = append(root / "dvc.yaml.new", "\n  mine:\n    cmd: echo\n")
    (root / "dvc.yaml.new").rename(root / "dvc.yaml")
    upgrade(root)
    assert (root / "dvc.yaml").read_text() == merged and (root / "stages/train.py").exists()
    assert read_params(root).format_version == 2 and not is_due(root)


def test_a_fault_in_the_params_stops_it_before_any_change(root):
    append(root / "params.yaml", "sedes: [1]\n")
    before = contents(root)
    with pytest.raises(UserError, match="Did you mean seeds"):
        upgrade(root)
    assert contents(root) == before


@pytest.mark.system
def test_an_upgraded_workspace_runs_with_an_edited_stage_and_gives_the_same_scores(root):
    call(root, "rlyard", "run", "--preset", "tiny", "-S", "evaluate.referee=false")
    scores = (root / "reports/metrics.json").read_text()
    for name in ("prepare", "collect", "evaluate", "report"):
        append(root / f"stages/{name}.py", "# Mine.\n")
    call(root, "rlyard", "upgrade")
    assert "• train_dt" in call(root, "rlyard", "run")
    assert (root / "reports/metrics.json").read_text() == scores
