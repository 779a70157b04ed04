"""A `sweep` in a learner's block gives a row for each value, and a row keeps its stage."""

import contextlib
import functools
import json
import random
import re
import shutil

import pytest

from rlyard.pipeline.params.file import ParamsEdit, parse_settings, read_params
from rlyard.pipeline.params.input_checks import (
    check_inputs,
    warn_of_own_steps,
    warn_of_swept_teachers,
    warn_of_unused,
)
from rlyard.pipeline.params.learner_lists import check_lists
from rlyard.pipeline.params.presets import preset_values
from rlyard.pipeline.params.stage_settings import learner_settings
from rlyard.pipeline.params.sweeps import checked_sweep, is_row_name, rows_of
from rlyard.pipeline.params.task_learners import learner_named, learners_of
from rlyard.pipeline.params.variants import changes_of
from rlyard.pipeline.tuning.search_space import Target
from rlyard.system.errors import UserError
from rlyard.system.locations import template_folder

TASK = "Pendulum-v1"
CONTEXTS = "train.memory={algorithm: dt, sweep: {context: [1, 4, 12]}}"


@functools.cache
def control_params():
    template = template_folder()
    return ParamsEdit(template, preset_values(template, "control", {"tasks": [TASK]})).text


@pytest.fixture
def root(root):
    (root / "params.yaml").write_text(control_params())
    return root


def written(root, *settings):
    """Write these `-S` settings into params.yaml, and return its params."""
    ParamsEdit(root, parse_settings(settings)).write()
    return read_params(root)


def rows_in(params):
    return {each.name: each for each in learners_of(params, TASK) if each.row}


def stages_in(params):
    return {each.name: learner_settings(params, each) for each in learners_of(params, TASK)}


def edit_by_hand(root, old, new):
    text = (root / "params.yaml").read_text()
    assert old in text
    (root / "params.yaml").write_text(text.replace(old, new))


def test_each_value_is_a_listed_learner_with_the_other_settings_of_its_algorithm(root):
    params = written(root, CONTEXTS)
    names = ("memory-context-1", "memory-context-4", "memory-context-12")
    assert (params.train.online, params.train.learners) == (("ppo",), ("bc", "iql", *names))
    assert [each.config.context for each in rows_in(params).values()] == [1, 4, 12]
    assert {each.config.updates for each in rows_in(params).values()} == {3000}
    assert not ParamsEdit(root, {}).changed


def test_adding_removing_and_reordering_values_and_keys_leaves_the_other_stages_alone(root):
    before = stages_in(written(root, CONTEXTS, "train.memory.sweep.layers=[1, 2]"))
    same = stages_in(written(root, "train.memory.sweep={layers: [2, 1], context: [12, 1, 4]}"))
    assert same == before
    after = stages_in(params := written(root, "train.memory.sweep.context=[8, 4, 1]"))
    assert after.keys() - before.keys() == {f"memory-context-8-layers-{n}" for n in (1, 2)}
    assert all(after[name] == before[name] for name in after.keys() & before.keys())
    assert not any("context-12" in name for name in params.train.listed)


@pytest.mark.parametrize(
    ("block", "expected"),
    [
        ("{algorithm: bc, sweep: {learning_rate: [1e-5, 3e-4, 1.0]}}", "1e-5 0.0003 1"),
        ("{algorithm: dt, sweep: {keep_best: [true, false]}}", "true false"),
        ("{algorithm: dt, sweep: {target_return: [null, -200.5]}}", "null -200.5"),
        ("{algorithm: dt, sweep: {betas: [[0.9, 0.95], [0.5, 0.9]]}}", "0.9-0.95 0.5-0.9"),
        ("{algorithm: bc, sweep: {learns_from: [all, [expert, noisy]]}}", "all expert-noisy"),
        ("{sweep: {algorithm: [bc, iql]}}", "bc iql"),
    ],
)
def test_a_row_s_name_shows_its_value(root, block, expected):
    params = written(root, f"train.x={block}")
    (key,) = params.train.sweeps["x"]
    assert list(rows_in(params)) == [f"x-{key}-{value}" for value in expected.split()]
    with contextlib.chdir(root):
        check_inputs(params)  # The rows' settings differ.


def test_rows_may_differ_in_their_start_alone(root):
    start = f"models/{TASK}/bc/seed-0"
    params = written(root, f"train.x={{algorithm: ppo, sweep: {{starts_from: [null, {start}]}}}}")
    with contextlib.chdir(root):
        check_inputs(params)
    labels = [changes_of(params, each) for each in rows_in(params).values()]
    assert labels == [{"starts_from": "null"}, {"starts_from": start}]


