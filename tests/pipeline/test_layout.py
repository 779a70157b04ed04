"""A workspace's params.yaml opens with what its own tasks use."""

import re

import pytest

from rlyard.pipeline.params.document import parse_yaml
from rlyard.pipeline.params.file import ParamsEdit, read_params
from rlyard.pipeline.params.layout import blocks_in_use
from rlyard.pipeline.params.presets import preset_values
from rlyard.pipeline.workspace import create_workspace

FIRST, LAST = ["format_version", "tasks", "seeds"], ["evaluate", "compute", "nightly"]
SITE = [*FIRST, "site", "fit_mpc", "train_apg", "tune_rules", "solve_oracle", *LAST]
CONTROL = [*FIRST, "budget", "gymnasium", "train", "train_dt", "train_mbmpo", "train_world_model"]
CONTROL += ["collect"]


@pytest.fixture
def file(tmp_path):
    create_workspace(tmp_path)
    return tmp_path / "params.yaml"


def keys_at_top(file):
    return re.findall(r"(?m)^(\w+):", file.read_text().partition(" Not in use ")[0])


def comments(file):
    text = file.read_text().partition("# What the presets")[0]
    return sorted(re.findall(r"#.*", text))


def apply(file, preset):
    ParamsEdit(file.parent, preset_values(file.parent, preset)).write_and_report()


@pytest.mark.parametrize(("preset", "expected"), [("site", SITE), ("control", CONTROL + LAST)])
def test_a_new_workspace_opens_with_its_tasks_and_their_learners(tmp_path, preset, expected):
    create_workspace(tmp_path, preset)
    assert keys_at_top(tmp_path / "params.yaml") == expected


def test_a_later_preset_moves_blocks_with_their_comments_and_can_be_taken_back(file, capsys):
    first = keys_at_top(file)
    assert first == blocks_in_use(read_params(file.parent))
    file.write_text(file.read_text().replace("\nsite:", "\n# My home.\nsite:"))
    before = comments(file)
    apply(file, "site")
    assert keys_at_top(file) == SITE and "\n\n# My home.\nsite:" in file.read_text()
    assert "Moved site, district, train_dt" in capsys.readouterr().out
    apply(file, "default")
    assert keys_at_top(file) == first and comments(file) == before


def test_a_setting_brings_a_block_up_and_only_new_tasks_send_one_down(file):
    first = keys_at_top(file)
    ParamsEdit(file.parent, {"train_dt.enabled": False, "site.export_price": 1}).write()
    assert keys_at_top(file) == first
    ParamsEdit(file.parent, {"train.learners": ["sac"]}).write()
    assert keys_at_top(file) == [*first[:4], "train", *first[4:]]
    ParamsEdit(file.parent, {"tasks": ["Pendulum-v1"]}).write()
    assert keys_at_top(file)[:5] == [*FIRST, "gymnasium", "train"]


def test_a_file_without_the_heading_keeps_its_order(file):
    file.write_text(re.sub(r"# =+ Not in use.*\n", "", file.read_text()))
    order = keys_at_top(file)
    apply(file, "site")
    assert keys_at_top(file) == order


def test_no_anchor_moves_below_its_alias(file):
    text = file.read_text().replace("  days: null", "  days: &days 30")
    file.write_text(text.replace("  generations: 60", "  generations: *days"))
    first = keys_at_top(file)
    apply(file, "site")
    values = parse_yaml(file.read_text(), "", "safe")
    assert keys_at_top(file) == first
    assert (values["tasks"], values["tune_rules"]["generations"]) == (["site"], 30)
