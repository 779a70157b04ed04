"""Analytic policy gradients: the simulation that it learns in is the one that it is judged in."""

import numpy as np
import pytest
import torch
from made_up import BATTERIES, edit_json, write_district
from served import player_of
from untrained import restless_network

from rlyard.agents.apg.config import APGConfig
from rlyard.agents.apg.district.districts import DistrictSampler
from rlyard.agents.apg.district.history import HISTORY
from rlyard.agents.apg.district.network import Stretch
from rlyard.agents.apg.district.objective import score_terms
from rlyard.agents.apg.district.policy import APGPolicy
from rlyard.agents.apg.district.simulation import BatteryStart, simulate
from rlyard.agents.apg.district.unrolling import LoopInputs, unroll
from rlyard.agents.apg.training import APG
from rlyard.agents.rules.simple import GreedyRule
from rlyard.learning.muon import orthogonal
from rlyard.learning.validation import Judge
from rlyard.system.errors import UnsupportedSpaceError, UserError
from rlyard.tasks.district.differentiable import TorchBatteries
from rlyard.tasks.district.env import DistrictEnv
from rlyard.tasks.district.observations import homes_of
from rlyard.tasks.district.rules import CHALLENGE_2022
from rlyard.tasks.rollout import mean_score, play

SMALL = {"width": 16, "head_width": 16, "batch_size": 24, "days": 1}
both_rules = pytest.mark.parametrize("rules", ["challenge-2022", "citylearn-3"])


def second_day_on(env, dtype=torch.float32):
    """The district from row 24, with its first day standing in for the past, as in the policy."""
    rows = np.arange(24 - HISTORY + 1, env.district.rows)
    rows = np.where(rows < 0, rows % 24, rows)
    load = env.district.series("non_shiftable_load")[rows]
    parts = (load.T, (load - env.scorer.idle_net[rows]).T)
    parts += (env.scorer.price[rows, 0], env.scorer.carbon[rows, 0])
    parts += (env.district.series("hour")[24:-1, 0], homes_of(env, "apg").capacity[0])
    return Stretch(*(torch.tensor(part[None], dtype=dtype) for part in parts))


def simulated(network, env, start):
    dtype, homes = start.charge.dtype, homes_of(env, "apg")
    stretch = second_day_on(env, dtype)
    codes, _ = network.encode(DistrictSampler(env, homes, 24, False).as_seen(stretch))
    batteries = TorchBatteries(env.engine.equipment, env.rules, dtype=dtype)
    energy = torch.tensor(homes.action_energy, dtype=dtype)
    return stretch, simulate(network, codes, stretch, start, batteries, energy, env.rules.delay)


@both_rules
def test_training_s_simulation_is_what_the_policy_does_on_the_engine(tmp_path, rules):
    plain = {"loss_coefficient": 0.0, "capacity_loss_coefficient": 0.0, "initial_soc": 0.0}
    schema = write_district(tmp_path / "d", [*(each | plain for each in BATTERIES), None], days=3)
    env, policy = DistrictEnv(schema, rules), APGPolicy(network := restless_network())
    policy.reset(env.context)
    observations = env.reset()
    for step in range(env.steps):
        observations = env.step(policy.act(observations, None) * (step >= 24)).observations
    drawn = (env.net_consumption()[:, 0] - env.scorer.idle_net)[24 + env.rules.delay :][:47]

    with torch.no_grad():
        _, days = simulated(network, env, BatteryStart(torch.zeros(1, 4), torch.zeros(1, 4)))
    np.testing.assert_allclose(days.drawn[0].T, drawn, atol=2e-3)
    assert drawn.min() < -0.1 and drawn.max() > 0.1 and not drawn[:, 3].any()


@pytest.mark.parametrize("steps", [1, 30])
def test_the_compiled_features_are_torch_s(tmp_path, steps):
    env = DistrictEnv(write_district(tmp_path / "d", days=20))
    districts, network = DistrictSampler(env, homes_of(env, "apg"), steps, True), restless_network()
    stretch = districts.as_seen(districts.sample(6, 4, 5, np.random.default_rng(0))[0])
    pairs = zip(network.features(stretch), network.features_in_torch(stretch), strict=True)
    for compiled, in_torch in pairs:
        torch.testing.assert_close(compiled, in_torch, atol=2e-5, rtol=1e-4)


