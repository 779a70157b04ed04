"""MB-MPO's formulas and ensemble, each against something worked out another way."""

import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Discrete
from torch.nn.utils import parameters_to_vector, vector_to_parameters
from toys import Drift, tiny_mbmpo

from rlyard.agents.mbmpo.config import EnsembleConfig
from rlyard.agents.mbmpo.ensemble import Ensemble, Split
from rlyard.agents.mbmpo.experience import Transitions
from rlyard.agents.mbmpo.meta import Samples, adapt, advantages, meta_losses
from rlyard.agents.mbmpo.model import Rollouts
from rlyard.agents.mbmpo.policy import Actor
from rlyard.agents.mbmpo.training import MBMPO
from rlyard.data.episodes import Dataset, Episode
from rlyard.learning.scaling import Interface
from rlyard.tasks.district.env import DistrictEnv

MEMBERS = 3


def new_actor(space, **changes):
    torch.manual_seed(0)
    interface = Interface.of(Dataset([], Box(-1, 1, (2,)), space))
    return Actor(tiny_mbmpo(width=4, inner_learning_rate=0.5, **changes), interface)


def meta_problem(space, **changes):
    """Made-up samples in double precision, with θ moved so that some ratios are clipped."""
    actor = new_actor(space, **changes).double()

    def shake(size):
        theta = parameters_to_vector(actor.parameters()).detach()
        vector_to_parameters(theta + size * torch.randn_like(theta), actor.parameters())

    def samples(weights):
        features, gains = torch.randn(MEMBERS, 20, 2).double(), torch.randn(MEMBERS, 20).double()
        with torch.no_grad():
            actions = actor.sample(weights, features)
            taken = actor.assess(weights, features, actions)[0]
        return Samples(features, actions, taken, gains)

    shake(0.5)
    before = samples(actor.weights(MEMBERS))
    after = samples(adapt(actor, before))
    shake(0.1)
    return actor, before, after


def meta_loss(actor, before, after):
    (only,) = meta_losses(actor, before, after)
    return only


def meta_gradient(actor, before, after):
    loss, _ = meta_loss(actor, before, after)
    gradients = torch.autograd.grad(loss, list(actor.parameters()), materialize_grads=True)
    return parameters_to_vector(gradients)


@pytest.mark.parametrize("space", [Box(-1, 1, (2,)), Discrete(3)])
def test_the_meta_gradient_matches_finite_differences_and_the_first_order_one_does_not(space):
    actor, before, after = meta_problem(space)
    exact, theta = meta_gradient(actor, before, after), parameters_to_vector(actor.parameters())
    clipped = ((meta_loss(actor, before, after)[1] - 1).abs() > actor.config.clip).double().mean()
    assert 0 < clipped < 1

    def loss_at(values):
        vector_to_parameters(values.detach(), actor.parameters())
        return meta_loss(actor, before, after)[0].item()

    nudges = 1e-6 * torch.eye(len(theta), dtype=torch.float64)
    numerical = [(loss_at(theta + nudge) - loss_at(theta - nudge)) / 2e-6 for nudge in nudges]
    assert exact.tolist() == pytest.approx(numerical, abs=1e-7)
    first_order = meta_gradient(*meta_problem(space, first_order=True))
    assert (first_order - exact).norm() > 0.05 * exact.norm()


@pytest.mark.parametrize("member", range(MEMBERS))
def test_a_member_s_samples_adapt_its_own_policy_alone_and_reach_the_meta_gradient(member):
    actor, before, after = meta_problem(Box(-1, 1, (2,)))
    flipped = before._replace(advantages=before.advantages.clone())
    flipped.advantages[member] *= -1
    moved = (adapt(actor, before)[0] != adapt(actor, flipped)[0]).flatten(1).any(1)
    assert moved.tolist() == [k == member for k in range(MEMBERS)]
    assert not meta_gradient(actor, before, after).allclose(meta_gradient(actor, flipped, after))


def test_advantages_bootstrap_at_the_horizon_and_stop_at_a_termination():
    rewards, values = torch.tensor([[[1.0], [2.0]]]), torch.tensor([[[1.0], [4.0], [8.0]]])
    going_on = advantages(rewards, torch.ones(1, 2, 1), values, 0.5, 0.5)
    assert going_on.ravel().tolist() == [2 + 0.25 * 2, 2 + 4 - 4]
    ends = torch.tensor([[[0.0], [1.0]]])
    assert advantages(rewards + 1e6 * ends, ends, values, 0.5, 0.5)[0, 0].item() == 1 - 1
    assert Rollouts(None, None, rewards, torch.full((1, 2, 1), 0.5)).mean_return() == 2


