"""On a GPU, training uses deterministic kernels, unless it is told otherwise."""

import os

import numpy as np
import pytest
import torch
from pretend_cuda import pretend_cuda
from torch.nn import functional
from toy_sizes import TOYS

import rlyard
from rlyard.agents.own import Learner
from rlyard.system.determinism import deterministic_kernels
from rlyard.system.errors import UserError
from rlyard.system.settings import merged

WORKSPACE = "CUBLAS_WORKSPACE_CONFIG"
UNREPEATABLE = {
    "cross_entropy": lambda x: functional.cross_entropy(x[0, 0], x[0, 0].argmax(1)),
    "histc": lambda x: x.histc(),
    "put_": lambda x: x.clone().put_(x.argmax(), x.max()),
    "bincount": lambda x: x[0, 0].argmax(0).bincount(x[0, 0, 0].detach()),
    "adaptive_avg_pool2d_backward": lambda x: functional.adaptive_avg_pool2d(x, 2),
    "interpolate_backward": lambda x: functional.interpolate(x, size=6, mode="bicubic"),
    "pad_backward": lambda x: functional.pad(x, (1, 1, 1, 1), "reflect"),
}


def torch_settings():
    flags = torch.get_deterministic_debug_mode(), torch.backends.cudnn.benchmark
    return (*flags, os.environ.get(WORKSPACE))


@pytest.mark.parametrize("name", UNREPEATABLE)
def test_an_unrepeatable_operation_gets_a_message_that_names_the_switch(name):
    with pretend_cuda():
        images = torch.ones(1, 1, 4, 4, device="cuda", requires_grad=True)
        with (
            pytest.raises(UserError, match=rf"{name}.* compute\.deterministic"),
            deterministic_kernels("auto"),
        ):
            UNREPEATABLE[name](images).sum().backward()
        with deterministic_kernels("auto", is_wanted=False):
            assert UNREPEATABLE[name](images).is_cuda


class Watches(Learner):
    seen = None

    def train(self, job):
        Watches.seen = torch_settings()
        os.environ[WORKSPACE] = ":4096:8"  # As RLlib does.
        return {"weight": np.zeros(1)}

    def load(self, weights):
        pass

    def reset(self, context):
        pass

    def act(self, observations, rewards):
        return np.zeros(len(observations), int)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, (2, False, ":4096:8")),
        ({"deterministic": False}, (0, True, None)),
        ({"device": "cpu"}, (0, True, None)),
    ],
)
def test_train_switches_them_on_only_for_a_gpu_and_restores_the_caller(
    options, expected, monkeypatch
):
    monkeypatch.delenv(WORKSPACE, raising=False)
    monkeypatch.setattr(torch.backends.cudnn, "benchmark", True)
    with pretend_cuda():
        rlyard.train(Watches, "CartPole-v1", progress=False, **options)
    assert Watches.seen == expected
    assert torch_settings() == (0, True, None)


def test_without_a_gpu_nothing_is_switched_on(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 0)
    with deterministic_kernels("auto"):
        assert not torch.are_deterministic_algorithms_enabled()


@pytest.mark.system
@pytest.mark.parametrize("name", ["bc", "iql", "dt", "dreamer", "mbmpo", "ppo"])
def test_learners_use_only_repeatable_operations_for_discrete_actions(name):
    """The contract test does this for continuous actions."""
    env = rlyard.make_env("toys:Match", discrete=True, episodes={"train": 2, "validation": 2})
    settings = merged(TOYS[name].full, TOYS[name].short)
    with pretend_cuda():
        policy = rlyard.train(name, env, device="cuda", progress=False, **settings)
    assert env.action_space.contains(policy.predict(env.reset()[0]))
