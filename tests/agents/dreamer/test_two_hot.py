"""Dreamer predicts the true mean of rewards and values, however skewed they are."""

import math

import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Discrete
from hypothesis import given
from hypothesis import strategies as st
from toys import tiny_dreamer

from rlyard.agents.dreamer import Dreamer
from rlyard.agents.dreamer.agent import Agent
from rlyard.agents.dreamer.config import DreamerConfig
from rlyard.agents.dreamer.distributions import Categoricals, TwoHot
from rlyard.agents.dreamer.losses import balanced_kl
from rlyard.tasks.interface import Context


def with_chances(chances, rest=0.0):
    """Return a distribution over 41 bins, which stand for ±(e^k - 1). `chances` is by that k."""
    probabilities = torch.full((41,), rest)
    for k, chance in chances.items():
        probabilities[20 + k] = chance
    return TwoHot(probabilities.log().requires_grad_())


def plain_mean(predicted):
    return (predicted.logits.softmax(-1) * predicted.bins).sum().item()


def test_the_mean_averages_the_bins_real_values():
    # 0.9 * 6.389 - 0.1 * 147.413. In symlog units the average would be +1.3, which is +2.67.
    assert with_chances({2: 0.9, -5: 0.1}).prediction().item() == pytest.approx(-8.991, abs=1e-3)


def test_a_target_is_shared_between_its_two_bins_by_its_real_distance():
    predicted = with_chances({1: 0.2, 2: 0.3, 20: 0.5}, rest=1e-12)
    share = (3 - 1.718282) / (6.389056 - 1.718282)  # 0.274 of the way from e - 1 to e² - 1.
    expected = -(1 - share) * math.log(0.2) - share * math.log(0.3)
    assert predicted.loss(torch.tensor(3.0)).item() == pytest.approx(expected)
    assert predicted.loss(torch.tensor(1e30)).item() == pytest.approx(-math.log(0.5))


@given(st.lists(st.floats(-1e6, 1e6), min_size=1, max_size=5), st.sampled_from([41, 127, 128, 255]))
def test_the_distribution_with_the_least_loss_has_the_targets_mean(targets, bins):
    logits = torch.zeros(bins, requires_grad=True)
    (TwoHot(logits).loss(torch.tensor(targets)) / len(targets)).backward()
    best = 1 / bins - logits.grad  # The gradient is the softmax less the target distribution.
    best = torch.where(best > 1e-7, best, 0)
    tolerance = 1e-5 * (1 + max(map(abs, targets)))
    assert TwoHot(best.log()).prediction().item() == pytest.approx(np.mean(targets), abs=tolerance)


@pytest.mark.parametrize("bins", [3, 127, 128, 255])
def test_a_new_head_predicts_exactly_zero(bins):
    with torch.autocast("cpu", torch.bfloat16):
        predicted = TwoHot(torch.zeros(4, bins))
        assert predicted.prediction().tolist() == [0] * 4


def test_what_is_left_on_unused_bins_moves_neither_the_prediction_nor_its_gradient():
    predicted = with_chances({1: 0.6, -3: 0.2, 20: 1.001e-3}, rest=1e-3)
    assert plain_mean(predicted) > 500
    # (0.6 * 1.718 - 0.2 * 19.086) / 0.801, since the middle bin always counts.
    prediction = predicted.prediction()
    assert prediction.item() == pytest.approx(-3.4783, abs=1e-3)
    prediction.backward()
    assert predicted.logits.grad.nonzero().ravel().tolist() == [17, 20, 21]


def test_the_agent_declines_a_bet_that_usually_pays_but_loses_on_average():
    """Declining pays 1. The bet pays 5, but -100 one time in ten: a mean of -5.5."""
    torch.manual_seed(0)
    rates = {"model_opt": {"lr": 0.03}, "critic_opt": {"lr": 0.03}, "actor_opt": {"lr": 0.01}}
    config = tiny_dreamer(version=3, imag_horizon=1, discount=0.01, imag_starts=0, **rates)
    agent = Agent(config, Context(Box(0, 1, (1,)), Discrete(2)), torch.device("cpu"))
    bets, is_first = np.arange(200) % 2, np.arange(2)[:, None].repeat(200, 1) == 0
    rewards = np.where(bets, np.where(np.arange(200) < 20, -100, 5), 1)
    batch = {"vector": np.zeros((2, 200, 1)), "action": np.eye(2)[[bets, bets]]}
    batch = {key: np.float32(each) for key, each in (batch | {"reward": [rewards] * 2}).items()}
    batch |= {"is_first": is_first, "is_terminal": np.zeros_like(is_first)}
    for number in range(1, 121):
        agent.update(batch, number)

    with torch.no_grad():
        tensors = {key: torch.tensor(each) for key, each in batch.items()}
        features = agent.model.loss(tensors)[1].states.features
        predicted = agent.model.reward(features[1])
        chances = agent.behaviour.actor(features[0]).mean().mean(0)
    assert predicted[::2].mean().item() == pytest.approx(1, abs=0.5)
    assert predicted[1::2].mean().item() == pytest.approx(-5.5, abs=2.5)
    assert chances[0] > 0.9


def test_a_prior_without_free_nats_learns_how_rare_an_event_is():
    """One step in ten has the second class. Only those steps are above the free nat."""
    outcomes = torch.nn.functional.one_hot(torch.tensor([1] + [0] * 9))
    posterior, logits = Categoricals(30.0 * outcomes[..., None]), torch.zeros(2, 1)
    config = DreamerConfig(version=3, kl={"free_prior": False}).kl
    for _ in range(100):
        prior = Categoricals(logits.requires_grad_().expand(10, 2, 1))
        (slope,) = torch.autograd.grad(balanced_kl(posterior, prior, config)[0], logits)
        logits = (logits - 2 * slope).detach()
    assert Categoricals(logits).mean().tolist() == pytest.approx([0.9, 0.1], abs=1e-3)


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize("setting", ["defaults", "paper", "small"])
def test_the_stage_squashes_no_rewards_in_any_setting(version, setting):
    given_values = {"version": version, "setting": setting}
    config = DreamerConfig(**{**Dreamer().defaults_given(given_values), **given_values})
    assert config.clip_rewards == "identity"