def test_any_values_give_different_names_that_fit_a_command_and_a_path():
    rng = random.Random(0)
    texts = ["", " ", "a b", "../up", "$(ls)", "é", "日本", "1", "true", "m:Class", "x" * 300, "a."]
    simple = [*texts, 1, -1, 0.5, 1e-9, 1e22, float("inf"), True, None, [], {}]
    for _ in range(200):
        values = [*simple, rng.sample(simple, 3), {"b": rng.choice(simple), "a": 1}]
        sweep = {rng.choice(texts): rng.sample(values, 9), "k": rng.sample(values, 9)}
        names = [row.name for row in rows_of("x", checked_sweep(sweep))]
        assert len(set(names)) == 81
        assert all(is_row_name(n) and re.fullmatch(r"[\w.-]{1,120}", n, re.ASCII) for n in names)


def test_a_nested_key_may_have_dots_and_keeps_its_neighbours(root):
    block = "train.x={algorithm: mbmpo, learns_from: none, ensemble: {width: 24}}"
    nested = rows_in(written(root, block, "train.x.sweep.ensemble.max_updates=[5, 9]"))
    dotted = rows_in(written(root, "train.x.sweep={ensemble.max_updates: [5, 9]}"))
    assert list(nested) == list(dotted) == [f"x-ensemble.max_updates-{n}" for n in (5, 9)]
    ensembles = [each.config.ensemble for each in dotted.values()]
    assert [(each.width, each.max_updates) for each in ensembles] == [(24, 5), (24, 9)]


def test_rows_that_need_no_data_train_before_collect(root):
    params = written(root, "train.dreamer.sweep.learns_from=[none, expert]")
    assert "dreamer-learns_from-none" in params.train.online
    assert "dreamer-learns_from-expert" in params.train.learners


def test_a_swept_value_outranks_the_budget_the_block_and_the_task_s_own(root, caplog):
    own = f"per_task.{TASK}.train.sac={{steps: 7, width: 8}}"
    params = written(root, "train.sac={steps: 5, sweep: {steps: [1000, 2000]}}", own)
    configs = [each.config for each in rows_in(params).values()]
    assert [(each.steps, each.width) for each in configs] == [(1000, 8), (2000, 8)]
    warn_of_own_steps(params)
    assert "sac" not in caplog.text
    params = written(root, "train.sac={sweep: {batch_size: [8, 16]}}", "per_task={}")
    assert {each.config.steps for each in rows_in(params).values()} == {100_000}


def test_a_listed_sweep_has_no_row_of_its_own_until_its_sweep_is_gone(root):
    before = stages_in(read_params(root))
    assert "bc" not in stages_in(written(root, "train.bc.sweep.width=[8, 16]"))
    assert stages_in(params := written(root, "train.bc.sweep=null")) == before
    assert params.train.learners == ("bc", "iql")


def test_a_sweep_may_have_the_name_of_an_algorithm_with_its_own_stage(root):
    params = written(root, "train.learners=[ppo, dt]", "train.dt.sweep.context=[1, 2]")
    assert params.train.learners == ("dt-context-1", "dt-context-2")
    assert learner_named(params, TASK, "dt").config.context == 4


def test_a_swept_teacher_still_teaches_as_it_did_and_a_row_can_teach(root, caplog):
    before = stages_in(read_params(root))
    params = written(root, "train.ppo.sweep.clip=[0.1, 0.3]")
    assert before.items() <= stages_in(params).items()
    warn_of_swept_teachers(params)
    assert "also trained without its sweep" in caplog.text
    params = written(root, "collect.mix={medium: {policy: ppo-clip-0.3, level: medium}}")
    with contextlib.chdir(root):
        check_inputs(params)
    assert "ppo" not in stages_in(params)


def test_a_sweep_outlasts_presets_and_new_lists_and_can_be_switched_off(root):
    written(root, CONTEXTS, "train.sac.sweep.width=[8]")
    ParamsEdit(root, preset_values(root, "tiny")).write()
    assert rows_in(read_params(root))["sac-width-8"].config.steps == 400
    assert "memory-context-4" in written(root, "train.learners=[ppo]").train.learners
    rows = rows_in(written(root, "train.memory.enabled=false")).values()
    assert [each.is_trained for each in rows if each.row.sweep == "memory"] == [False] * 3


def test_plain_dvc_is_told_what_to_list_after_an_edit_of_the_values_only(root):
    written(root, CONTEXTS)
    edit_by_hand(root, "[1, 4, 12]}", "[12, 4, 1]}, width: 32")
    check_lists(read_params(root))
    edit_by_hand(root, "[12, 4, 1]", "[12, 4, 2]")
    with pytest.raises(UserError, match="lack memory-context-2, and still have memory-c") as error:
        check_lists(read_params(root))
    advice = re.search(r"train\.learners to \[(.*?)]", str(error.value))[1]
    edit_by_hand(root, ", ".join(read_params(root).train.learners), advice)
    check_lists(read_params(root))


