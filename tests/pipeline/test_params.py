import contextlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rlyard.pipeline.inputs import check_inputs
from rlyard.pipeline.params import Collect, Params
from rlyard.pipeline.params_file import ParamsEdit, parse_settings, read_params, read_preset, tidy
from rlyard.pipeline.workspace import create_workspace
from rlyard.system.errors import UserError


@pytest.fixture
def root(tmp_path):
    create_workspace(tmp_path / "workspace", "default")
    return tmp_path / "workspace"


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
        ("tasks=[CartPole-v1]", "only the district's rules .* --preset control"),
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
        ("seeds", "key=value"),
        ("evaluate.controllers.oracle=random", "another name than oracle"),
        ("evaluate.controllers.a=hourly", "evaluate.controllers.a: .*Did you mean hourly_rule"),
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
    assert "# fast (ours)" in file.read_text()


def test_an_exponent_without_a_point_is_a_number(root):
    ParamsEdit(root, parse_settings(["train_dt.learning_rate=1e-6"])).write()
    assert read_params(root).train_dt.learning_rate == 1e-6


def test_mbmpo_drops_the_default_observations_that_a_task_lacks_but_not_a_misspelt_one(root):
    config = read_params(root).train_mbmpo
    assert (config.on(()).observations, config.on(()).predicted) == (None, None)
    own = config.model_copy(update={"observations": ("hor", *config.observations)})
    own = own.on(["hour", "month", "electrical_storage_soc"])
    assert own.observations == ("hor", "hour", "electrical_storage_soc")
    assert own.predicted == ("electrical_storage_soc",)


def test_a_block_that_gives_no_keys_has_the_values_of_params_yaml(root):
    blocks = ["train_mbmpo", "train_marl.district", "train_marl.netdefence", "cross_play"]
    assert ParamsEdit(root, {block: {} for block in blocks}).params == read_params(root)


def test_default_undoes_every_preset_down_to_the_comments(root):
    original, default = (root / "params.yaml").read_text(), read_preset(root, "default")
    for name in ("tiny", "smoke", "control", "full"):
        values = read_preset(root, name)
        assert set(values) == set(default)
        ParamsEdit(root, values).write()
        assert (root / "params.yaml").read_text() != original
        ParamsEdit(root, default).write()
        assert (root / "params.yaml").read_text() == original


@given(weights=st.lists(st.floats(0.01, 9), min_size=1, max_size=6), episodes=st.integers(1, 99))
def test_episodes_are_shared_out_by_weight(weights, episodes):
    mix = {str(i): {"policy": "random", "weight": weight} for i, weight in enumerate(weights)}
    counts = list(Collect(mix=mix, episodes=episodes).episodes_by_name().values())
    assert sum(counts) == episodes
    assert counts == pytest.approx([episodes * w / sum(weights) for w in weights], abs=1)


@given(
    key=st.sampled_from(["seeds", "train_dt", "train_dt.width", "collect.mix", "collect.mix.a.b"]),
    value=st.text("[]{}:,&*!|>-#\"' 01.e\nab", max_size=12),
)
def test_any_setting_gives_params_or_a_user_error(root, key, value):
    with contextlib.suppress(UserError):
        assert isinstance(ParamsEdit(root, parse_settings([f"{key}={value}"])).params, Params)
