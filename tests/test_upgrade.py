"""`rlyard upgrade` on a workspace that an earlier release made."""

import json
import re

import pytest
from commands import call
from hypothesis import given, settings
from hypothesis import strategies as st
from test_released_workspace import STORED, released_workspace

from rlyard.migrations.merging import meaning, merge
from rlyard.migrations.old_scripts import KNOWN_FILES, UPGRADE_IS_DUE
from rlyard.migrations.plan import fingerprint, template_files
from rlyard.migrations.workspace import is_due, upgrade_workspace
from rlyard.pipeline.params import by_task, task_learners
from rlyard.pipeline.params.document import dump_yaml, parse_yaml, set_value
from rlyard.pipeline.params.file import ParamsEdit, read_params
from rlyard.pipeline.params.presets import read_preset
from rlyard.pipeline.params.stage_settings import learner_settings
from rlyard.pipeline.workspace import create_workspace
from rlyard.system.errors import UserError


@pytest.fixture
def root(tmp_path):
    return released_workspace(tmp_path / "old")


@pytest.fixture(params=["1", "2"])
def any_root(request, tmp_path):
    """A workspace of each release."""
    if request.param == "1":
        return released_workspace(tmp_path / "old")
    return released_workspace(tmp_path / "old", "2")


def replace(file, old, new):
    text = file.read_text()
    assert old in text
    file.write_text(text.replace(old, new, 1))


def today(name):
    return template_files()[name].read_text()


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
    assert call(root, "rlyard", "status", code=2) == f"error: {UPGRADE_IS_DUE}\n"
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
    document = parse_yaml((root / "params.yaml").read_text(), "")
    for key, value in (read_preset(root, preset) | edits).items():
        set_value(document, key, value)
    (root / "params.yaml").write_text(dump_yaml(document))
    append(root / "params.yaml", "# My note.\n")
    text = (root / "params.yaml").read_text()
    old = json.loads((STORED / "settings.json").read_text())[preset]
    upgrade(root)
    new = read_params(root)
    for task in new.tasks:
        assert by_task.collect_config(new, task).sequence_length == 100
        for each in task_learners.learners_of(new, task):
            if each.is_trained:
                assert each.config == type(each.config)(**old[each.block])
    assert new.format_version == 3 and "# My note." in (root / "params.yaml").read_text()
    assert (root / ".rlyard/earlier-params/0001.yaml").read_text() == text


def test_after_it_a_second_task_is_free_of_the_district_s_settings(root):
    upgrade(root)
    params = ParamsEdit(root, {"tasks": ["district", "Hopper-v5"]}).params
    dt = next(each for each in task_learners.learners_of(params, "Hopper-v5") if each.name == "dt")
    # The list stays, since the district's default now has features. A task that lacks it uses all.
    assert learner_settings(params, dt).borrowed_lists == ("observations",)
    assert by_task.collect_config(params, "Hopper-v5").sequence_length is None


def test_comments_layout_and_line_ends_are_no_edits_and_the_comments_stay(any_root):
    names = ("dvc.yaml", "flows/pipeline.py", "presets/tiny.yaml", "stages/collect.py")
    replace(any_root / "dvc.yaml", "  collect:\n", "\n\n  collect:   # Slow.\n")
    replace(any_root / "dvc.yaml", "  report:\n", "  # For the paper.\n  report:\n")
    for name in names:
        file = any_root / name
        file.write_text(f"# Ours.\n{file.read_text()}# Mine.\n", "utf-8-sig", newline="\r\n")
        file.chmod(0o600)
    assert is_due(any_root) and "up to date" not in upgrade(any_root)
    for name in names:
        text = (any_root / name).read_text("utf-8-sig")
        assert meaning(name, text) == meaning(name, today(name))
        assert text.startswith("# Ours.\n") and text.endswith("\n# Mine.\n")
        assert b"\r\n" in (any_root / name).read_bytes()
        assert (any_root / name).stat().st_mode & 0o777 == 0o600
    graph = (any_root / "dvc.yaml").read_text()
    assert "  # For the paper.\n  report:\n" in graph
    assert re.search("\n  collect: +# Slow", graph)
    assert not is_due(any_root) and upgrade(any_root) == "This workspace is up to date."


