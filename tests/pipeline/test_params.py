import contextlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rlyard.data.mix import Collect
from rlyard.pipeline.params import by_task, task_learners
from rlyard.pipeline.params.file import ParamsEdit, parse_settings, read_params, tidy
from rlyard.pipeline.params.input_checks import check_inputs
from rlyard.pipeline.params.presets import preset_values
from rlyard.pipeline.params.schema import Params
from rlyard.system.errors import UserError


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        (
            "train_dt.learning_rat=0.1",
            "unknown key train_dt.learning_rat. Did you mean learning_rate",
        ),
        ("collect.mix.greedy.nois=1", "Did you mean noise"),
        ("colect.seed=1", "Did you mean collect"),
        ("train_dt.dropout=1.5", "train_dt.dropout is 1.5, but should be at least 0 and below 1"),
        ("train_dt.updates=yes", "train_dt.updates is 'yes', .* integer.*at least 1"),
        ("train_dt.updates=true", "must not be true or false"),
        ("train_dt.heads=3", "multiple of heads"),
        ("district.engine=quick", "'fast' or 'citylearn'"),
        ("train_world_model.rssm.dete=1", "Did you mean deter"),
        ("train_world_model.setting=big", "'paper', 'small'"),
        ("train_world_model.action_repeat=2", "collect records every step"),
        ("train_mbmpo.ensemble.member=3", "Did you mean members"),
        ("train_mbmpo.predicted=[month]", "predicted names month, which is not in observations"),
        ("tasks=[Pendulum-v9]", "tasks: Pendulum-v9 is not a Gymnasium environment"),
        ("tasks=['mine:make']", "a name in gymnasium.environments"),
        ("train_marl.distric.iterations=1", "unknown key distric. Did you mean district"),
        ("train_marl.netdefence.round=1", "Did you mean rounds"),
        ("train_marl.tasks=[netdefense]", "no block here. Did you mean netdefence"),
        ("train_marl.mine={environment: a}", "mine.environment is 'a', but should be a module:"),
        ("train_marl.mine={environment: 'a:b', epoch: 1}", "mine.epoch. Did you mean epochs"),
        ("train_marl.mine={environment: 'a:b', backend: tf-agents, learners: 2}", "for the rllib"),
        ("netdefence.valuable=[12]", "netdefence: valuable: there is no host 12"),
        ("tasks=[netdefence]", "belongs in train_marl.tasks"),
        ("district.meters.tariff={'07:00': 1, 22: 2}", "tariff: put the key 22 in quotes"),
        ("seeds=[1, 1]", "each only once"),
        ("seeds.first=1", "not a block of keys"),
        ("seeds=[1", "not valid YAML"),
        ("seeds=&a [*a]", "an alias is used inside"),
        ("seeds", "key=value"),
        ("evaluate.controllers.oracle=random", "oracle is a built-in name. Choose another"),
        ("evaluate.controllers.a=hourly", "evaluate.controllers.a: .*Did you mean hourly_rule"),
        ("train.learners=[sack]", "train.sack: unknown algorithm sack.* Or give sack an algorithm"),
        (
            "train={learners: [a], a: {algorithm: dt, widht: 8}}",
            "train.a.widht. Did you mean width",
        ),
        ("train={learners: [dt], dt: {algorithm: mbmpo}}", "dt is a built-in name"),
        ("train.learners=[mappo]", "my_mappo: {algorithm: mappo}"),
        ("train.learners=['a b']", "names of letters"),
        ("per_task.district.train_td.width=8", "per_task.district.train_td. Did you mean train_dt"),
        ("per_task.district.train_dt.width=0", "per_task.district.train_dt.width is 0"),
        ("per_task.district.collect.episodes=-1", "per_task.district.collect.episodes is -1"),
        ("per_task.district.train.wide.width=8", "train has no such learner"),
        ("per_task.district.seeds=[1]", "per_task.district.seeds"),
        ("per_task.district.collect.mix={new: {weight: 1}}", "per_task.district.collect.mix.new"),
        ("district.test=citylearn_2022_phase_3", "district.test: .*challenge_2022_phase_3"),
    ],
)
def test_a_bad_setting_is_named_with_its_cure(root, setting, message):
    with pytest.raises(UserError, match=message):
        check_inputs(ParamsEdit(root, parse_settings([setting])).params)


