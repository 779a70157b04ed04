"""DreamerV3's changes, and replaying the observations that no action changes."""

import math

import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Discrete
from toys import tiny_dreamer

from rlyard.agents.dreamer.agent import Agent
from rlyard.agents.dreamer.config import BatchShape, DreamerConfig, ReplayConfig
from rlyard.agents.dreamer.distributions import Categoricals, ClippedNormal, symexp, symlog
from rlyard.agents.dreamer.replay import Replay
from rlyard.agents.dreamer.scales import ReturnScale
from rlyard.system.errors import UserError
from rlyard.tasks.interface import Context

CPU = torch.device("cpu")


def test_symexp_undoes_symlog_and_has_a_slope_at_zero():
    values = torch.tensor([-1e4, -1.0, 0.0, math.e - 1])
    assert symlog(values)[1:].tolist() == pytest.approx([-math.log(2), 0, 1])
    assert symexp(symlog(values)).tolist() == pytest.approx(values.tolist(), rel=1e-5)
    symexp(zero := torch.zeros((), requires_grad=True)).backward()
    assert zero.grad == 1


def test_unimix_leaves_every_class_a_chance():
    mixed = Categoricals(torch.tensor([[100.0], [0.0]])).with_unimix()
    assert mixed.mean().tolist() == pytest.approx([0.995, 0.005])


def test_returns_are_divided_by_their_range_but_small_ones_are_not_enlarged():
    large, small = ReturnScale(), ReturnScale()
    for _ in range(900):
        found = large(torch.arange(101.0)), small(torch.arange(101.0) / 1000)
    assert [each.item() for each in found] == pytest.approx([90, 1], rel=1e-3)


def test_a_clipped_normal_s_bounds_hold_its_tails():
    policy = ClippedNormal(torch.tensor([0.5]), torch.tensor([0.5]))
    inside = policy.log_prob(torch.linspace(-0.9995, 0.9995, 2000)[:, None]).exp().mean() * 2
    ends = policy.log_prob(torch.tensor([[-1.0], [1.0]])).exp()
    assert ends[1].item() == pytest.approx(0.1587, abs=1e-4)
    assert (inside + ends.sum()).item() == pytest.approx(1, abs=1e-3)


def test_version_3_has_its_paper_s_settings_and_2_is_the_default():
    config = DreamerConfig(version=3)
    prior, posterior = config.kl.balance, 1 - config.kl.balance
    assert [config.loss_scales.kl * each for each in (prior, posterior)] == pytest.approx(
        [1.0, 0.1]
    )
    assert (config.kl.free, config.bins, config.actor_ent) == (1, 255, 3e-4)
    assert DreamerConfig(setting="small").version == 2


def test_the_replay_can_draw_steps_evenly_however_long_their_episodes(tmp_path):
    shares = []
    for by_length in (False, True):
        replay = Replay(tmp_path, ReplayConfig(minlen=4, maxlen=4, by_length=by_length))
        for reward, steps in ((0.0, 10), (1.0, 90)):
            replay.add(
                {"reward": np.full(steps + 1, reward), "is_first": np.zeros(steps + 1, bool)}
            )
        batch = replay.sample(BatchShape(batch=1000, length=4), np.random.default_rng(0))
        shares.append(batch["reward"].mean())
    assert shares == pytest.approx([0.5, 0.9], abs=0.05)


def steps(vector, action, reward):
    is_first = np.zeros(reward.shape, bool)
    is_first[0] = True
    values = {"vector": vector, "action": action, "reward": reward}
    flags = {"is_first": is_first, "is_terminal": np.zeros_like(is_first)}
    return {key: each.astype(np.float32) for key, each in values.items()} | flags


def test_the_small_model_learns_a_reward_for_repeating_a_cue_which_adam_does_not():
    """Neither the cue nor the action alone says anything about the reward."""
    losses = {}
    for optimizer in ("muon", "adam"):
        torch.manual_seed(0)
        config = DreamerConfig(setting="small", version=3, model_opt={"opt": optimizer})
        agent, rng = (
            Agent(config, Context(Box(-2, 2, (3,)), Discrete(3)), CPU),
            np.random.default_rng(0),
        )
        for _ in range(150):
            cues, actions = rng.integers(3, size=(2, 2, 192))
            batch = steps(2 * np.eye(3)[cues] - 0.7, np.eye(3)[actions], actions == cues[:1])
            loss, _, metrics = agent.model.loss({k: torch.tensor(v) for k, v in batch.items()})
            agent.model_optimizer.descend(loss)
        losses[optimizer] = metrics["reward_loss"].item()
    assert losses["muon"] < 0.7 * losses["adam"]


def test_the_rates_fall_over_the_second_half_of_training():
    agent, rates = Agent(tiny_dreamer(version=3, final_lr_share=0.1), NAMED, CPU), []
    for done in (0, 0.5, 0.75, 1):
        agent.set_progress(done)
        rates.append([each.param_groups[0]["lr"] for each in agent.optimizers().values()])
    np.testing.assert_allclose(np.divide(rates, rates[0]).T, [[1, 1, 0.55, 0.1]] * 6)


NAMED = Context(Box(-9, 9, (3,)), Box(-1, 1, (1,)), observation_names=("price", "charge", "sun"))


def test_imagination_follows_the_recorded_values_of_what_is_not_predicted():
    agent = Agent(tiny_dreamer(predicted=["charge"], imag_horizon=3), NAMED, CPU)
    time, column = np.meshgrid(np.arange(8), np.arange(4), indexing="ij")
    batch = steps(np.stack([time, 0 * time, column], -1), np.zeros((8, 4, 1)), 0 * time)
    batch["is_first"][4, 0] = True
    dreams, dream = [], agent.behaviour.dream
    agent.behaviour.dream = lambda *given: dreams.append(dream(*given)) or dreams[-1]
    agent.update(batch, 1)
    price, sun = dreams[0][0].features[..., 8:10].detach().unbind(-1)  # After the recurrent state.
    assert (price.diff(dim=0) == 1).all() and (sun == sun[0]).all()
    assert sorted(price[0][sun[0] == 0].tolist()) == [0, 4]  # None runs into another episode.
    assert agent.model.decode(dreams[0][0].features)["vector"].shape[-1] == 1


def test_sequences_are_lengthened_for_the_horizon_and_a_wrong_name_is_refused():
    config = tiny_dreamer(predicted=["charge"], imag_horizon=20).with_room_to_replay()
    assert config.dataset.length == config.replay.minlen == 24
    with pytest.raises(UserError, match=r"no observation charg\. Did you mean charge"):
        Agent(tiny_dreamer(predicted=["charg"]), NAMED, CPU)
