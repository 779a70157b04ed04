import numpy as np
import pytest

import rlyard
from rlyard.agents.loading import make_policy
from rlyard.agents.rules.district.hourly import HourlyRule, tune_hourly_rule
from rlyard.agents.rules.noise import Perturbed
from rlyard.system.errors import UserError
from rlyard.tasks.district.env import DistrictEnv
from rlyard.tasks.district.plant import Plant
from rlyard.tasks.rollout import play


@pytest.mark.parametrize("rules", ["challenge-2022", "citylearn-3"])
def test_the_tuned_rule_beats_idle_and_scores_what_its_tuning_said(tmp_path, schema, rules):
    env, curve = DistrictEnv(schema, rules), []
    actions = tune_hourly_rule(Plant(env), 30, 30, log=lambda _, m: curve.append(m["score"]))
    HourlyRule(actions).save(tmp_path / "rule")
    (result,) = play(env, rlyard.load_policy(tmp_path / "rule")).results
    assert result["score"] == pytest.approx(curve[-1])
    assert result["score"] < 0.9


def test_noise_and_scale_do_what_they_say(schema):
    env, rule = DistrictEnv(schema), HourlyRule(np.full(24, 0.2))
    noisy = play(env, Perturbed(rule, noise=0.05)).actions
    assert (noisy.mean(), noisy.std()) == pytest.approx((0.2, 0.05), abs=0.01)
    scaled = play(env, Perturbed(rule, scale=(0.5, 1.5))).actions
    assert len(np.unique(scaled)) == 4 * 3  # One factor for each day and building.
    assert 0.1 <= scaled.min() < scaled.max() <= 0.3


def test_a_user_s_controller_gets_the_spaces_and_sizes(tmp_path, schema, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "by_size.py").write_text(
        "class Mine:\n"
        "    def reset(self, context):\n"
        "        top = context.action_space.high[0]\n"
        "        self.sizes = [top * b.pv_power / b.battery_capacity for b in context.buildings]\n"
        "    def act(self, observations):\n"
        "        return self.sizes\n"
    )
    actions = play(DistrictEnv(schema), make_policy("by_size:Mine")).actions
    assert actions[0, :, 0] == pytest.approx([3 / 6.4, 4 / 12, 1])  # The last is clipped.
    with pytest.raises(UserError, match="Did you mean Mine"):
        make_policy("by_size:Mien")


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("gredy_rule", "Did you mean greedy_rule"),
        ("nowhere:make", "no module named nowhere"),
        ("builtins:dict", r"reset\(context\) and act"),
        (".", "has no config.json"),
    ],
)
def test_a_wrong_name_says_what_is_wrong(name, message):
    with pytest.raises(UserError, match=message):
        make_policy(name)
