"""Presets in any order, over what the user has set."""

import pytest

from rlyard.pipeline.params import task_learners
from rlyard.pipeline.params.file import ParamsEdit, read_params
from rlyard.pipeline.params.presets import preset_values, read_preset
from rlyard.system.errors import UserError

HOME = {"site.data": "inputs/home.csv", "site.import_price": 0.3, "site.currency": "EUR"}
HOME["site.battery"] = {"capacity": 10, "power": 5}


def apply(root, *steps):
    """Each step is a preset's name, or the values of -S. Returns the last params."""
    for step in steps:
        edit = ParamsEdit(root, preset_values(root, step) if isinstance(step, str) else step)
        edit.write()
    return edit.params


def trained(params, task):
    return {each.name for each in task_learners.learners_of(params, task) if each.is_trained}


def forget_record(root):
    """Make the file as an earlier release left it."""
    text = (root / "params.yaml").read_text()
    (root / "params.yaml").write_text(text.partition("\n# What the presets")[0])


def test_a_preset_of_sizes_replaces_any_other_and_default_gives_the_first_file(root):
    file, names = root / "params.yaml", ["tiny", "smoke", "full"]
    original, alone = file.read_text(), {}
    for name in names:
        alone[name] = ParamsEdit(root, preset_values(root, name)).params.written()
    assert alone["tiny"]["train_marl"]["tasks"] == [] and not alone["tiny"]["fit_mpc"]["enabled"]
    assert alone["smoke"]["best_response"]["against"] == ["blue"]
    for name in ["smoke", "tiny", "full", "tiny", "smoke", "full", "smoke", "smoke"]:
        assert apply(root, name).written() == alone[name]
    apply(root, "default")
    assert file.read_text() == original


@pytest.mark.parametrize("steps", ["control tiny", "site smoke full", "heat smoke", "site heat"])
def test_default_takes_back_a_problem_that_is_still_the_preset_s(root, steps):
    original = read_params(root).written()
    assert apply(root, *steps.split(), "default").written() == original


def test_sizes_reach_a_learner_that_the_same_command_lists(root):
    ParamsEdit(root, preset_values(root, "tiny", {"train.learners": ["bc"]})).write()
    learner = task_learners.learner_named(read_params(root), "district", "bc")
    assert learner.config.updates == read_preset(root, "tiny")["train.bc.updates"]


def test_a_problem_s_preset_replaces_another(root):
    names = ["site", "heat", "control"]
    alone = {n: ParamsEdit(root, preset_values(root, n)).params.written() for n in names}
    for name in ["site", "heat", "control", "heat", "site", "control", "site"]:
        assert apply(root, name).written() == alone[name]


@pytest.mark.parametrize("has_record", [True, False])
def test_a_home_stays_a_home_at_every_size(root, has_record):
    home = apply(root, "site", HOME)
    if not has_record:
        forget_record(root)
    for name, updates in [("smoke", 60), ("full", 2000), ("default", 500)]:
        params = apply(root, name)
        assert params.tasks == ("site",) and params.site == home.site
        assert trained(params, "site") == trained(home, "site")
        assert params.train_marl.tasks == params.best_response.against == ()
        assert params.train_apg.updates == updates
    assert apply(root, "tiny", "default").written() == home.written()


@pytest.mark.parametrize("has_record", [True, False])
def test_a_study_keeps_its_tasks_and_teachers(root, has_record):
    own = {"tasks": ["Acrobot-v1"], "collect.mix.expert.noise": 0.2, "train.ppo.steps": 10**6}
    study = apply(root, "control", own | {"evaluate.controllers.mine": "mine:make"})
    if not has_record:
        forget_record(root)
    for name, seeds, episodes, steps in [("smoke", 1, 15, 20000), ("full", 3, 150, 10**6)]:
        params = apply(root, name)
        assert (params.tasks, params.train.names) == (study.tasks, study.train.names)
        assert (params.collect.mix, params.evaluate) == (study.collect.mix, study.evaluate)
        assert params.train_mbmpo.learns_from == ()
        sizes = len(params.seeds), params.collect.episodes, params.train.ppo.steps
        assert sizes == (seeds, episodes, steps)
    assert apply(root, "default").written() == study.written()


def test_heat_keeps_its_rules_its_sets_and_its_teacher(root):
    heat = apply(root, "heat")
    for name, days in [("smoke", 28), ("tiny", 3), ("full", None)]:
        params = apply(root, name)
        assert params.district == heat.district.model_copy(update={"days": days})
        assert params.per_task == heat.per_task and "apg" in trained(params, "district")


