"""MB-MPO on noisy and sparse tasks: its probabilistic members, its masks and its search."""

from functools import partial

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Discrete
from safetensors.numpy import load_file
from toys import Drift, tiny_mbmpo

from rlyard.agents.mbmpo.config import MBMPOConfig
from rlyard.agents.mbmpo.novelty import novelty
from rlyard.agents.mbmpo.probabilistic import on_lattice
from rlyard.agents.mbmpo.sampling import rarity, row_shares
from rlyard.agents.mbmpo.support import Support
from rlyard.agents.mbmpo.training import MBMPO
from rlyard.data.episodes import Dataset, Episode
from rlyard.tasks.gymnasium.env import GymBatch
from rlyard.tasks.rollout import mean_score

AS_ON_GYMNASIUM = {"rescale": True, "entropy_bonus": 0.015, "novelty_share": 0.4, "minibatches": 2}
AS_ON_GYMNASIUM |= {"focused_starts": True, "first_order": True, "repeats": 1, "warm_up": 2}


def settings(**changes):
    ensemble = {"probabilistic": True} | changes.pop("ensemble", {})
    return tiny_mbmpo(**AS_ON_GYMNASIUM | changes, ensemble=ensemble)


class Dice(gymnasium.Env):
    """Every kind of column is random. One step in 100 ends at -100, and one in 50 pays 50."""

    observation_space, action_space = Box(-np.inf, np.inf, (8,)), Discrete(2)

    def episodes(self, steps):
        rng = np.random.default_rng(0)
        while steps > 0:
            steps -= (length := rng.geometric(0.01))
            draw = partial(rng.choice, size=length + 1)
            columns = [
                rng.normal(3, 0.5, length + 1),
                rng.poisson(5, length + 1),
                draw([-0.5, 0, 0.5], p=[0.1, 0.8, 0.1]).cumsum(),
                draw([-1, 1], p=[0.8, 0.2]),
                *np.eye(3)[draw(3, p=[0.6, 0.3, 0.1])].T,
                np.full(length + 1, 7),
            ]
            rewards = np.append(draw([0.0, 50.0], p=[0.98, 0.02])[2:], -100)
            yield Episode(np.float32(columns).T, draw(2)[1:], rewards, True)


def test_imagined_steps_have_the_real_noise_on_the_real_values_and_the_real_odds():
    env = Dice()
    data = Dataset(list(env.episodes(20_000)), env.observation_space, env.action_space)
    config = settings(steps=0, horizon=1, starts=4000, ensemble={"batch_size": 256})
    learner = MBMPO(env, config, data, device="cpu")
    model, actor = learner.model, learner.actor
    model.fit(actor, learner.data, data.steps)
    assert model.support[:4] == ([0, 1], [2], [3], [[4, 5, 6]])

    paths = learner.data.states[torch.randint(data.steps, (3, 2, 4000))]
    imagined = model.imagine(actor, actor.weights(3), paths, ends=True)
    before, after = (imagined.features[:, t].flatten(0, 1) for t in (0, 1))  # Still unscaled.
    assert after[:, :2].mean(0).tolist() == pytest.approx([3, 5], rel=0.05)
    assert after[:, :2].std(0).tolist() == pytest.approx([0.5, 5**0.5], rel=0.15)
    assert after[:, 1].allclose(after[:, 1].round(), atol=1e-4)
    shifts = (after - before)[before[:, 2] == 0, 2]
    assert shifts.unique().tolist() == [-0.5, 0, 0.5]
    assert (shifts != 0).float().mean() == pytest.approx(0.2, abs=0.04)
    assert after[:, 3:].mean(0).tolist() == pytest.approx([-0.6, 0.6, 0.3, 0.1, 7], abs=0.04)
    assert (after[:, 3].abs() == 1).all() and (after[:, 4:7].amax(1) == after[:, 4:7].sum(1)).all()
    # Endings and large rewards are drawn more often in the fit, which must not show here.
    assert 1 - imagined.continues.mean() == pytest.approx(0.01, abs=0.003)
    assert imagined.rewards.mean() == pytest.approx(learner.data.rewards.mean().item(), abs=0.4)


def test_a_switch_beside_one_hot_groups_is_told_from_them():
    torch.manual_seed(0)
    groups = [torch.eye(size)[torch.randint(size, (200,))] for size in (3, 2)]
    states = torch.cat([torch.randint(2, (200, 1)), *groups, torch.rand(200, 1)], dim=1)
    support = Support.of(states[:-1], states[1:])
    assert support[:4] == ([6], [], [0], [[1, 2, 3], [4, 5]]) and not support.spacings.any()


