"""The upgrade folds `train_own` into `train`, and each learner keeps its settings."""

import pytest
from commands import call
from hypothesis import given
from hypothesis import strategies as st

from rlyard.migrations.outputs import rename_locked_stages
from rlyard.migrations.train_own import fold_in_params, fold_in_preset, refuse_train_own
from rlyard.migrations.workspace import is_due, upgrade_workspace
from rlyard.pipeline.params.document import dump_yaml, parse_yaml
from rlyard.pipeline.params.file import ParamsEdit, read_params
from rlyard.pipeline.params.presets import preset_values
from rlyard.pipeline.workspace import create_workspace
from rlyard.system.errors import UserError

PARAMS = """\
format_version: 2
tasks: [Pendulum-v1, CartPole-v1]
seeds: [0]

train:                          # Baselines.
  learners: [bc]
  online: []

train_own:                      # Another spelling of train.
  learners: [wide, iql]         # Mine.
  # The best so far.
  wide:
    algorithm: dt
    width: 128                  # Twice the usual.

# For each task.
per_task:
  Pendulum-v1:
    train_own:
      wide: {layers: 1}         # It is enough.
    train:
      bc: {updates: 7}
  CartPole-v1:
    train_own: {iql: {updates: 9}}
"""


def values(text):
    return parse_yaml(text, "", "safe")


def test_lists_blocks_and_comments_move():
    text, notes = fold_in_params(PARAMS)
    wide = {"algorithm": "dt", "width": 128}
    assert values(text)["train"] == {"learners": ["bc", "wide", "iql"], "online": [], "wide": wide}
    assert values(text)["per_task"] == {
        "Pendulum-v1": {"train": {"bc": {"updates": 7}, "wide": {"layers": 1}}},
        "CartPole-v1": {"train": {"iql": {"updates": 9}}},
    }
    assert "train_own" not in text and "Another spelling" not in text
    assert notes == ["  Moved wide, iql from train_own to train."]
    assert "  # The best so far.\n  wide:\n" in text and "128  # Twice the usual.\n" in text
    assert "\n\n# For each task.\nper_task:\n" in text
    assert [text.count(each) for each in ("# Mine.", "# It is enough.", "# Baselines.")] == [1] * 3
    assert fold_in_params(text) == (text, [])


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (
            "train: {learners: [a], a: &x {width: 1}}\n"
            "train_own: {learners: [b], b: {<<: *x, k: 2}}",
            "train: {learners: [a, b], a: {width: 1}, b: {width: 1, k: 2}}",
        ),
        (
            "train_own: {learners: [b], b: &x {width: 1}}\ntrain_dt: *x\ntrain: {learners: []}",
            "train_dt: {width: 1}\ntrain: {learners: [b], b: {width: 1}}",
        ),
        (
            "train: {learners: &none [], online: *none}\ntrain_own: {learners: [b]}",
            "train: {learners: [b], online: []}",
        ),
        (
            "per_task:\n  A: &x {train_own: {b: {k: 1}}}\n  B: {<<: *x, train: {a: {k: 2}}}",
            "per_task: {A: {train: {b: {k: 1}}}, B: {train: {a: {k: 2}, b: {k: 1}}}}",
        ),
        (
            "per_task:\n  A.1: {train: &x {a: {}}, train_own: {b: {}}}\n  B: {train: *x}",
            "per_task: {A.1: {train: {a: {}, b: {}}}, B: {train: {a: {}}}}",
        ),
    ],
)
def test_a_block_that_an_alias_shares_changes_in_one_place_only(before, after):
    text, _ = fold_in_params(f"# Mine.\n{before}\n")
    assert values(text) == values(after) and text.startswith("# Mine.\n")


def test_the_layout_of_a_released_file_stays():
    text = "train:\n  learners: []  # A.\n\ntrain_own:\n  learners: [b]\n\n# B.\nper_task: {}\n"
    assert fold_in_params(text)[0] == "train:\n  learners: [b] # A.\n\n# B.\nper_task: {}\n"


def test_an_alias_stays_where_it_can():
    text = "train_dt: &x {width: 1}\ntrain: {learners: []}\ntrain_own: {learners: [b], b: *x}\n"
    assert "b: *x" in fold_in_params(text)[0]


NAMES = st.lists(st.sampled_from("abcd"), unique=True)


