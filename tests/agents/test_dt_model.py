import math

import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Dict, MultiDiscrete
from toys import match_data

from rlyard.agents.dt.config import DecisionTransformerConfig
from rlyard.agents.dt.dropout import Dropout
from rlyard.agents.dt.model import Window, action_loss
from rlyard.agents.dt.policy import DecisionTransformerPolicy
from rlyard.agents.dt.training import SteppedTrainer, learning_rate
from rlyard.agents.dt.windows import WindowSampler, rank_weights, returns_to_go
from rlyard.data.episodes import Dataset, Episode
from rlyard.system.errors import UnsupportedSpaceError
from rlyard.tasks.interface import Context


@pytest.fixture
def model():
    config = DecisionTransformerConfig(context=4, horizon=6, width=16, layers=2, heads=2)
    model = SteppedTrainer(match_data(episodes=5), config, device="cpu").model.eval()
    torch.nn.init.normal_(model.predict_action.weight, std=0.1)  # So that inputs show in outputs.
    return model


def window(timesteps):
    shape = (1, len(timesteps))
    parts = torch.randn(shape), torch.randn(*shape, 1), 3 + torch.randn(*shape, 1)
    return Window(*parts, torch.tensor([timesteps]))


@pytest.mark.parametrize(
    ("field", "first_affected"),
    [("returns_to_go", 1), ("observations", 1), ("timesteps", 1), ("actions", 2)],
)
def test_a_prediction_sees_its_return_and_state_but_not_its_action(model, field, first_affected):
    inputs = window([0, 1, 2, 3])
    before = model(inputs)
    getattr(inputs, field)[0, 1] += 1
    changed = (model(inputs) != before)[0, :, 0].tolist()
    assert changed == [step >= first_affected for step in range(4)]


def test_padding_is_invisible(model):
    padded = window([-1, -1, 0, 1])
    alone = Window(*(part[:, 2:] for part in padded))
    torch.testing.assert_close(model(padded)[:, 2:], model(alone))


@pytest.mark.parametrize("length", [4, 6])  # With 6 it never slides, and acts in NumPy.
def test_acting_equals_the_training_pass_as_the_window_fills_slides_and_restarts(model, length):
    model.config = model.config.model_copy(update={"context": length})
    with torch.no_grad():  # So that no weight is still the 0 or 1 that it started as.
        for weights in model.parameters():
            weights += 0.1 * torch.randn_like(weights)
    policy, rng = DecisionTransformerPolicy(model, 4.0), np.random.default_rng(0)
    data = match_data(episodes=1)
    policy.reset(Context(data.observation_space, data.action_space))
    observations, rewards = rng.normal(size=(2, 12, 1)).astype(np.float32)
    actions = np.array([policy.act(observations[t, None], rewards[t - 1]) for t in range(12)])
    for t in range(12):
        start = t // 6 * 6
        steps = np.arange(max(start, t + 1 - length), t + 1)
        to_go = np.float32([4 - rewards[start:step].sum() for step in steps])
        parts = to_go, observations[steps], actions[steps, 0], steps - start
        vector = model(Window(*(torch.from_numpy(part)[None] for part in parts)))[0, -1]
        assert 3 + 2 * vector.item() == pytest.approx(actions[t].item(), abs=1e-5)


def test_the_losses_against_worked_values():
    real = torch.tensor([[False, True, True]])
    predicted = torch.tensor([[[9.0, 9.0], [1.0, 0.0], [0.0, 0.0]]])
    taken = torch.tensor([[[1.0, 0.0], [0.0, 1.0], [0.0, 1.0]]])
    assert action_loss(predicted, taken, real, discrete=False).item() == (1 + 0.5) / 2
    expected = (math.log(1 + math.e) + math.log(2)) / 2
    assert action_loss(predicted, taken, real, discrete=True).item() == pytest.approx(expected)


