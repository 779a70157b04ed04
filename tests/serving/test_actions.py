"""A served policy, whose state travels as text, takes the actions that the policy itself takes."""

import sys
from contextlib import closing
from dataclasses import replace
from itertools import islice

import gymnasium
import numpy as np
import pytest
from api_toys import Everything
from made_up import in_parts, write_district
from made_up_sites import task_of, write_home
from released_2 import STORED, TASKS
from served import Caller, as_json, player_of, stored_task, training_context
from untrained import dreamer, restless_network, shaken

import rlyard
from rlyard.agents.apg.district.policy import APGPolicy
from rlyard.agents.baselines.feedforward import Architecture
from rlyard.agents.baselines.ppo.recurrent import Recurrent, RecurrentPolicy
from rlyard.agents.dt.config import DecisionTransformerConfig
from rlyard.agents.dt.model import DecisionTransformer
from rlyard.agents.dt.policy import DecisionTransformerPolicy
from rlyard.agents.loading import BUILT_IN, load_policy
from rlyard.agents.mpc.site.config import SiteMPCConfig
from rlyard.agents.mpc.site.fitting import SiteMPCTrainer
from rlyard.agents.registry import algorithms, trainable
from rlyard.learning.scaling import Interface
from rlyard.serving.memory import read_memory, restore_memory, undeclared_policies
from rlyard.system.errors import UserError
from rlyard.tasks.cage2.config import Cage2Config
from rlyard.tasks.cage2.task import Cage2Task
from rlyard.tasks.district.env import DistrictEnv
from rlyard.tasks.gymnasium.config import GymnasiumConfig
from rlyard.tasks.gymnasium.task import GymnasiumTask
from rlyard.tasks.loading import task_kinds
from rlyard.tasks.rollout import transitions

POLICIES = [each for each in sorted(TASKS.glob("*/policies/*/")) if "normalised" not in each.parts]


@pytest.fixture(autouse=True)
def users_code(monkeypatch):
    monkeypatch.chdir(STORED / "code")
    yield
    for module in ("plants", "cross_entropy"):
        sys.modules.pop(module, None)


def actions_of(env, policy, steps):
    return np.array([each.actions for each in islice(transitions(env, policy), steps)])


def assert_served_alike(folder, context, env, scratch, steps=30):
    player, other = player_of(folder, context, scratch), player_of(folder, context, scratch)
    players = [player, other]

    def ask(request):  # Each step is answered by another worker than the last.
        players.reverse()
        return players[0].predict(request, is_served=True)

    expected = actions_of(env, load_policy(folder), steps)
    np.testing.assert_allclose(actions_of(env, Caller(ask), steps), expected, atol=2e-5)
    return expected


def each_policy():
    """CI plays every algorithm on the district, and on other tasks those that differ there."""
    for folder in POLICIES:
        task, name = folder.parts[-3], folder.name
        is_quick = task == "district" or name in ("apg", "dt", "hourly_rule", "mpc", "ppo")
        yield pytest.param(
            folder, id=f"{task}-{name}", marks=[] if is_quick else pytest.mark.system
        )


@pytest.mark.parametrize("folder", list(each_policy()))
def test_each_algorithm_on_each_task(folder, tmp_path):
    task = stored_task(folder.parts[-3])
    with closing(task.make_env("validation")) as env:
        assert_served_alike(folder, training_context(task), env, tmp_path)
    if folder.name != "cem":
        (policy := load_policy(folder)).reset(env.context)
        assert not list(undeclared_policies(policy))


def test_those_cover_every_algorithm():
    stored = {rlyard.load_policy(each)._config["algorithm"] for each in POLICIES}
    assert set(trainable()) <= stored


class Forgetful:
    """Plays each step with a new policy, which is given only what the last one remembered."""

    def __init__(self, make):
        self._make = make

    def reset(self, context):
        self._context, self._memory = context, None

    def act(self, observations, rewards):
        (policy := self._make()).reset(self._context)
        if self._memory is not None:
            restore_memory(policy, self._memory)
        actions = policy.act(observations, rewards)
        self._memory = read_memory(policy)
        return actions


