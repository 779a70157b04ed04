"""An exported policy does what the policy does, step after step. The weights are random."""

import importlib.util
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Dict, Discrete
from team_toys import Crew, Recall
from toys import Match, match_data, tiny_mbmpo
from untrained import dreamer, shaken

import rlyard
from rlyard.agents.dreamer.exporting import DreamerStep
from rlyard.agents.dt.config import DecisionTransformerConfig
from rlyard.agents.dt.policy import DecisionTransformerPolicy
from rlyard.agents.dt.training import SteppedTrainer
from rlyard.agents.marl.config import RLlibConfig
from rlyard.agents.marl.rllib.policy import TeamPolicy
from rlyard.agents.mbmpo.policy import Actor, MBMPOPolicy
from rlyard.agents.rules.district.hourly import HourlyRule
from rlyard.export.onnx_graph import export_policy
from rlyard.learning.scaling import Interface
from rlyard.system.errors import UserError
from rlyard.tasks.district.env import DistrictEnv
from rlyard.tasks.district.task import FEATURES
from rlyard.tasks.district.team import DistrictTeam
from rlyard.tasks.features.streams import FeatureEnv
from rlyard.tasks.gymnasium.env import GymBatch
from rlyard.tasks.interface import Context
from rlyard.tasks.parallel import ParallelTeam
from rlyard.tasks.rollout import transitions

spec = importlib.util.spec_from_file_location(
    "example", Path(__file__).parents[2] / "examples/control_with_onnx.py"
)
spec.loader.exec_module(example := importlib.util.module_from_spec(spec))


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def exported(policy, tmp_path, names):
    policy.save(tmp_path / "policy")
    export_policy(tmp_path / "policy", file := tmp_path / "policy.onnx")
    assert b"site-packages" not in file.read_bytes()
    return example.Controller(str(file), names)


def assert_acts_alike(policy, context, tmp_path):
    rows = context.batch_size
    controller = exported(policy, tmp_path, [b.name for b in context.buildings] or [""] * rows)
    policy.reset(context)
    rng, taken = np.random.default_rng(0), []
    for _ in range(14):
        seen = rng.normal(size=(rows, *context.observation_space.shape)).astype(np.float32)
        taken.append(policy.act(seen, rewards := rng.normal(size=rows)))
        np.testing.assert_allclose(controller.act(seen, rewards), taken[-1], atol=2e-4)
    assert len(np.unique(taken)) > 1


@pytest.mark.parametrize(("steps", "layers", "discrete"), [(3, 1, True), (5, 2, False)])
def test_dt_s_window_slides_or_its_memory_fills_until_the_horizon(
    tmp_path, steps, layers, discrete
):
    config = DecisionTransformerConfig(
        context=steps, horizon=5, width=8, layers=layers, heads=layers
    )
    model = shaken(SteppedTrainer(match_data(discrete, 5), config, device="cpu").model)
    context = GymBatch(partial(Match, discrete=discrete), 16).context
    assert_acts_alike(DecisionTransformerPolicy(model, 2.0), context, tmp_path)


@pytest.mark.parametrize("changes", [{"eval_state_mean": False}, {"action_repeat": 2}])
def test_dreamer_draws_the_same_latents_and_holds_its_actions(tmp_path, changes):
    context = GymBatch(Match, 4).context
    assert_acts_alike(dreamer(context, **changes), context, tmp_path)


def test_dreamer_s_images_choices_and_gaussian_latents(tmp_path):
    space = Dict(picture=Box(0, 255, (8, 8, 3), np.uint8), door=Discrete(3, start=1))
    kernels = {"encoder": {"cnn_kernels": [4]}, "decoder": {"cnn_kernels": [3, 4]}}
    context = Context(space, Box(-1, 1, (2,)), 2)
    policy = dreamer(
        context, render_size=[8, 8], rssm={"discrete": 0}, eval_state_mean=False, **kernels
    )
    session = exported(policy, tmp_path, ["a", "b"]).session
    seen = {
        "picture": np.arange(384).astype(np.uint8).reshape(2, 8, 8, 3),
        "door": np.array([1, 3]),
    }
    inputs = {name: values.numpy() for name, values in DreamerStep(policy).inputs(2).items()}
    inputs |= {f"observations.{key}": values for key, values in seen.items()}
    policy.model.config = policy.model.config.model_copy(update={"eval_state_mean": True})
    policy.reset(context)  # Noise of zeros gives the mean.
    np.testing.assert_allclose(session.run(None, inputs)[0], policy.act(seen), atol=1e-3)