def test_cuda_without_a_gpu_is_refused_at_once(root, monkeypatch):
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    with pytest.raises(UserError, match=r"compute\.device: .*no GPU"):
        check_inputs(ParamsEdit(root, {"compute.device": "cuda"}).params)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_params_as_people_save_them_give_the_clean_ones(root, encoding):
    clean, file = read_params(root), root / "params.yaml"
    text = (
        file.read_text().replace("λ", "é").replace("learning_rate: 0.002", "Learning_Rate: 0,002")
    )
    for word in ("train_dt:", "engine: fast", "policy: greedy_rule, weight", "    iterations: 60"):
        text = text.replace(word, word.upper().replace("GREEDY_RULE", "greedy_rule"))
    file.write_text(text, encoding, newline="\r\n")
    assert "train_dt.learning_rate: 0,002 as 0.002" in tidy(root)
    assert read_params(root) == clean and not tidy(root)
    assert "# The simulator: fast" in file.read_text()


def test_an_exponent_without_a_point_is_a_number(root):
    ParamsEdit(root, parse_settings(["train_dt.learning_rate=1e-6"])).write()
    assert read_params(root).train_dt.learning_rate == 1e-6


def learners(params, task):
    return {each.name: each for each in task_learners.learners_of(params, task)}


def test_a_setting_comes_from_the_algorithm_the_task_the_block_or_per_task(root):
    def decay(values):
        params = ParamsEdit(root, {"tasks": ["district", "Hopper-v5"]} | values).params
        return [learners(params, task)["dt"].config.weight_decay for task in params.tasks]

    assert decay({}) == [0.3, 0.0001]
    assert decay({"train_dt.weight_decay": 0.5}) == [0.5, 0.5]
    both = {"train_dt.weight_decay": 0.5, "per_task.Hopper-v5.train_dt.weight_decay": 0.7}
    assert decay(both) == [0.5, 0.7]


@pytest.mark.parametrize("preset", ["default", "tiny", "smoke", "control", "full"])
def test_a_gymnasium_task_gets_none_of_the_district_s_settings(root, preset):
    values = preset_values(root, preset) | {"tasks": ["district", "Pendulum-v1"]}
    check_inputs(params := ParamsEdit(root, values).params)
    collect = by_task.collect_config(params, "Pendulum-v1")
    assert collect.sequence_length is None
    played = {each.policy for each in collect.or_random().mix.values() if each.weight}
    assert played == ({"ppo", "random"} if preset == "control" else {"random"})
    assert by_task.collect_config(params, "district").sequence_length == 720
    own = learners(params, "Pendulum-v1")
    assert own["dt"].config.observations is own["mbmpo"].config.predicted is None
    assert not (own["apg"].is_trained or own["mpc"].is_trained or own["hourly_rule"].is_trained)


