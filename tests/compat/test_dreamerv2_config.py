import contextlib
import copy
import pickle

import pytest
from hypothesis import given
from hypothesis import strategies as st

import rlyard.compat.dreamerv2 as dv2
from rlyard.compat.dreamerv2.options import native
from rlyard.compat.notices import UnusedOptionWarning
from rlyard.system.errors import UserError


def test_update_takes_nested_dotted_and_pattern_keys_and_leaves_the_original():
    changes = {"steps": 1e5, "loss_scales.kl": 2, "rssm": {"discrete": False}, r".*\.norm": "layer"}
    config = dv2.defaults.update(changes, discount=0.9)
    assert (config.steps, config.loss_scales.kl, config["rssm.discrete"]) == (100_000, 2, 0)
    assert type(config.steps) is int and type(config.loss_scales.kl) is float
    assert config.actor.norm == config["rssm"]["norm"] == "layer" and config.discount == 0.9
    assert dv2.defaults.steps == 1e8 and dict(**config.dataset) == {"batch": 16, "length": 50}
    assert "rssm.deter" in config and "rssm" in config and "deter" not in config
    assert pickle.loads(pickle.dumps(config)) == copy.deepcopy(config) == config
    with pytest.raises(AttributeError, match="read-only"):
        config.steps = 1


@pytest.mark.parametrize(
    ("changes", "kind", "message"),
    [
        ({"actor_entropy": 1}, KeyError, "Did you mean actor_ent"),
        ({"loss_scales": {"k": 1}}, KeyError, r"Did you mean loss_scales\.kl"),
        ({"steps": 1.5}, TypeError, "steps is 1.5, but should be a whole number"),
        ({"pred_discount": "maybe"}, TypeError, "True or False"),
        ({"discount": 2}, UserError, "discount is 2.0, but should be above 0 and at most 1"),
        ({"actor.dist": "beta"}, UserError, "'auto', 'onehot' or 'trunc_normal'"),
        ({"log_keys_sum": "("}, UserError, "regular expression"),
    ],
)
def test_a_bad_value_is_named(changes, kind, message):
    with pytest.raises(kind, match=message):
        native(dv2.defaults.update(changes))


def test_a_key_of_tensorflow_s_gets_a_notice():
    with pytest.warns(UnusedOptionWarning, match="jit=False has no effect: .*TensorFlow"):
        dv2.defaults.update({"jit": False})


def test_flags(monkeypatch):
    flags = "--steps 1e4 --kl.free=1 --pred_discount False --grad_heads decoder reward"
    monkeypatch.setattr("sys.argv", ["train.py", *flags.split(), "--render_size", "8,8"])
    config = dv2.defaults.parse_flags()
    assert (config.steps, config.kl.free, config.pred_discount) == (10_000, 1, False)
    assert (config.grad_heads, config.render_size) == (("decoder", "reward"), (8, 8))
    known, rest = dv2.Config(configs=["a"]).parse_flags(["--x", "1", "--configs", "b", "c"], True)
    assert (known.configs, rest) == (("b", "c"), ["--x", "1"])
    with pytest.raises(ValueError, match=r"Unknown flag --step\. Did you mean steps"):
        dv2.defaults.parse_flags(["--step", "1"])


@given(
    st.lists(st.sampled_from(["--steps", "--kl", "--(", "--seed=", "1", "inf", "nan", "--", ""]))
)
def test_any_flags_give_a_config_or_a_user_error(words):
    with contextlib.suppress(UserError):
        assert set(dv2.defaults.parse_flags(words).flat) == set(dv2.defaults.flat)


@pytest.mark.parametrize("name", dv2.configs)
@pytest.mark.parametrize("file", ["config.yaml", "config.json"])
def test_each_named_config_is_valid_and_survives_saving(tmp_path, name, file):
    config = dv2.defaults.update(dv2.configs[name])
    assert native(config) != native(dv2.defaults)
    config.save(tmp_path / file)
    assert dv2.Config.load(tmp_path / file) == config