def test_transitions_never_cross_episodes_and_only_a_true_end_is_terminal():
    def episode(first, steps, terminated):
        observations = np.arange(first, first + steps + 1.0).repeat(2).reshape(-1, 2)
        return Episode(observations, np.full((steps, 1), 4.0), np.ones(steps), terminated)

    data = Transitions.of([episode(0, 2, False), episode(10, 3, True)], new_actor(Box(1, 5, (1,))))
    assert data.states[:, 0].tolist() == [0, 1, 10, 11, 12]
    assert data.next_states.equal(data.states + 1) and data.remaining.tolist() == [2, 1, 3, 2, 1]
    assert data.terminals.tolist() == [False] * 4 + [True] and (data.actions == 0.5).all()


def test_members_get_their_own_resamples_apart_from_their_validation_rows():
    torch.manual_seed(0)
    held_out = torch.rand(1000, MEMBERS) < 0.2
    split = Split.draw(held_out, 900, EnsembleConfig(members=MEMBERS))
    for k, (training, validation) in enumerate(zip(*split, strict=True)):
        assert not held_out[training, k].any() and held_out[validation, k].all()
        assert len(training.unique()) < (~held_out[:, k]).sum()
        assert 450 < (training >= 900).sum() < 550


def test_each_member_stops_early_at_its_best_and_the_next_fit_starts_there():
    torch.manual_seed(0)
    config = EnsembleConfig(members=MEMBERS, width=32, batch_size=32, check_every=10, patience=3)
    inputs = 100 * torch.randn(150, 2)
    targets = 7 + inputs[:, :1].abs() + 10 * torch.randn(150, 1)
    ensemble, split = Ensemble(2, 1, config), Split.draw(torch.rand(150, MEMBERS) < 0.3, 0, config)
    optimizer = torch.optim.Adam(ensemble.parameters(), 0.01)
    errors, updates = ensemble.fit(inputs, targets, split, optimizer)
    assert updates < config.max_updates and errors.max() < 0.15
    assert errors.equal(ensemble.errors(inputs[split.validation], targets[split.validation]))
    predictions = ensemble(torch.tensor([[-100.0, 0]]).expand(MEMBERS, 1, 2)).ravel()
    assert predictions.tolist() == pytest.approx([107] * MEMBERS, abs=25)
    assert len(predictions.unique()) == MEMBERS and ensemble.disagreement(inputs) > 0

    optimizer.param_groups[0]["lr"] = 10.0  # Every update now does harm.
    assert ensemble.fit(inputs, targets, split, optimizer)[0].equal(errors)


def test_adaptation_helps_on_members_that_are_made_to_differ():
    """In two members an action pushes one way, and in two the other: no one policy suits all."""
    config = tiny_mbmpo(ensemble={"members": 4}, iterations=1, meta_steps=1, starts=64)
    config = config.model_copy(update={"inner_learning_rate": 0.3})
    learner = MBMPO(Drift(formulas=True), config, device="cpu")
    learner.train()
    dynamics = learner.model.dynamics
    with torch.no_grad():
        dynamics.layers[0][:2, -1] *= -1  # The action is the last input.
        dynamics.shortcut[:2, -1] *= -1
    draw = learner.model.draw_starts(learner.data)
    untrained = learner.measure_adaptation(draw)
    for _ in range(25):
        learner.meta_step(draw)
    (_, after_one_step), (before, after) = (
        each.values() for each in (untrained, learner.measure_adaptation(draw))
    )
    assert after > before + 1 and after > after_one_step + 0.3


def test_on_the_district_the_outside_is_replayed_and_the_policy_sees_none_of_its_future(schema):
    names = ["non_shiftable_load", "electrical_storage_soc", "hour"]
    config = tiny_mbmpo(observations=names, predicted=names[1:2], iterations=1)
    learner = MBMPO(DistrictEnv(schema), config, device="cpu")
    learner.train()
    actor, paths = learner.actor, learner.model.draw_starts(learner.data)()
    assert (paths[..., 2].diff(dim=1) % 24 == 1).all()

    def imagine(paths):
        torch.manual_seed(0)
        return learner.model.imagine(actor, actor.weights(len(paths)), paths, ends=False)

    usual, recorded = imagine(paths), actor.features(paths)
    same = [usual.features[..., i].equal(recorded[..., i]) for i in range(3)]
    assert same == [True, False, True]
    paths[:, 1:, :, 1] = 9  # The recorded charge must play no part.
    paths[:, 3:, :, 0] += 5
    changed = imagine(paths)
    assert changed.actions[:, :3].equal(usual.actions[:, :3])
    assert not changed.actions[:, 3].equal(usual.actions[:, 3])
