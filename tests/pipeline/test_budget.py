"""`budget.steps` sets the environment steps of every online learner that doesn't set its own."""

import sys

import pytest

import rlyard
from rlyard.agents.registry import find_algorithm
from rlyard.pipeline.params.file import ParamsEdit, parse_settings
from rlyard.pipeline.params.input_checks import check_inputs, warn_of_own_steps
from rlyard.pipeline.params.presets import preset_values
from rlyard.pipeline.params.stage_settings import learner_settings
from rlyard.pipeline.params.task_learners import learner_named, learners_of
from rlyard.system.errors import UserError

TASK = "Pendulum-v1"
STUDY = {
    "tasks": ["district", TASK],
    "train.learners": ["ppo", "sac", "bc", "alone", "solo"],
    "train.alone": {"algorithm": "dreamer", "learns_from": "none"},
    "train.solo": {"algorithm": "ippo"},
}
BUDGET = STUDY | {"budget.steps": 48_000}
OWN = """
from rlyard.agents.own import Learner
class Plain(Learner):
    train = load = reset = act = None
class Stepping(Plain):
    def __init__(self, steps): ...
"""


def steps_of(params, name, task=TASK):
    config = learner_named(params, task, name).config
    return config.steps * getattr(config, "iterations", 1)


def test_a_new_budget_changes_the_stages_of_the_online_learners_and_no_others(root):
    def stages(values):
        params = ParamsEdit(root, values).params
        learners = [each for task in params.tasks for each in learners_of(params, task)]
        return {(each.task, each.name): learner_settings(params, each) for each in learners}

    none, first, second = map(stages, (STUDY, BUDGET, STUDY | {"budget.steps": 960_000}))
    online = {"ppo", "sac", "dreamer", "mbmpo", "alone"}
    expected = {(task, name) for task in STUDY["tasks"] for name in online}
    expected |= {("district", "mappo"), ("district", "solo")}
    assert {key for key in none if none[key] != first[key]} == expected
    assert {key for key in none if first[key] != second[key]} == expected
    assert not any("budget" in each.as_text() for each in none.values())


def test_it_outranks_the_defaults_and_yields_to_the_learner_s_own_steps(root):
    params = ParamsEdit(root, BUDGET).params
    for name in ("ppo", "sac", "dreamer", "alone"):
        assert steps_of(params, name) == steps_of(params, name, "district") == 48_000
    assert steps_of(params, "mbmpo") == pytest.approx(48_000, rel=0.05)
    own = {"train.ppo.steps": 300_000, "train_world_model.steps": 700}
    own |= {f"per_task.{TASK}.budget.steps": 9000, "per_task.district.train.sac.steps": 500}
    params = ParamsEdit(root, BUDGET | own).params
    assert [steps_of(params, name) for name in ("ppo", "alone", "sac")] == [300_000, 700, 9000]
    assert steps_of(params, "sac", "district") == 500


def test_one_task_can_do_without_it(root):
    params = ParamsEdit(root, BUDGET | {f"per_task.{TASK}.budget.steps": None}).params
    assert steps_of(params, "sac") == steps_of(ParamsEdit(root, STUDY).params, "sac") != 48_000


def test_an_action_repeat_divides_it(root):
    slow = {
        "tasks": ["slow", TASK],
        "gymnasium.environments.slow": {"id": TASK, "action_repeat": 4},
    }
    params = ParamsEdit(root, BUDGET | slow).params
    assert (steps_of(params, "sac", "slow"), steps_of(params, "sac")) == (12_000, 48_000)


def test_iterations_outrank_it_only_if_someone_chose_them(root):
    def pending(values):
        params = ParamsEdit(root, BUDGET | values).params
        learners = (learner_named(params, "district", name) for name in ("mappo", "solo"))
        return [learner_settings(params, each).budget_steps for each in learners]

    written = ParamsEdit(root, {}).params.written("train_marl", "district")["iterations"]
    assert pending({}) == [48_000, 48_000]
    assert pending({"train_marl.district.iterations": written + 1}) == [None, None]
    assert pending({"train.solo": {"algorithm": "ippo", "iterations": written}}) == [48_000, None]