@both_rules
def test_the_written_out_gradient_is_autograd_s(tmp_path, rules):
    batteries = [*(each | {"capacity_loss_coefficient": 0.0} for each in BATTERIES), None]
    env = DistrictEnv(write_district(tmp_path / "d", batteries), rules)
    network, batteries = restless_network(), TorchBatteries(env.engine.equipment, env.rules)
    torch.manual_seed(0)
    idle, (unit, to_action) = torch.randn(9, 2, 4), (torch.rand(2, 1) + 0.5, torch.rand(2, 4))
    loop = LoopInputs(network, batteries, idle, unit, to_action)
    codes = torch.randn(9, 2, 4, network.config.head_width, requires_grad=True)
    charge, before = (torch.rand(2, 4, requires_grad=True) for _ in range(2))

    def step_by_step():
        state, drawn, steps = batteries.new_state(charge), before, []
        for code, own in zip(codes, idle, strict=True):
            asked = unit * network.act(code, state.seen, (own + drawn) / unit)
            state, drawn = batteries.step(state, loop.actions(asked))
            steps.append((asked, drawn))
        return *map(torch.stack, zip(*steps, strict=True)), state.seen

    def gradients(outputs):
        loss = sum(each.sin().sum() for each in outputs)
        return torch.autograd.grad(loss, [codes, charge, before, *network.head_weights()])

    expected = gradients(step_by_step())
    found = gradients(unroll(loop, codes, batteries.new_state(charge), before))
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=1e-3)
    assert all(each.abs().max() > 0.01 for each in expected)


def test_the_gradient_through_the_batteries_matches_finite_differences(tmp_path):
    unworn = [each | {"capacity_loss_coefficient": 0.0} for each in BATTERIES]
    env = DistrictEnv(write_district(tmp_path / "d", unworn, days=2))
    network = restless_network(torch.float64)
    start = BatteryStart(*torch.tensor([[[0.5, 0.4, 0.6]], [[0.0, 0.0, 0.0]]], dtype=torch.float64))

    def loss():
        stretch, days = simulated(network, env, start)
        return sum(score_terms(stretch, days.drawn, start.drawn, 1).values())

    weights = network.read_state.weight
    (slope,), way = torch.autograd.grad(loss(), [weights]), torch.randn_like(weights)
    with torch.no_grad():
        weights += 1e-6 * way
        above = float(loss())
        weights -= 2e-6 * way
        assert float((slope * way).sum()) == pytest.approx((above - float(loss())) / 2e-6, rel=1e-4)
    assert slope.abs().max() > 1e-3


def test_the_loss_s_terms_move_as_the_score_s_do(tmp_path):
    env = DistrictEnv(write_district(tmp_path / "d", days=30))
    stretch, idle = second_day_on(env), env.scorer.idle_net
    drawn = np.zeros_like(idle)
    drawn[25:] = -0.4 * (idle[25:] - idle.mean())
    acted, nothing = torch.tensor(drawn[25:].T[None]).float(), torch.zeros(1, 3)
    terms = score_terms(stretch, acted, nothing, 1)
    true = np.array(env.scorer.costs(idle + drawn)) / env.scorer.idle - 1
    np.testing.assert_allclose([*terms.values()][:3], true[:3], rtol=0.12)
    assert terms["load_factor"] < 0 and true[3] < 0
    assert all(abs(value) < 1e-6 for value in score_terms(stretch, 0 * acted, nothing, 1).values())


def test_it_learns_to_beat_the_greedy_rule_on_other_buildings(tmp_path):
    train, unseen = (
        DistrictEnv(write_district(tmp_path / str(seed), days=6, seed=seed)) for seed in (0, 1)
    )
    learner = APG(train, APGConfig(updates=80, **SMALL))
    before, policy = mean_score(unseen, APGPolicy(learner.network)), learner.train()
    score = mean_score(unseen, policy)
    assert score < min(before - 0.1, mean_score(unseen, GreedyRule()) - 0.03)