def test_real_edits_are_merged(any_root):
    graph = any_root / "dvc.yaml"
    replace(graph, "      - stages/report.py\n", "      - stages/report.py\n      - logo.png\n")
    append(graph, "\n  mine: # My stage.\n    cmd: 'echo # not a comment'\n")
    append(any_root / "presets/smoke.yaml", "fit_mpc.horizon: 6\n")
    (any_root / "presets/tiny.yaml").rename(shared := any_root.parent / "tiny.yaml")
    (any_root / "presets/tiny.yaml").symlink_to(shared)
    upgrade(any_root)
    expected = parse_yaml(today("dvc.yaml"), "", "safe")
    expected["stages"]["mine"] = {"cmd": "echo # not a comment"}
    expected["stages"]["report"]["deps"].append("logo.png")
    assert meaning("dvc.yaml", graph.read_text()) == meaning("dvc.yaml", json.dumps(expected))
    assert graph.read_text().count("# My stage.") == graph.read_text().count("# not a") == 1
    smoke = parse_yaml((any_root / "presets/smoke.yaml").read_text(), "")
    assert smoke == dict(parse_yaml(today("presets/smoke.yaml"), "")) | {"fit_mpc.horizon": 6}
    assert shared.read_text() == today("presets/tiny.yaml") and not is_due(any_root)


def test_an_edit_to_a_script_is_merged_unless_it_uses_a_name_that_is_gone():
    steps = "".join(f"step({number})\n" for number in range(12))
    origin, new = f"size = 1\n{steps}", f"width = 1\n{steps}"
    assert merge("a.py", f"{origin}print(2)\n", origin, new) == f"{new}print(2)\n"
    assert merge("a.py", f"{origin}print(size)\n", origin, new) is None


@settings(max_examples=15)
@given(st.sampled_from(["prefect.yaml", "stages/prepare.py", ".dvcignore"]), st.randoms())
def test_a_comment_on_any_line_is_carried_over(name, random):
    origin = next(iter(json.loads(KNOWN_FILES.read_text())[name].values()))
    lines = origin.splitlines()
    for number in range(3):
        lines.insert(random.randint(0, len(lines)), f"# Note {number}.")
    merged = merge(name, "\n".join(lines), origin, today(name))
    assert meaning(name, merged) == meaning(name, today(name))
    assert [merged.count(f"# Note {number}.") for number in range(3)] == [1, 1, 1]


def test_a_script_whose_edits_do_not_fit_is_kept_until_the_user_has_moved_them(root):
    names = ("stages/collect.py", "stages/train_dt.py")
    edited = {name: append(root / name, "print('mine')\n") for name in names}
    windows = root / "stages/report.py"  # Git's line endings are no edit.
    windows.write_bytes(windows.read_bytes().replace(b"\n", b"\r\n"))
    printed = call(root, "rlyard", "upgrade", code=1)
    assert "+print('mine')" in printed and "Then remove stages/train_dt.py" in printed
    assert printed.count("+print('mine')") == printed.count("A setting now goes in params") == 2
    assert "No file was replaced" in upgrade(root)
    assert {name: (root / name).read_text() for name in names} == edited
    assert append(root / "stages/collect.py.new", "print(1)\n").startswith(today(names[0]))
    (root / "stages/collect.py.new").rename(root / "stages/collect.py")
    (root / "stages/train_dt.py").unlink()
    upgrade(root)
    assert windows.read_text() == today("stages/report.py") and not is_due(root)
    assert (root / "stages/collect.py").read_text().endswith("print(1)\n")


def test_a_graph_whose_edits_do_not_fit_keeps_all_that_it_needs_until_it_is_merged(root):
    replace(root / "dvc.yaml", "python stages/train_dt.py", "nice python stages/train_dt.py")
    before = contents(root)
    assert "dvc.yaml.new" in upgrade(root)
    assert contents(root).items() >= before.items() and is_due(root)
    merged = append(root / "dvc.yaml.new", "\n  mine:\n    cmd: echo\n")
    assert "No file was replaced" in upgrade(root)
    (root / "dvc.yaml.new").rename(root / "dvc.yaml")
    upgrade(root)
    assert (root / "dvc.yaml").read_text() == merged and (root / "stages/train.py").exists()
    assert read_params(root).format_version == 3 and not is_due(root)


def test_deleting_stages_from_today_s_graph_does_not_make_it_old(tmp_path):
    create_workspace(tmp_path)
    graph = parse_yaml(today("dvc.yaml"), "", "safe")
    graph["stages"] = dict(list(graph["stages"].items())[:4])
    (tmp_path / "dvc.yaml").write_text(json.dumps(graph))
    assert not is_due(tmp_path)


def test_a_fault_in_the_params_stops_it_before_any_change(root):
    append(root / "params.yaml", "sedes: [1]\n")
    before = contents(root)
    with pytest.raises(UserError, match="Did you mean seeds"):
        upgrade(root)
    assert contents(root) == before