@pytest.mark.parametrize(
    "own",
    [
        {"train_marl.tasks": [], "train_mbmpo.enabled": False, "district.days": 90},
        {"tasks": [], "train_marl.tasks": ["netdefence"], "best_response.against": ["red"]},
        {"logs.district": "inputs/log.pkl", "collect.episodes": 0, "district.rules": "citylearn-3"},
        {"train_marl.crew": {"environment": "a:b"}, "train_marl.tasks": ["crew"]},
        {"train.learners": ["ppo", "bc", "iql"], "tasks": ["Pendulum-v1", "CartPole-v1"]},
    ],
    ids=lambda own: next(iter(own)),
)
def test_what_the_user_chose_outlives_every_size(root, own):
    before = apply(root, own)
    for name in ("tiny", "smoke", "full"):
        params = apply(root, name)
        assert (params.tasks, params.train.names) == (before.tasks, before.train.names)
        assert set(params.train_marl.tasks) <= set(before.train_marl.tasks)
        assert params.train_marl.tasks == before.train_marl.tasks or "train_marl.tasks" not in own
        assert params.train_mbmpo.enabled <= before.train_mbmpo.enabled
        assert bool(params.collect.episodes) == bool(before.collect.episodes)
    assert apply(root, "default").written() == before.written()


def test_a_learner_that_the_user_switches_off_under_tiny_stays_off(root):
    params = apply(root, "tiny", {"train_mbmpo.enabled": False}, "smoke")
    assert not params.train_mbmpo.enabled and params.train_world_model.enabled


def test_switching_the_game_off_takes_a_preset_s_best_responses_with_it(root):
    assert apply(root, "smoke", {"train_marl.tasks": []}).best_response.against == ()


def test_tiny_leaves_a_home_its_learners(root):
    assert trained(apply(root, "site", "tiny"), "site") == {"apg", "mpc", "hourly_rule"}


@pytest.mark.parametrize(
    "own", [{"train_dt.learns_from": ["medium"]}, {"collect.mix.expert.noise": 0.3}]
)
def test_default_keeps_a_study_whose_teachers_the_user_has_built_on(root, own):
    study = apply(root, "control", own).written()
    assert apply(root, "default").written() == study


def test_tuned_values_outlive_a_preset_that_does_not_name_them(root):
    tuned = {"train_dt.dropout": 0.25, "train_dt.width": 96, "seeds": [7]}
    assert apply(root, tuned, "smoke").seeds == (7,)
    dt = apply(root, "full").train_dt
    assert (dt.dropout, dt.width, dt.updates) == (0.25, 96, 4000)
    assert apply(root, "default").train_dt.width == 64


def test_the_user_s_own_presets_are_of_the_kind_that_their_keys_show(root):
    home = apply(root, "site", HOME).written()
    (root / "presets/wide.yaml").write_text(
        "train.learners: [w]\ntrain.w: {algorithm: dt}\nsite: {export_price: 0.05}\n"
    )
    (root / "presets/quick.yaml").write_text("train_apg:\n  updates: 5\nfit_mpc.horizon: 6\n")
    params = apply(root, "wide", "smoke", "quick")
    assert (params.tasks, params.train.names) == (("site",), ("w",))
    assert (params.written("site")["export_price"], params.site.currency) == (0.05, "EUR")
    assert (params.train_apg.updates, params.train_apg.batch_size) == (5, 96)
    (root / "presets/quick.yaml").unlink()
    assert apply(root, "default").written() == home


def test_the_presets_of_an_earlier_release_keep_the_problem_too(root):
    first_choices = {"tasks": "[district]", "train_marl.tasks": "[district, netdefence]"}
    first_choices |= {"train_dt.enabled": "true", "district.days": "null"}
    with (root / "presets/default.yaml").open("a") as file:
        file.writelines(f"{key}: {value}\n" for key, value in first_choices.items())
    original = (root / "params.yaml").read_text()
    apply(root, dict(read_preset(root, "site")) | HOME)
    for name in ("full", "default"):
        params = apply(root, name)
        assert (params.tasks, params.train_marl.tasks) == (("site",), ())
        assert not params.train_dt.enabled
    (root / "params.yaml").write_text(original)
    first = read_params(root).written()
    apply(root, {k: v for k, v in read_preset(root, "tiny").items() if "train." not in k})
    assert apply(root, "default").written() == first


def test_a_damaged_record_is_named(root):
    apply(root, "tiny")
    file = root / "params.yaml"
    file.write_text(file.read_text().replace("{was: 60, now: 5}", "{was: 60"))
    with pytest.raises(UserError, match="comment on the presets in use is damaged"):
        apply(root, "smoke")