TEN = json.dumps(list(range(1, 11)))


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("train.dt.sweep.contxt=[1, 2]", "unknown key train.dt.sweep.contxt. Did you mean context"),
        ("train.dt.sweep.context=[1, 0]", "train.dt.sweep.context is 0, but should be at least 1"),
        ("train.dt.sweep.heads=[2, 3]", "multiple of heads.* with heads: 3 from train.dt.sweep"),
        ("train.dt.sweep.dropout=[0.1, 1e-1]", "dropout has the value 0.1 twice"),
        ("train.dt.sweep.context=[]", "context has no values"),
        ("train.dt.sweep.context=", "context has no values"),
        ("train.dt.sweep.context=1,4", r"in brackets: \[1,4]"),
        ("train.dt.sweep=[1, 4]", "should give keys and their values"),
        ("train.dt.sweep={}", "should give keys and their values"),
        ("train.dt.sweep.seed=[1, 2]", "List the seeds in `seeds`"),
        (f"train.dt.sweep={{context: {TEN}, layers: {TEN}, updates: {TEN}}}", "1,000 combinations"),
        ("train.dt.sweeps.context=[1, 2]", "sweeps, which should be sweep"),
        ("train_dt.sweep.context=[1, 2]", r"Move it to train\.dt\.sweep"),
        ("train.sweep.context=[1, 2]", "belongs in a learner's block"),
        ("train.x.sweep.context=[1, 2]", "give x an algorithm"),
        ("train.my-dt={algorithm: dt, sweep: {context: [1]}}", "letters, digits and _"),
        ("train.bc.sweep.learns_from=[all, exprt]", "sweep.learns_from: .* Did you mean expert"),
        ("train.bc.sweep.learns_from=[all, null]", "come to the same settings"),
        ("train.memory-context-4.width=8", "Its settings are in train.memory"),
        (f"per_task.{TASK}.train.memory.sweep.context=[2]", "the same on every task"),
        (f"per_task.{TASK}.train.memory-context-4.width=8", "Give the block of memory"),
    ],
)
def test_a_faulty_sweep_is_refused_before_anything_is_written(root, setting, message):
    with pytest.raises(UserError, match=message), contextlib.chdir(root):
        check_inputs(ParamsEdit(root, parse_settings([CONTEXTS, setting])).params)


def test_a_block_that_nothing_lists_is_named(root, caplog):
    warn_of_unused(written(root, CONTEXTS, "train.wide={algorithm: dt, width: 256}"))
    assert caplog.messages == ["train.wide is not used, since train.learners doesn't name it."]


def test_the_user_s_own_algorithm_is_swept_by_its_constructor_s_parameters(root):
    for folder in ("controllers", "stages"):
        (root / folder).mkdir()
    shutil.copy(template_folder() / "examples/cross_entropy.py", root / "controllers")
    block = "train.cem={algorithm: 'cross_entropy:CrossEntropy', sweep: {spread: [0.1, 1]}}"
    with contextlib.chdir(root):
        check_inputs(params := written(root, block))
        assert stages_in(params)["cem-spread-0.1"].params["train.cem"] == {"spread": 0.1}
        with pytest.raises(UserError, match="Did you mean spread"):
            check_inputs(written(root, "train.cem.sweep={sprad: [1, 2]}"))


def test_a_row_is_tuned_in_its_sweep_s_block_and_keeps_its_own_value(root):
    params = written(root, CONTEXTS)
    with pytest.raises(UserError, match="Name one of its rows: memory-context-1, "):
        Target.of(params, "memory", None)
    target = Target.of(params, "memory-context-4", None)
    assert target.block == "train.memory"
    assert target.space([]).keys() == Target.of(params, "dt", None).space([]).keys() - {"context"}
    with pytest.raises(UserError, match="sweep sets that key"):
        target.space(["context=1..9"])


def test_a_variant_is_labelled_by_what_differs_from_the_plain_learner(root):
    params = written(
        root,
        CONTEXTS,
        "train.learners=[ppo, bc, wide, picky, bold]",
        "train.wide={algorithm: dt, width: 256, context: 4}",
        "train.picky={algorithm: bc, learns_from: [expert]}",
        "train.bold={algorithm: ppo, learning_rate: 1e-2}",
    )
    changes = {each.name: changes_of(params, each) for each in learners_of(params, TASK)}
    assert changes["wide"] == {"width": "256"}
    assert changes["picky"] == {"learns_from": "expert"}
    assert changes["bold"].items() >= {"learning_rate": "0.01", "steps": "100000"}.items()
    assert changes["memory-context-12"] == {"context": "12"}
    assert changes["ppo"] == changes["dt"] == {}