def test_the_learning_rate_warms_up_and_then_follows_a_cosine():
    values = {"learning_rate": 1, "warmup_updates": 10, "final_learning_rate_share": 0.2}
    config = DecisionTransformerConfig(updates=110, **values)
    rates = [learning_rate(config, update) for update in (1, 10, 60, 110)]
    assert rates == pytest.approx([0.1, 1, 0.6, 0.2])


def test_windows_stay_in_their_episode_and_reach_every_step():
    def episode(number, length, reward):
        observations = np.c_[np.full(length + 1, number), np.arange(length + 1)]
        return Episode(observations, observations[:-1], np.full(length, reward))

    assert returns_to_go(np.array([1.0, 2.0, 4.0])).tolist() == [7, 6, 4]
    sampler = WindowSampler([episode(0, 7, 1.0), episode(1, 2, 1e6)], context=3, horizon=5)
    drawn, seen = sampler.sample(300, np.random.default_rng(0)), set()
    for to_go, observations, actions, timesteps in zip(*drawn, strict=True):
        real = timesteps >= 0
        assert real[-1] and (timesteps[real].diff() == 1).all()
        assert torch.equal(observations, actions)
        assert observations[real, 0].unique().numel() == 1
        columns = observations[real, 0], observations[real, 1], timesteps[real], to_go[real]
        seen |= set(zip(*(column.tolist() for column in columns), strict=True))
    # The huge rewards of the second episode leave the first alone, which is cut after 5 steps.
    first = {(0, t, t, 5 - t) for t in range(5)} | {(0, 5, 0, 2), (0, 6, 1, 1)}
    assert seen == first | {(1, 0, 0, 2e6), (1, 1, 1, 1e6)}


def test_an_episode_s_weight_grows_with_its_rank_and_ties_share_theirs():
    assert rank_weights(np.array([5.0, -1e6, 7.0]), 9).tolist() == [3, 1, 9]
    assert rank_weights(np.array([2.0, 1.0, 2.0]), 16).tolist() == [8, 1, 8]
    assert rank_weights(np.array([4.0]), 16).tolist() == [1]


def test_each_step_is_drawn_in_proportion_to_its_episode_s_weight():
    def episode(number, length, reward):
        seen = np.full((length + 1, 1), number)
        return Episode(seen, np.zeros((length, 1)), np.full(length, reward))

    episodes = [episode(0, 6, 0.0), episode(1, 2, 1.0)]
    sampler = WindowSampler(episodes, context=1, horizon=6, best_weight=3)
    drawn = sampler.sample(6000, np.random.default_rng(0))
    steps = 6 * drawn.observations[:, 0, 0].long() + drawn.timesteps[:, 0]
    assert (steps.bincount() / 500).tolist() == pytest.approx([1] * 6 + [3] * 2, rel=0.15)


@pytest.mark.parametrize(
    ("spaces", "named"),
    [((Dict(a=Box(0, 1)), Box(0, 1)), "Dict"), ((Box(0, 1), MultiDiscrete([2])), "MultiDiscrete")],
)
def test_an_unsupported_space_is_named(spaces, named):
    with pytest.raises(UnsupportedSpaceError, match=named):
        SteppedTrainer(Dataset([], *spaces), DecisionTransformerConfig(horizon=3))


@pytest.mark.parametrize("p", [0.1, 0.5])
def test_dropout_zeroes_its_share_independently_and_keeps_the_mean(p):
    torch.manual_seed(0)
    dropout, ones = Dropout(p), torch.ones(100_001, 3)
    outputs = dropout(ones).flatten()[:-3].view(-1, 4)  # A row is cut from one draw.
    np.testing.assert_allclose((outputs == 0).float().mean(0), p, atol=0.01)
    np.testing.assert_allclose(outputs.mean(0), 1, atol=0.02)
    np.testing.assert_allclose(np.corrcoef(outputs.T), np.eye(4), atol=0.02)
    assert dropout.eval()(ones).equal(ones)


def test_training_attends_as_acting_does(model):
    inputs = window([-1, 0, 1, 2])
    expected = model(inputs)
    for module in model.train().modules():
        if isinstance(module, Dropout):
            module.p = 1e-9
    torch.testing.assert_close(model(inputs), expected)