@given(NAMES, NAMES, NAMES, NAMES)
def test_a_learner_keeps_the_block_of_the_list_that_named_it(listed, own, blocks, own_blocks):
    own = [name for name in own if name not in listed]
    groups = {
        "train": {name: {"from": "train"} for name in blocks},
        "train_own": {name: {"from": "train_own"} for name in own_blocks},
    }
    before = {"per_task": {"T": parse_yaml(dump_yaml(groups), "")}}
    before["train"] = {"learners": listed} | groups["train"]
    before["train_own"] = {"learners": own} | groups["train_own"]
    after = values(fold_in_params(dump_yaml(before))[0])
    assert after["train"]["learners"] == listed + own
    for name in listed + own:
        expected = groups["train_own" if name in own else "train"].get(name)
        assert after["train"].get(name) == after["per_task"]["T"]["train"].get(name) == expected


def test_two_different_learners_of_one_name_are_refused():
    both = "train: {learners: [a], a: {width: 1}}\ntrain_own: {learners: [a], a: {width: 2}}\n"
    with pytest.raises(UserError, match=r"both use the name a. Give the learner in train_own"):
        fold_in_params(both)
    assert values(fold_in_params(both.replace("2", "1"))[0])["train"]["learners"] == ["a"]


@pytest.mark.parametrize(
    "before",
    [
        "train.learners: [bc]\ntrain_own.learners: [b]  # Mine.\n",
        "train:\n  learners: [bc]\ntrain_own:\n  learners: [b]  # Mine.\n",
        "train:\n  learners: [bc]\ntrain_own.learners: [b]  # Mine.\n",
    ],
)
def test_a_preset_lists_the_learners_of_both(tmp_path, before):
    create_workspace(tmp_path)
    more = "train_own.b.algorithm: iql\nper_task.district: {train_own: {b: {updates: 5}}}\n"
    (tmp_path / "presets/mine.yaml").write_text(text := fold_in_preset(before + more, "mine.yaml"))
    params = ParamsEdit(tmp_path, preset_values(tmp_path, "mine")).params
    assert params.train.names == ("bc", "b") and "# Mine." in text
    assert params.written("per_task", "district") == {"train": {"b": {"updates": 5}}}


def test_a_preset_that_listed_a_learner_is_still_taken_back(tmp_path):
    create_workspace(tmp_path)
    (tmp_path / "presets/mine.yaml").write_text("train_own.learners: [wide]\n")
    record = (
        "\n# What the presets in use have changed. `--preset` reads this to take a preset back.\n"
        "#| mine:\n#|   train_own.learners: {was: [iql], now: [wide, iql]}\n"
        "#|   train_own.wide.width: {now: 128}\n"
    )
    (tmp_path / "params.yaml").write_text(PARAMS + record)
    with pytest.raises(UserError, match=r"train_own is now part of train. Type `rlyard upgrade`"):
        read_params(tmp_path)
    assert "In presets/mine.yaml, wrote train" in "\n".join(upgrade_workspace(tmp_path))
    assert (tmp_path / "presets/mine.yaml").read_text() == "train.learners: [wide]\n"
    assert read_params(tmp_path).train.names == ("bc", "wide", "iql") and not is_due(tmp_path)
    train = ParamsEdit(tmp_path, preset_values(tmp_path, "default")).params.written("train")
    assert train["learners"] == ["bc", "iql"] and train["wide"] == {"algorithm": "dt"}


def test_dvc_s_lock_follows_the_learners_that_move(tmp_path):
    commands = {"train@a-T-0": 1, "train_own@a-T-0": 2, "train@b-T-0": 3, "train_own@b-T-0": 4}
    lock = {"schema": "2.0", "stages": {name: {"cmd": each} for name, each in commands.items()}}
    (tmp_path / "dvc.lock").write_text(dump_yaml(lock))
    rename_locked_stages(tmp_path, ["a"])
    stages = values((tmp_path / "dvc.lock").read_text())["stages"]
    assert (stages["train@a-T-0"], stages["train@b-T-0"]) == ({"cmd": 2}, {"cmd": 3})


def test_a_command_that_names_it_is_told_what_to_type(tmp_path):
    create_workspace(tmp_path)
    printed = call(tmp_path, "rlyard", "run", "-S", "train_own.learners=[cem]", code=2)
    assert "Type `-S train.learners` in place of `-S train_own.learners`." in printed
    with pytest.raises(UserError, match="Type `train@cem-district-0` in place"):
        refuse_train_own(["collect", "train_own@cem-district-0"])
    with pytest.raises(UserError, match=r"Type `-S per_task.A.train.b.k` in place"):
        refuse_train_own([], ["per_task.A.train_own.b.k=1"])
    refuse_train_own(["train", "train_owned"], ["train.train_own.width=train_own"])
