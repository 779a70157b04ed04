"""A script written for RLlib's MB-MPO."""

import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Discrete, MultiDiscrete
from ray.rllib.utils.error import UnsupportedSpaceException
from toys import Drift

import rlyard
from rlyard.compat.rllib_mbmpo import MBMPOConfig, MBMPOTorchPolicy, UnusedOptionWarning
from rlyard.system.errors import UserError

SEEN = Box(-1, 1, (3,))


def configured():
    dynamics = {"ensemble_size": 3, "fcnet_hiddens": [16, 16], "train_epochs": 20, "lr": 0.01}
    return (
        MBMPOConfig()
        .environment(lambda config: Drift())
        .framework("torch")
        .training(dynamics_model=dynamics | {"batch_size": 32}, model={"fcnet_hiddens": [16, 16]})
        .training(train_batch_size=160, horizon=6, gamma=0.8, lr=0.01, num_maml_steps=6)
        .training(maml_optimizer_steps=3, inner_adaptation_steps=1)
        .resources(num_gpus=0)
        .debugging(seed=0)
    )


def test_it_learns_and_goes_on_from_a_checkpoint_as_if_unbroken(tmp_path):
    algorithm, restored = configured().build(), configured().build()
    first = algorithm.train()
    assert (first["timesteps_total"], first["episode_len_mean"]) == (160, 8)
    restored.restore(saved := algorithm.save(tmp_path))
    results = algorithm.train(), restored.train()
    assert results[1]["training_iteration"] == 2
    assert results[0]["hist_stats"] == results[1]["hist_stats"]
    assert (
        algorithm.evaluate()["evaluation"]["episode_reward_mean"]
        > -2.5
        > first["episode_reward_mean"]
    )
    assert algorithm.compute_single_action(np.float32([0.8]))[0] < 3
    after = restored.get_policy().dynamics_model([[0.5]], [[5.0]])
    assert after.ravel().tolist() == pytest.approx([0.8] * 3, abs=0.05)
    assert rlyard.load_policy(saved.checkpoint.path).actor.config.width == 16


@pytest.mark.parametrize("actions", [Discrete(4), Box(-2, 2, (2,))])
def test_the_policy_has_rllib_s_parts(actions):
    policy = MBMPOTorchPolicy(SEEN, actions, {"dynamics_model": {"ensemble_size": 2}})
    model, distribution = policy.make_model_and_action_dist()
    inputs, _ = model({"obs": torch.zeros(5, 3)})
    drawn = (chances := distribution(inputs, model)).sample()
    assert model is policy.pi and inputs.shape == (5, 4) and chances.logp(drawn).shape == (5,)
    assert policy.dynamics_model(torch.zeros(5, 3), drawn).shape == (2, 5, 3)
    assert policy.compute_single_action(SEEN.sample(), explore=True)[0] in actions


@pytest.mark.parametrize("actions", [MultiDiscrete([2, 2]), Box(-1, 1, (2, 2))])
def test_other_actions_raise_rllib_s_exception(actions):
    with pytest.raises(UnsupportedSpaceException, match="not supported for MB-MPO"):
        MBMPOTorchPolicy(SEEN, actions, {})


def test_no_option_is_dropped_in_silence():
    with pytest.warns(UnusedOptionWarning, match="kl_coeff"):
        configured().training(kl_coeff=0.1)
    with pytest.raises(UserError, match="inner_adaptation_steps=2"):
        configured().training(inner_adaptation_steps=2)
    with pytest.raises(UserError, match="one width"):
        configured().training(model={"fcnet_hiddens": [8, 16]}).build()