def test_learners_that_need_no_data_come_before_collect_and_a_preset_keeps_the_user_s(root):
    values = {"train.learners": ["sac", "iql", "alone"], "tasks": ["Pendulum-v1"]}
    values["train.alone"] = {"algorithm": "dreamer", "learns_from": "none"}
    (edit := ParamsEdit(root, values)).write()
    assert (edit.params.train.online, edit.params.train.learners) == (("sac", "alone"), ("iql",))
    assert not ParamsEdit(root, values).changed
    (edit := ParamsEdit(root, preset_values(root, "control"))).write()
    assert set(edit.params.train.names) == {"ppo", "bc", "iql", "sac", "alone"}
    fewer = ParamsEdit(root, {"train.learners": ["bc"]}).params.train
    assert fewer.names == ("ppo", "bc")  # The mix still names its teacher.
    assert "ppo" not in ParamsEdit(root, preset_values(root, "default")).params.train.names


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"train_dt.learns_from": "none"}, "dt can't do without data"),
        ({"train_dt.learns_from": ["medim"]}, "has no medim. Did you mean medium"),
        ({"train.ppo.learns_from": "medium"}, "ppo learns from no data"),
        ({"collect.mix.medium.level": "half"}, "best, medium, or a share"),
        ({"collect.mix.medium.policy": "bc"}, "bc learns from data itself"),
        ({"collect.mix.medium.policy": "random"}, "only a learner of train.online has levels"),
        ({"gymnasium.wrappers": ["ClipActon"]}, "Did you mean ClipAction"),
    ],
)
def test_a_study_that_can_t_work_is_refused(root, values, message):
    with pytest.raises(UserError, match=message):
        check_inputs(ParamsEdit(root, preset_values(root, "control") | values).params)


def test_an_id_with_a_slash_gets_a_name_for_its_paths(root):
    params = ParamsEdit(root, {"tasks": ["dm_control/walker-walk-v0"]}).params
    assert params.tasks == ("dm_control_walker-walk-v0",)
    assert params.gymnasium.environment(params.tasks[0]).id == "dm_control/walker-walk-v0"


def test_a_variant_starts_from_its_algorithm_s_block_on_each_task(root):
    values = {"tasks": ["district", "Hopper-v5"], "train_dt.enabled": False}
    values |= {"train.learners": ["wide"], "train.wide": {"algorithm": "dt", "width": 128}}
    values |= {"per_task.Hopper-v5": {"train_dt": {"layers": 5}, "train": {"wide": {"heads": 4}}}}
    params = ParamsEdit(root, values).params
    district, hopper = (learners(params, task)["wide"] for task in params.tasks)
    assert (district.config.width, district.config.layers, district.config.heads) == (128, 2, 2)
    assert (hopper.config.width, hopper.config.layers, hopper.config.heads) == (128, 5, 4)
    assert district.is_trained and district.config.horizon == 24


def test_a_listed_algorithm_with_a_stage_of_its_own_is_trained_there(root):
    values = {"train_dt.enabled": False, "train.learners": ["dt"], "train.dt": {"width": 32}}
    dt = learners(ParamsEdit(root, values).params, "district")["dt"]
    assert (dt.stage(0), dt.is_trained, dt.config.width) == ("train_dt@district-0", True, 32)


def test_a_block_that_gives_no_keys_has_the_values_of_params_yaml(root):
    blocks = ["train_mbmpo", "train_marl.district", "train_marl.netdefence", "cross_play"]
    emptied = ParamsEdit(root, {block: {} for block in blocks}).params
    assert emptied.model_dump() == read_params(root).model_dump()


@given(weights=st.lists(st.floats(0.01, 9), min_size=1, max_size=6), episodes=st.integers(1, 99))
def test_episodes_are_shared_out_by_weight(weights, episodes):
    mix = {str(i): {"policy": "random", "weight": weight} for i, weight in enumerate(weights)}
    counts = list(Collect(mix=mix, episodes=episodes).episodes_by_name().values())
    assert sum(counts) == episodes
    assert counts == pytest.approx([episodes * w / sum(weights) for w in weights], abs=1)


@given(
    key=st.sampled_from(
        [
            "seeds",
            "train_dt",
            "train_dt.width",
            "collect.mix",
            "collect.mix.a.b",
            "train",
            "train.a",
            "per_task",
            "per_task.district",
            "per_task.district.train",
            "per_task.district.collect.mix",
        ]
    ),
    value=st.text("[]{}:,&*!|>-#\"' 01.e\nab", max_size=12),
)
def test_any_setting_gives_params_or_a_user_error(root, key, value):
    with contextlib.suppress(UserError):
        assert isinstance(ParamsEdit(root, parse_settings([f"{key}={value}"])).params, Params)