@pytest.mark.parametrize("name", BUILT_IN)
def test_each_plain_rule(name):
    kinds = task_kinds()
    suited = (
        k for k in ("district", "site", "heat") if algorithms()[name].needs <= kinds[k].provides
    )
    task = next(map(stored_task, suited), Cage2Task(Cage2Config(episodes={"test": 2})))
    env, make = task.make_env("test"), BUILT_IN[name]
    assert hasattr(make, "remembers")
    np.testing.assert_array_equal(actions_of(env, Forgetful(make), 30), actions_of(env, make(), 30))


@pytest.mark.parametrize("name", ["apg", "mpc"])
def test_hourly_controllers_over_days_of_shorter_rows(name, tmp_path):
    env = DistrictEnv(in_parts(write_district(tmp_path / "district", days=4), 2))
    folder = TASKS / "district/policies/mpc"
    if name == "apg":
        APGPolicy(restless_network()).save(folder := tmp_path / "policy")
    assert np.ptp(assert_served_alike(folder, env.context, env, tmp_path, steps=170)) > 0.1


def test_the_site_s_mpc_over_days_and_between_its_plans(tmp_path):
    task = task_of(write_home(tmp_path / "home.csv", minutes=30), peak_price=5)
    env, trainer = task.make_env("train"), SiteMPCTrainer(task, SiteMPCConfig())
    trainer.make_policy()[0].save(tmp_path / "policy")
    assert np.ptp(assert_served_alike(tmp_path / "policy", env.context, env, tmp_path, 150)) > 0.1


@pytest.mark.parametrize(("context", "horizon"), [(3, 7), (7, 7), (9, 4), (1, 1)])
def test_a_transformer_whose_window_slides_or_not(context, horizon, schema, tmp_path):
    env = DistrictEnv(schema)
    config = DecisionTransformerConfig(context=context, horizon=horizon, width=8, layers=2)
    model = shaken(DecisionTransformer(config, Interface.in_context(env.context)))
    DecisionTransformerPolicy(model, 3.0).save(tmp_path / "policy")
    assert np.ptp(assert_served_alike(tmp_path / "policy", env.context, env, tmp_path, 20)) > 0.01


def test_a_dreamer_that_draws_its_latents_and_repeats_its_actions(schema, tmp_path):
    env = DistrictEnv(schema)
    dreamer(env.context, action_repeat=3, eval_noise=0.2).save(tmp_path / "policy")
    assert np.ptp(assert_served_alike(tmp_path / "policy", env.context, env, tmp_path, 12)) > 0.1


def test_a_recurrent_policy_s_memory_travels_in_its_state(tmp_path):
    env = GymnasiumTask("Pendulum-v1", GymnasiumConfig()).make_env("train")
    networks = Recurrent(Interface.in_context(env.context), Architecture(widths=(8,)))
    RecurrentPolicy("ppo", networks).save(tmp_path / "policy")
    assert np.ptp(assert_served_alike(tmp_path / "policy", env.context, env, tmp_path, 12)) > 0.01


@pytest.mark.parametrize("has_box", [False, True])
def test_an_environment_s_own_spaces_and_masks(has_box, tmp_path):
    task = GymnasiumTask("api_toys:Everything", GymnasiumConfig(kwargs={"has_box": has_box}))
    context, folder = training_context(task), tmp_path / "policy"
    (policy := dreamer(context)).conditions = replace(task, has_mask=True).conditions
    policy.save(folder)
    player, own, env = (
        player_of(folder, context, tmp_path),
        rlyard.load_policy(folder),
        Everything(has_box),
    )
    own.reset(env)
    (observation, _), request, is_over = env.reset(seed=1), {"reset": True}, False
    while not is_over:
        answer = player.predict(as_json(request | {"observations": [observation]}), True)
        assert as_json(answer["actions"]) == as_json([own.predict(observation)])
        observation, _, is_over, *_ = env.step(answer["actions"][0])  # It checks the mask.
        request = {"state": answer["state"]}

    flat = np.zeros((1, gymnasium.spaces.flatdim(context.observation_space)))
    for changes, message in [
        ({"observations": flat}, "Give `masks`"),
        ({"observations": flat, "masks": [[0, 0, 0, 1, 1]]}, "row 0: no action is allowed"),
        ({"observations": [observation | {"cell": [0, [None, 1]]}]}, "cell_1 must be finite"),
        ({"observations": [observation | {"cell": [5, [0, 1]]}]}, "cell_0 is 5"),
    ]:
        with pytest.raises(UserError, match=message):
            player.predict(request | changes, True)
