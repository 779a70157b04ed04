"""A log's terminations reach every learner, even where no observation follows them."""

import numpy as np
import pytest
import torch
from toys import Drift, tiny_dreamer, tiny_mbmpo

from rlyard.agents.dreamer.training import DreamerTrainer
from rlyard.agents.mbmpo.training import MBMPOTrainer
from rlyard.agents.own import Job
from rlyard.data.episodes import Dataset, Episode
from rlyard.tasks.gymnasium.env import GymBatch


@pytest.fixture(scope="module")
def data():
    """Each step moves the point up by about 1. A push above 0.5 ends the episode, and pays 10."""
    rng, episodes = np.random.default_rng(0), []
    for _ in range(150):
        pushes = np.append(rng.uniform(-1, 0.3, rng.integers(1, 4)), rng.uniform(0.7, 1))
        places = rng.uniform(-3, 0) + rng.uniform(0.9, 1.1, len(pushes)).cumsum()
        columns = (each[:, None].astype(np.float32) for each in (places, 3 + 2 * pushes))
        episodes.append(Episode(*columns, 10.0 * (pushes > 0.5), True, has_last_observation=False))
    return Dataset(episodes, Drift.observation_space, Drift().action_space)


def test_mbmpo_learns_their_reward_and_end_but_not_that_the_state_stands_still(data):
    config = tiny_mbmpo(ensemble={"max_updates": 300})
    trainer = MBMPOTrainer(GymBatch(Drift), config, data, seed=0, device="cpu")
    model, actor = trainer.model, trainer.actor
    actor.features.fit(trainer.data.states)
    model.fit(actor, trainer.data, data.steps)
    states, pushes = torch.zeros(3, 2, 1), torch.tensor([[-0.5], [0.9]]).expand(3, 2, 1)
    known = torch.cat([actor.features(states), pushes], -1)
    with torch.no_grad():
        after = states + model.dynamics(known)
        outcome = torch.cat([known, after], -1)
        assert after.mean(0).ravel().tolist() == pytest.approx([1, 1], abs=0.1)
        assert model.reward(outcome).mean(0).ravel().tolist() == pytest.approx([0, 10], abs=1)
        assert model.termination(outcome).mean(0).ravel().tolist() == pytest.approx([0, 1], abs=0.1)


def test_dreamer_s_loss_has_their_reward_and_nothing_of_the_filler(data, tmp_path):
    config = tiny_dreamer(pred_discount=True)
    trainer = DreamerTrainer(GymBatch(Drift), config, tmp_path, data, 0, "cpu", lambda *_: None)
    trainer.start()
    drawn = trainer.replay.sample(config.dataset, np.random.default_rng(0))
    batch = {key: torch.from_numpy(values) for key, values in drawn.items()}
    unseen = batch["is_unseen"]
    assert unseen.any() and (batch["reward"][unseen] == 10).all()

    def loss_with(key, value):
        changed = batch[key].clone()
        changed[unseen] = value
        torch.manual_seed(0)
        return trainer.agent.model.loss(batch | {key: changed})[0].item()

    assert loss_with("vector", 50) == loss_with("vector", -7) != loss_with("reward", 0)


def test_a_user_s_learner_gets_them_as_absorbing_states(data, tmp_path):
    given = Job(0, "cpu", False, print, tmp_path, lambda: data, None).data
    assert all(each.terminated and each.rewards.sum() == 10 for each in given.episodes)
    assert all(len(each.next_observations) == len(each) for each in given.episodes)