def test_an_algorithm_s_other_defaults_can_follow_from_it(root, monkeypatch):
    def defaults_given(self, values):
        return {**self.defaults, "width": values.get("steps", 100) // 100}

    monkeypatch.setattr(type(find_algorithm("sac")), "defaults_given", defaults_given)
    assert learner_named(ParamsEdit(root, BUDGET).params, TASK, "sac").config.width == 480

    def trainer(self, config, job):
        raise InterruptedError(config.width)

    monkeypatch.setattr(type(find_algorithm("sac")), "trainer", trainer)
    with pytest.raises(InterruptedError, match=r"^480$"):
        rlyard.train("sac", TASK, steps=48_000, progress=False)


def test_a_user_s_learner_gets_it_if_its_constructor_takes_steps(root, monkeypatch):
    for folder in ("controllers", "stages"):
        (root / folder).mkdir()
    (root / "controllers/budgeted.py").write_text(OWN)
    monkeypatch.chdir(root)
    monkeypatch.setattr(sys, "path", list(sys.path))
    values = {"tasks": [TASK], "budget.steps": 500, "train.learners": ["plain", "stepping"]}
    values["train.plain"] = {"algorithm": "budgeted:Plain"}
    values["train.stepping"] = {"algorithm": "budgeted:Stepping"}
    params = ParamsEdit(root, values).params
    assert "budgeted" not in sys.modules  # Every stage reads the params, and few need this code.
    check_inputs(params)
    assert learner_named(params, TASK, "plain").config.model_extra == {}
    assert learner_named(params, TASK, "stepping").config.model_extra == {"steps": 500}
    with pytest.raises(UserError, match=r"train\.plain: .*absent"):
        check_inputs(ParamsEdit(root, values | {"train.plain.algorithm": "absent:A"}).params)


def test_after_the_preset_control_only_ppo_keeps_its_steps_and_the_run_says_so(root, caplog):
    ParamsEdit(root, preset_values(root, "control")).write()
    assert steps_of(ParamsEdit(root, {}).params, "dreamer") == 100_000
    params = ParamsEdit(root, {"budget.steps": 48_000}).params
    assert (steps_of(params, "dreamer"), steps_of(params, "ppo")) == (48_000, 300_000)
    warn_of_own_steps(params)
    assert caplog.messages == [
        "In spite of budget.steps, ppo keeps its own steps, since train.ppo.steps is set."
    ]


def test_the_warning_names_the_key_that_a_variant_has_inherited(root, caplog):
    own = {"train_marl.district.iterations": 3, f"per_task.{TASK}.train_world_model.steps": 700}
    warn_of_own_steps(ParamsEdit(root, BUDGET | own).params)
    assert "solo keeps its own steps, since train_marl.district.iterations is set" in caplog.text
    assert f"alone keeps its own steps, since per_task.{TASK}.train_world_model.st" in caplog.text
    assert "the players of netdefence keep their own steps" in caplog.text


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("budget.steps=0", "budget.steps is 0, but should be at least 1"),
        ("budget.steps=1.5", "budget.steps is 1.5, but should be a valid integer"),
        ("budget.steps=100k", "budget.steps is '100k', but should be a valid integer"),
        ("budget.steps=true", "must not be true or false"),
        ("budget.step=5", "unknown key budget.step. Did you mean steps"),
        ("budget=5", "budget is 5, but should be a block"),
        ("per_task.district.budget.steps=-1", "per_task.district.budget.steps is -1"),
    ],
)
def test_a_bad_budget_is_refused(root, setting, message):
    with pytest.raises(UserError, match=message):
        ParamsEdit(root, parse_settings([setting]))
