"""Rewriting a user's file changes only what was asked for."""

import json
import shutil
import stat

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rlyard.pipeline.params.document import UNSET, dump_yaml, parse_yaml, set_value
from rlyard.pipeline.params.file import ParamsEdit, read_params, tidy
from rlyard.system.files import atomic_folder, write_text
from rlyard.system.locations import template_folder

SHARING = """\
a: &base  # About a.
  x: &one 1  # About x.
  inner: &inner {y: 2, deep: {z: 3}}
  plain:
    y: 4
b: *base
c: &more
  <<: *base
  x: 5
d: {<<: [*more, {w: 6}], other: *inner}
e: {x: *one, inner: *inner}
"""
INNER_KEYS = ["x", "w", "new.y", "inner", "inner.y", "inner.deep.z", "plain.y", "other.y"]


@pytest.fixture
def root(tmp_path):
    shutil.copy(template_folder() / "params.yaml", tmp_path)
    return tmp_path


def mode_of(path):
    return stat.S_IMODE(path.stat().st_mode)


def add_per_task(root, text):
    file = root / "params.yaml"
    file.write_text(file.read_text().replace("per_task: {}", f"per_task:\n{text}"))


def change_plainly(block, parts, value, is_top=True):
    first, *rest = parts
    if value is not UNSET:
        if rest:
            change_plainly(block.setdefault(first, {}), rest, value)
        else:
            block[first] = value
    elif first in block and not rest:
        del block[first]
    elif first in block:
        change_plainly(block[first], rest, value, False)
        if not (block[first] or is_top):
            del block[first]


@given(
    st.lists(
        st.tuples(st.sampled_from("abcde"), st.sampled_from(INNER_KEYS), st.booleans()),
        min_size=1,
        max_size=6,
    )
)
def test_a_change_reaches_only_the_place_that_it_names(changes):
    expected = json.loads(json.dumps(parse_yaml(SHARING, "", "safe")))
    document = parse_yaml(SHARING, "")
    for top, key, removes in changes:
        value = UNSET if removes else {"y": 9} if key == "inner" else 9
        set_value(document, f"{top}.{key}", value)
        change_plainly(expected, [top, *key.split(".")], value)
        assert parse_yaml(dump_yaml(document), "", "safe") == expected


def test_comments_and_the_other_aliases_stay():
    set_value(document := parse_yaml(SHARING, ""), "a.plain.y", 9)
    text = dump_yaml(document)
    assert text.count("# About x.") == 1 and text.index("# About x.") < text.index("b:")
    assert "<<: *base" in text and "id0" not in text


@pytest.mark.parametrize("second", ["*quick", "{<<: *quick}"])
@pytest.mark.parametrize("task", ["Pendulum-v1", "CartPole-v1"])
def test_a_setting_for_one_task_leaves_a_task_that_shares_its_block(root, second, task):
    add_per_task(
        root, f"  Pendulum-v1: &quick\n    train_dt: {{updates: 500}}\n  CartPole-v1: {second}\n"
    )
    ParamsEdit(root, {f"per_task.{task}.train_dt.updates": 7}).write()
    updates = {name: own["train_dt"]["updates"] for name, own in read_params(root).per_task.items()}
    assert updates == {"Pendulum-v1": 500, "CartPole-v1": 500} | {task: 7}


def test_a_key_in_capitals_is_corrected_in_a_merged_block(root):
    file = root / "params.yaml"
    text = file.read_text().replace("tune_rules: ", "tune_rules: &rules")
    text = text.replace("train:    ", "train:\n  slow: {<<: *rules, algorithm: hourly_rule}")
    file.write_text(text.replace("  generations: 60", "  Generations: 60"))
    assert "tune_rules.Generations as generations" in tidy(root)
    assert read_params(root).tune_rules.generations == 60


@pytest.mark.parametrize("link", [None, "symlink_to", "hardlink_to"])
def test_params_keep_their_permissions_links_and_line_ends(root, link):
    file = real = root / "params.yaml"
    real.write_text(real.read_text().replace("engine: fast", "engine: Fast"), newline="\r\n")
    real.chmod(0o640)
    if link:
        getattr(file, link)(real := file.rename(root / "shared.yaml"))
    assert tidy(root)
    ParamsEdit(root, {"collect.seed": 4}).write_and_report()
    assert file.samefile(real) and file.is_symlink() == (link == "symlink_to")
    text = real.read_bytes()
    assert b"seed: 4\r\n" in text and text.count(b"\r") == text.count(b"\n")
    assert mode_of(real) == 0o640
    assert [mode_of(copy) for copy in root.glob(".rlyard/earlier-params/*")] == [0o600] * 2


def test_an_output_keeps_its_permissions_and_link_but_never_changes_dvc_s_cache(tmp_path):
    for name, mode, expected in [("private", 0o600, "new"), ("cached", 0o444, "old")]:
        (target := tmp_path / name).write_text("old")
        target.chmod(mode)
        (link := tmp_path / f"to-{name}").symlink_to(target)
        write_text(link, "new")
        assert (link.read_text(), target.read_text(), mode_of(target)) == ("new", expected, mode)
    (tmp_path / "policy").mkdir(0o700)
    with atomic_folder(tmp_path / "policy") as draft:
        (draft / "weights").touch()
    assert mode_of(tmp_path / "policy") == 0o700