def test_the_library_s_train_resumes_and_keeps_the_best_under_the_other_rules(schema, tmp_path):
    env = DistrictEnv(schema, "citylearn-3")
    config = APGConfig(updates=3, log_every=1, evaluate_every=1, **SMALL)

    def trained(scores, checkpoint=None):
        judge = Judge(lambda policy: scores.pop(0), lower_is_better=True)
        return APG(env, config).train(judge, checkpoint=checkpoint).network.output.weight

    with pytest.raises(IndexError):
        trained([3], checkpoint=tmp_path / "checkpoint")
    whole = trained([3, 1, 2])
    assert torch.equal(trained([1, 2], checkpoint=tmp_path / "checkpoint"), whole)
    assert not torch.equal(trained([3, 2, 1]), whole)


def test_copies_of_a_district_are_controlled_apart(schema):
    policy = APGPolicy(restless_network())
    alone = play(DistrictEnv(schema), policy).actions
    np.testing.assert_allclose(
        play(DistrictEnv(schema, copies=2), policy).actions[:, 3:], alone, atol=1e-4
    )

    env = DistrictEnv(schema, copies=2)
    policy.reset(env.context)
    observations = env.reset()
    for step in range(30):
        observations[:3] *= 1 + (step > 10)  # The first copy now sees other loads.
        actions = policy.act(observations, None)
        np.testing.assert_allclose(actions[3:], alone[step], atol=1e-4)
        observations = env.step(actions).observations


def test_short_data_keeps_its_future_out_of_its_past_and_each_district_has_a_battery(tmp_path):
    env = DistrictEnv(write_district(tmp_path / "d", [None, None, BATTERIES[0]], days=7))
    districts = DistrictSampler(env, homes_of(env, "apg"), 48, False)
    for phase in (0, 23):
        stretch, _ = districts.sample(14, 1, phase, np.random.default_rng(0))
        past, future = stretch.load[..., :HISTORY, None], stretch.load[..., None, HISTORY:]
        assert (past == future).any(-2).float().mean() < 0.05 and stretch.capacity.all()


def test_made_up_districts_differ_and_plain_ones_are_the_data(tmp_path):
    env, rng = DistrictEnv(write_district(tmp_path / "d", days=20)), np.random.default_rng(0)
    load = env.district.series("non_shiftable_load")
    plain, own = DistrictSampler(env, homes_of(env, "apg"), 24, False).sample(20, 3, 5, rng)
    for day in range(20):
        np.testing.assert_allclose(plain.load[day, :, HISTORY - 1], load[24 * day + 5, own[day]])
    assert set(plain.hour[:, 0].tolist()) == {6}
    made, _ = DistrictSampler(env, homes_of(env, "apg"), 24, True).sample(20, 8, 5, rng)
    assert made.load.min() == 0 and made.load.mean(-1).max() > 2 * load.mean()
    assert (made.solar.amax(-1) == 0).any() and made.solar.min() >= 0


def test_as_an_mlflow_model_it_is_told_its_batteries(schema, tmp_path):
    env, policy = DistrictEnv(schema), APGPolicy(restless_network())
    policy.save(tmp_path / "policy")
    model = player_of(tmp_path / "policy", env.context, tmp_path)
    with pytest.raises(UserError, match="size of each of the batteries"):
        model.predict(env.reset())
    sizes = [(each.battery_capacity, each.action_energy) for each in env.context.buildings]
    given = {"observations": env.reset(), "batteries": sizes, "reset": True}
    np.testing.assert_array_equal(model.predict(given), play(env, policy).actions[0])


def test_muon_s_step_is_nearly_orthogonal():
    torch.manual_seed(0)
    values = torch.linalg.svdvals(orthogonal(torch.randn(20, 8) * torch.logspace(-1, 0, 8)))
    assert values.min() > 0.6 and values.max() < 1.25


def test_a_missing_observation_is_named(schema):
    edit_json(schema, lambda s: s["observations"]["solar_generation"].update(active=False))
    with pytest.raises(UnsupportedSpaceError, match="apg needs the observation solar_generation"):
        APG(DistrictEnv(schema), APGConfig())


def test_a_missing_battery_draws_nothing(schema):
    env = DistrictEnv(write_district(schema.parent / "d", [None, BATTERIES[0]]))
    batteries = TorchBatteries(env.engine.equipment, CHALLENGE_2022).take(torch.tensor([[1, 0, 1]]))
    _, drawn = batteries.step(batteries.new_state(), torch.full((1, 3), 0.25))
    np.testing.assert_allclose(drawn, [[1.6, 0, 1.6]], rtol=1e-5)