def test_mbmpo_s_choices(tmp_path):
    actor = shaken(Actor(tiny_mbmpo(), Interface.of(match_data(True, 1))))
    at_zero = actor.centre(actor.weights(), actor.features(torch.zeros(1, 1, 1)))
    actor.layers[-1].data -= at_zero.data  # So that the choice changes there.
    assert_acts_alike(
        MBMPOPolicy(actor), GymBatch(partial(Match, discrete=True), 7).context, tmp_path
    )


@pytest.mark.parametrize("recurrent", [False, True])
def test_independent_learners_keep_their_buildings_and_a_new_one_gets_the_mean(
    schema, tmp_path, recurrent
):
    env = DistrictEnv(schema)
    config = RLlibConfig(algorithm="ippo", width=4, recurrent=recurrent, memory_size=3)
    policy = TeamPolicy(DistrictTeam(env, share=False).roles, config)
    shaken(policy.networks)
    new = replace(env.context.buildings[0], name="New")
    assert_acts_alike(
        policy, replace(env.context, buildings=(new, *env.context.buildings[1:])), tmp_path
    )


def test_unlike_agents_and_their_masks(tmp_path):
    roles = ParallelTeam(Crew()).roles
    shaken((policy := TeamPolicy(roles, RLlibConfig(width=4))).networks)
    controller = exported(policy, tmp_path, ["late", "late", "late", "dial"])
    seen, masks = np.float32([[0.3, 0.7, 0, 1]] * 4), np.eye(4, 3, dtype=bool)
    inputs = {"observations": seen, "role": controller.roles, "masks": masks}
    (actions,) = controller.session.run(None, inputs)
    dial = policy.actors[-1].act(seen[3:, :1])[0, 0]
    assert actions[:, 0].tolist() == pytest.approx([0, 1, 2, dial], abs=1e-5)


def test_recurrent_agents_and_their_masks(tmp_path):
    roles = ParallelTeam(Recall()).roles
    shaken((policy := TeamPolicy(roles, RLlibConfig(recurrent=True, memory_size=6))).networks)
    session, rng = exported(policy, tmp_path, ["early", "late"]).session, np.random.default_rng(0)
    state = memory = np.zeros((9, 6), np.float32)
    for _ in range(6):
        seen, masks = (
            rng.standard_normal((9, 4), np.float32),
            ~np.eye(3, dtype=bool)[rng.choice(3, 9)],
        )
        actions, state = session.run(None, {"observations": seen, "masks": masks, "state": state})
        expected, memory = policy.actors[0].step(seen, masks, memory)
        assert actions.tolist() == expected.tolist() and state == pytest.approx(memory, abs=1e-5)


@pytest.mark.parametrize("name", ["dreamer", "mappo", "recurrent mappo"])
def test_features_are_inside_the_graph_and_a_gap_stays_out_of_them(schema, tmp_path, name):
    env = DistrictEnv(schema)
    if name == "dreamer":
        context = FeatureEnv(env, FEATURES).context
        policy = dreamer(context, version=3, predicted=["electrical_storage_soc"])
    else:
        config = RLlibConfig(width=8, recurrent=name != "mappo")
        policy = TeamPolicy(env.as_team(True, FEATURES).roles, config)
        policy.actors[0].body[-1].weight.data *= 10
    policy.conditions = {"task": "district", "features": FEATURES.model_dump()}
    controller = exported(policy, tmp_path, list(env.district.buildings))
    assert controller.facts["observation_names"] == list(env.context.observation_names)
    steps = list(transitions(env, rlyard.load_policy(tmp_path / "policy")))
    for each in steps:
        actions = controller.act(each.observations, np.zeros(3))
        np.testing.assert_allclose(actions, each.actions, atol=2e-3)
    assert np.std([each.actions for each in steps]) > 0.01
    before, seen = controller.state, steps[0].observations
    seen[1, env.context.observation_names.index("non_shiftable_load")] = np.nan
    actions = controller.act(seen, np.zeros(3))
    assert actions[1] == 0 and np.isfinite(actions).all() and np.isfinite(controller.state).all()
    assert (controller.state == before).all(axis=1).tolist() == [False, True, False]


def test_a_rule_is_refused(tmp_path):
    HourlyRule(np.zeros(24)).save(tmp_path)
    with pytest.raises(UserError, match=r"hourly_rule policy\. ONNX is for"):
        export_policy(tmp_path, tmp_path / "rule.onnx")