def test_rounding_keeps_the_mean_of_a_rare_change_and_leaves_a_certainty_alone():
    torch.manual_seed(0)
    means, deviations = torch.tensor([[0.02, 3.02], [0.14, 0.02]])[:, None].expand(2, 50_000, 2)
    drawn = on_lattice(means, deviations)
    assert drawn[:, 0].mean() == pytest.approx(0.02, abs=0.003) and (drawn[:, 1] == 3).all()


def test_draws_favour_rare_states_and_give_online_steps_their_share():
    torch.manual_seed(0)
    states = torch.cat([torch.zeros(990, 1), torch.ones(10, 1)])
    assert rarity(states)[[0, -1]].tolist() == pytest.approx([1 / 1000, 1 / 20])
    shares = row_shares(states.flip(0), offline=900, online_share=0.6)
    assert [shares.sum(), shares[900:].sum()] == pytest.approx([1, 0.6])


def test_novelty_is_the_distance_to_the_nearest_real_state_up_to_a_limit():
    states, landmarks = torch.tensor([[0.3, 0], [1, 1], [9, 9]]), torch.tensor([[0.0, 0], [1, 1]])
    assert novelty(states, landmarks).tolist() == pytest.approx([0.3, 0, 0.5], abs=1e-3)


class Corridor(gymnasium.Env):
    """Only the far end pays. One action goes on, one goes back, and the third is forbidden."""

    observation_space, action_space = Box(0, 20, (1,)), Discrete(3)

    def action_masks(self):
        return np.array([True, True, False])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place = self.time = 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.place, self.time = max(self.place + (1 if action else -1), 0), self.time + 1
        won = self.place == 20
        return np.float32([self.place]), float(won), won, self.time == 25, {}


def test_it_seeks_novelty_until_it_finds_the_reward_and_imagines_no_forbidden_action():
    config = settings(iterations=6, steps=100, ensemble={"max_updates": 40})
    learner = MBMPO(GymBatch(Corridor, has_mask=True), config, device="cpu")
    seeking = [learner.iterate()["policy/seeks_novelty"] for _ in range(6)]
    assert seeking[0] == 1 and seeking[-1] == 0
    assert mean_score(GymBatch(Corridor), learner.policy) == 1

    weights = [torch.zeros_like(each) for each in learner.actor.weights(3)]  # A uniform policy.
    paths = learner.model.draw_starts(learner.data)()
    imagined = learner.model.imagine(learner.actor, weights, paths, True, learner.masks)
    assert imagined.actions.flatten(0, 2).any(0).tolist() == [True, True, False]


def test_a_task_with_costs_alone_stops_the_search_after_its_share_of_training():
    class Fined(Corridor):
        def step(self, action):
            observation, *_, over, info = super().step(action)
            return observation, -float(self.time == 5), False, over, info

    config = settings(iterations=4, steps=30, meta_steps=1, ensemble={"max_updates": 2})
    learner = MBMPO(Fined(), config, device="cpu")
    assert [learner.iterate()["policy/seeks_novelty"] for _ in range(4)] == [1, 1, 0, 0]


@pytest.mark.parametrize("make", [Corridor, partial(Drift, formulas=True)])
def test_a_resumed_run_with_rounds_ends_as_an_unbroken_one(tmp_path, make):
    config = settings(steps=35, round_steps=12, meta_steps=1, ensemble={"max_updates": 5})

    def learner():
        return MBMPO(GymBatch(make, has_mask=make is Corridor), config, device="cpu")

    learner().train(checkpoint=tmp_path / "unbroken")
    stopped = learner()
    stopped.iterate()
    stopped.save(tmp_path / "broken")
    (resumed := learner()).train(checkpoint=tmp_path / "broken")
    assert resumed.env_steps == 70
    np.testing.assert_equal(load_file(tmp_path / "broken"), load_file(tmp_path / "unbroken"))


def test_the_rounds_follow_the_steps_and_a_wide_state_gets_fewer():
    def rounds(steps, columns):
        return MBMPOConfig(steps=steps, round_steps=2500).rounds(columns)

    assert [rounds(0, 8), rounds(1000, 8), rounds(12_500, 8), rounds(12_500, 500)] == [1, 1, 5, 2]
